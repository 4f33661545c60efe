#include "injector/rewrite/code_budget.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "injector/analysis/async.h"

namespace ptxprobe::injector {
namespace {

/// So many copies of a large snippet already exceed an SM's instruction cache.
constexpr size_t kMostCopies = 256;
/// In statements. A turn of a loop takes about as many to choose its arguments.
constexpr size_t kLeastLoopedSnippet = 24;
/// ptxas takes time for each call in proportion to the whole kernel, so few copies stay.
constexpr size_t kKeptCopies = 32;

/// Across the warp. A plain count runs fewer instructions than a call does.
bool compares_addresses(const Action& action) {
  using enum probes::Field;
  return action.reads(Sectors) || action.reads(SectorsNeeded) || action.reads(BankConflicts) ||
         action.reads(SameAddrLanes);
}

/// Not with a record or a run-time key. ptxas starts a function that acts on an atomic's result
/// with YIELD, after which lanes that wait for the callers at the end of a branch go on alone.
/// Naive code stays in line too, to be compared with.
bool can_be_called(const Step& step) {
  return step.site.function == 0 && step.action.storage != Storage::LaneAtomics &&
         step.action.key.empty() && !step.action.emits && !step.action.calls_user_code();
}

/// By block: whether lanes that go round it may be waiting further on for those that pass it. That
/// is so if its dominance frontier is not empty.
std::vector<bool> find_awaited_blocks(const FunctionView& view) {
  const ptxparse::Dominators& dominators = view.loops.dominators();
  std::vector<bool> is_awaited(view.cfg.size());
  std::vector<std::optional<ptxparse::BlockId>> latest_join(view.cfg.size());  // Ends a walk early.
  for (const ptxparse::BlockId join : view.cfg.reverse_post_order()) {
    for (std::optional<ptxparse::BlockId> own : view.cfg.block(join).predecessors) {
      for (; own && own != dominators.immediate(join) && latest_join[*own] != join;
           own = dominators.immediate(*own)) {
        is_awaited[*own] = true;
        latest_join[*own] = join;
      }
    }
  }
  return is_awaited;
}

/// The steps for which `is_large` holds, less those in the deepest loops; or none, unless there are
/// too many.
std::set<const Step*> beyond_budget(const KernelSites& sites, const Plan& plan,
                                    const std::function<bool(const Step&)>& is_large) {
  if (plan.steps.size() <= kMostCopies) return {};
  std::vector<const Step*> large;
  for (const Step& step : plan.steps) {
    if (is_large(step)) large.push_back(&step);
  }
  if (large.size() <= kMostCopies) return {};
  std::ranges::sort(large, {}, [&](const Step* step) {
    return std::pair(-int64_t{sites.view(step->site).loops.depth(step->site.block)}, step);
  });
  return {large.begin() + kKeptCopies, large.end()};
}

}  // namespace

// Only a snippet that branches anyway is placed where a call or a loop does no harm.

std::set<const Step*> choose_called_steps(const KernelSites& sites, const Plan& plan,
                                          ProbeCompiler& compiler) {
  const Slice& slice = sites.slice();
  // `setmaxnreg` forbids calls, and one would serialise asynchronous products.
  if (slice.module.sm() < 70 || slice.has_setmaxnreg || slice.has(is_async_mma) ||
      find_crowded_vote(slice) != nullptr)
    return {};
  std::set<const Step*> called = beyond_budget(sites, plan, [&](const Step& step) {
    return compares_addresses(step.action) && can_be_called(step) &&
           compiler.action(step.action).is_disruptive;
  });
  std::set<const Step*> bundled = beyond_budget(sites, plan, [](const Step& step) {
    return step.action.writes_inline && !step.action.updates_after_record();
  });
  if (bundled.empty()) return called;
  // The function that writes a bundle yields too, which does no harm where no lanes wait.
  const std::vector<bool> is_awaited = find_awaited_blocks(slice.functions.front());
  std::erase_if(bundled, [&](const Step* step) {
    return is_awaited[step->site.block] && !step->action.is_converged;
  });
  called.merge(bundled);
  return called;
}

std::set<const Step*> choose_looped_steps(const KernelSites& sites, const Plan& plan,
                                          ProbeCompiler& compiler) {
  return beyond_budget(sites, plan, [&](const Step& step) {
    if (!step.action.can_wait || step.pass || step.action.writes_inline) return false;
    const Snippet& snippet = compiler.action(step.action);
    return snippet.is_disruptive &&
           (step.action.emits || snippet.body.size() >= kLeastLoopedSnippet);
  });
}

}  // namespace ptxprobe::injector
