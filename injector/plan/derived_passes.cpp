// A warp that passes a uniform branch goes on to exactly one successor. Where those are entered in
// no other way, their counts add up to that of the branch's block, which so needs no counter. In a
// `switch` on a parameter, a warp then adds to one counter and not to one for each level.
#include <algorithm>
#include <map>
#include <vector>

#include "injector/analysis/equivalence.h"
#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using ptxparse::BasicBlock;
using ptxparse::BlockId;

/// Bounds the search for a row.
constexpr size_t kMostDraftsOfABlock = 16;

using Drafts = std::vector<Draft*>;

/// By block of the kernel: the drafts that count each pass of a warp through its start.
std::vector<Drafts> counts_of_blocks(const KernelSites& sites, std::deque<Draft>& drafts) {
  const FunctionView& kernel = sites.slice().functions.front();
  std::vector<Drafts> counts(kernel.cfg.size());
  for (Draft& draft : drafts) {
    const CodeSite& site = draft.step.site;
    if (site.function == 0 && draft.pass_class && !draft.step.action.is_guarded &&
        sites.equivalence(0)[site.origin].warps == kernel.cfg.block(site.block).begin)
      counts[site.block].push_back(&draft);
  }
  return counts;
}

bool splits_its_passes(const KernelSites& sites, BlockId id) {
  const ptxparse::Cfg& cfg = sites.slice().functions.front().cfg;
  const BasicBlock& block = cfg.block(id);
  const ControlEquivalence& flow = sites.equivalence(0);
  const auto has_no_other_way_in = [&](BlockId next) {
    return next != 0 && cfg.block(next).predecessors.size() == 1 && !flow.starts_converged(next);
  };
  // A converged block's counter may serve others too.
  return block.terminator && !block.exits && !flow.starts_converged(id) &&
         flow.last_mask(id) == block.begin && sites.uniformity(0).runs_alike(*block.terminator) &&
         std::ranges::all_of(block.successors, has_no_other_way_in);
}

using Sums = std::map<Draft*, abi::Group>;

/// Adds what each of `added` counts to the sum of a taker that has its row, if all have one.
bool add_to_takers(const Drafts& added, const Drafts& takers, Sums& sums) {
  if (takers.size() > kMostDraftsOfABlock) return false;
  for (Draft* taker : takers) sums.emplace(taker, taker->group.value());
  return std::ranges::all_of(added, [&](const Draft* draft) {
    return std::ranges::any_of(takers, [&](Draft* taker) {
      return taker->step.probe == draft->step.probe &&
             add_constants(sums.at(taker), draft->group.value());
    });
  });
}

}  // namespace

void derive_passes(const KernelSites& sites, std::deque<Draft>& drafts) {
  if (std::ranges::none_of(drafts, [](const Draft& own) { return own.pass_class.has_value(); }))
    return;
  const ptxparse::Cfg& cfg = sites.slice().functions.front().cfg;
  const std::vector<Drafts> counts = counts_of_blocks(sites, drafts);
  for (const BlockId id : cfg.reverse_post_order()) {
    if (counts[id].empty() || !splits_its_passes(sites, id)) continue;
    Sums sums;
    const auto takes = [&](BlockId next) { return add_to_takers(counts[id], counts[next], sums); };
    if (!std::ranges::all_of(cfg.block(id).successors, takes)) continue;
    for (auto& [taker, sum] : sums) taker->group = std::move(sum);
    for (Draft* draft : counts[id]) draft->is_derived = true;
  }
  std::erase_if(drafts, [](const Draft& draft) { return draft.is_derived; });
}

}  // namespace ptxprobe::injector
