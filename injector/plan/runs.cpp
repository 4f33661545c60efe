// Groups pass counters into runs, and lets those on the sides of branches leave their counts to a
// later one, where the lanes have most likely met again.
#include <map>
#include <utility>
#include <vector>

#include "injector/analysis/equivalence.h"
#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

// Roughly, in machine instructions.
constexpr size_t kCostOfCollecting = 14;
constexpr size_t kSavedByDeferring = 3;
constexpr size_t kSavedBesideBranch = 10;  ///< Where the lane that keeps a counter is often absent.

void add_to_run(Run& run, const Step& step) {
  const PassCounter& pass = step.pass.value();
  if (pass.passes == Passes::ByWay) {
    run.conditional |= 3 * pass.lane_bit();
  } else if (step.site.is_conditional()) {
    run.conditional |= pass.lane_bit();
    run.differs_by_lane = true;
  } else {
    run.always |= pass.lane_bit();
  }
}

/// `lasts` has the last step of each run of one stripe, in the order of the code.
void defer_runs(const FunctionView& kernel, const ControlEquivalence& flow,
                const std::vector<Step*>& lasts, Plan& plan) {
  const auto block_of = [&](size_t i) { return lasts[i]->site.block; };
  std::vector<size_t> collector(lasts.size());
  std::vector<size_t> saving(lasts.size());  // By collector.
  for (size_t from = lasts.size(); from-- > 0;) {
    collector[from] = from;
    if (plan.runs[lasts[from]->pass.value().run].has_all_lanes) continue;
    for (size_t to = from + 1; to < lasts.size(); ++to) {
      if (flow.has_call(block_of(to)) ||
          (block_of(to) != block_of(from) && !flow.always_leads(block_of(from), block_of(to))))
        continue;
      collector[from] = collector[to];
      const bool is_on_every_path =
          kernel.loops.dominators().dominates(block_of(from), block_of(to));
      saving[collector[to]] += is_on_every_path ? kSavedByDeferring : kSavedBesideBranch;
      break;
    }
  }
  for (size_t i = 0; i < lasts.size(); ++i) {
    if (saving[collector[i]] < kCostOfCollecting) continue;
    plan.runs[lasts[i]->pass.value().run].end =
        collector[i] == i ? Run::End::Collects : Run::End::Defers;
  }
}

}  // namespace

void find_runs(const KernelSites& sites, Plan& plan) {
  if (plan.stripes.empty()) return;
  const FunctionView& kernel = sites.slice().functions.front();
  const ControlEquivalence& flow = sites.equivalence(0);
  std::map<std::pair<uint32_t, uint32_t>, std::vector<Step*>> lasts;  // By stripe.
  for (Step& step : plan.steps) {
    if (!step.pass || is_usual_case(step.pass->passes)) continue;
    std::vector<Step*>& own = lasts[{step.pass->stripes, step.pass->stripe()}];
    if (own.empty() || flow[own.back()->site.origin].mask != flow[step.site.origin].mask) {
      step.pass->run = plan.runs.size();
      plan.runs.push_back({.has_all_lanes = flow[step.site.origin].has_all_lanes});
      own.push_back(&step);
    } else {
      step.pass->run = std::exchange(own.back(), &step)->pass.value().run;
    }
    add_to_run(plan.runs[step.pass->run], step);
  }
  for (const auto& [stripe, own] : lasts) {
    for (Step* step : own) step->pass.value().ends_run = true;
    if (!kernel.loops.has_irreducible_flow()) defer_runs(kernel, flow, own, plan);
  }
}

}  // namespace ptxprobe::injector
