#include "injector/rewrite/code_budget.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "injector/analysis/async.h"

namespace ptxprobe::injector {
namespace {

/// So many copies of a large snippet already exceed an SM's instruction cache.
constexpr size_t kMostWithoutCalls = 256;
/// Of steps that run on each pass. With more, ptxas takes seconds.
constexpr size_t kMostWithoutLoops = 64;
/// Of those behind a gate. Their code is shorter, and a loop there costs the common path registers.
constexpr size_t kMostGatedWithoutLoops = 256;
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
  const auto calls_user_code = [](const probes::Term& term) { return term.op == probes::Op::Call; };
  return step.site.function == 0 && step.action.storage != Storage::LaneAtomics &&
         step.action.key.empty() && !step.action.emits && !step.action.has(calls_user_code);
}

/// The steps for which `is_large` holds, less those in the deepest loops; or none, unless there are
/// more than `most`.
std::set<const Step*> beyond_budget(const KernelSites& sites, const Plan& plan, size_t most,
                                    const std::function<bool(const Step&)>& is_large) {
  if (plan.steps.size() <= most) return {};
  std::vector<const Step*> large;
  for (const Step& step : plan.steps) {
    if (is_large(step)) large.push_back(&step);
  }
  if (large.size() <= most) return {};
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
  return beyond_budget(sites, plan, kMostWithoutCalls, [&](const Step& step) {
    return compares_addresses(step.action) && can_be_called(step) &&
           compiler.action(step.action).is_disruptive;
  });
}

std::set<const Step*> choose_looped_steps(const KernelSites& sites, const Plan& plan,
                                          ProbeCompiler& compiler) {
  const auto choose = [&](size_t most, bool behind_gate) {
    return beyond_budget(sites, plan, most, [&](const Step& step) {
      const Action& action = step.action;
      if (!action.can_wait || step.pass ||
          (action.is_gated && !action.writes_inline) != behind_gate)
        return false;
      const Snippet& snippet = compiler.action(action);
      return snippet.is_disruptive && (action.emits || snippet.body.size() >= kLeastLoopedSnippet);
    });
  };
  std::set<const Step*> looped = choose(kMostWithoutLoops, false);
  looped.merge(choose(kMostGatedWithoutLoops, true));
  return looped;
}

}  // namespace ptxprobe::injector
