// Groups pass counters into runs, and lets most runs leave their counts to a later one: across
// uniform branches, which keep the lanes together, or to where the sides of others meet again.
#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "injector/analysis/equivalence.h"
#include "injector/plan/planning.h"
#include "probes/term_builder.h"

namespace ptxprobe::injector {
namespace {

using ptxparse::BasicBlock;
using ptxparse::BlockId;

// Roughly, in machine instructions.
constexpr double kCostOfCollecting = 14;
constexpr double kSavedByDeferring = 3;
constexpr double kSavedBesideBranch = 10;  ///< Where the lane that keeps a counter is often absent.

using Stripe = std::pair<uint32_t, uint32_t>;  ///< PassCounter's `stripes` and stripe().

class RunFinder {
 public:
  RunFinder(const KernelSites& sites, Plan& plan)
      : sites_(sites), plan_(plan), blocks_(kernel_.cfg.size()) {}

  void run() {
    for (size_t step = 0; step < plan_.steps.size(); ++step) add_to_run(step);
    const bool is_reducible = !kernel_.loops.has_irreducible_flow();
    if (is_reducible) {
      find_kept_masks();
      estimate_shares();
      for (const BlockId id : kernel_.cfg.reverse_post_order()) carry(id);
    }
    for (auto& [stripe, own] : lasts_) {
      for (const size_t step : own) plan_.steps[step].pass.value().ends_run = true;
      std::erase_if(own, [&](size_t step) { return run_of(step).end == Run::End::Carries; });
      std::ranges::sort(own, {}, [&](size_t step) { return plan_.steps[step].site.origin; });
      if (is_reducible) defer(own);
    }
  }

 private:
  /// A stripe's counts on their way to a run that takes them.
  struct Carried {
    uint32_t probe = 0;
    bool differs_by_lane = false;
  };

  struct Block {
    std::vector<size_t> runs;  ///< Their first steps.
    const CodeSite* start = nullptr;
    /// A block inherits a mask if just the lanes that left another together enter it. This is the
    /// first of the blocks that it inherits from, or else itself.
    BlockId head = 0;
    bool passes_mask_on = false;  ///< All its successors inherit it.
    bool leads_to_run = false;    ///< One comes later with that mask.
    double share = 1;             ///< A guess at how many of the warps come to it.
    std::map<Stripe, Carried> arriving;
    std::map<Stripe, uint32_t> registers;  ///< For what is carried in the blocks that it heads.
  };

  Run& run_of(size_t step) { return plan_.runs[plan_.steps[step].pass.value().run]; }
  size_t mask_of(size_t step) const { return flow_[plan_.steps[step].site.origin].mask; }
  Stripe stripe_of(size_t step) const {
    const PassCounter& pass = plan_.steps[step].pass.value();
    return {pass.stripes, pass.stripe()};
  }

  void begin_run(size_t index) {
    Step& step = plan_.steps[index];
    step.pass.value().run = plan_.runs.size();
    plan_.runs.push_back({.has_all_lanes = flow_[step.site.origin].has_all_lanes ||
                                           sites_.has_all_lanes(step.site)});
    lasts_[stripe_of(index)].push_back(index);
  }

  void add_to_run(size_t index) {
    Step& step = plan_.steps[index];
    if (!step.pass || is_usual_case(step.pass->passes)) return;
    PassCounter& pass = *step.pass;
    std::vector<size_t>& own = lasts_[stripe_of(index)];
    if (own.empty() || mask_of(own.back()) != mask_of(index)) {
      begin_run(index);
      blocks_[step.site.block].runs.push_back(index);
    } else {
      pass.run = plan_.steps[std::exchange(own.back(), index)].pass.value().run;
    }
    Run& run = run_of(index);
    if (pass.passes == Passes::ByWay) {
      run.conditional |= 3 * pass.lane_bit();
    } else if (step.site.is_conditional()) {
      run.conditional |= pass.lane_bit();
      run.differs_by_lane |= !uniformity_.runs_alike(step.site.origin);
    } else {
      run.always |= pass.lane_bit();
    }
  }

  bool leaves_together(const BasicBlock& block) const {
    return !block.terminator || uniformity_.runs_alike(*block.terminator);
  }

  void find_kept_masks() {
    for (const CodeSite& site : sites_.all()) {
      if (site.function == 0 && site.point == probes::AttachPoint::Block)
        blocks_[site.block].start = &site;
    }
    const std::vector<BlockId>& order = kernel_.cfg.reverse_post_order();
    // For a block that lanes leave together: the first of those that they have passed together.
    std::vector<std::optional<BlockId>> heads(blocks_.size());
    for (const BlockId id : order) {
      const BasicBlock& block = kernel_.cfg.block(id);
      const auto head = id == 0 ? std::nullopt : heads[block.predecessors.front()];
      const bool inherits = head && blocks_[id].start != nullptr && !flow_.starts_converged(id) &&
                            std::ranges::all_of(block.predecessors,
                                                [&](BlockId from) { return heads[from] == head; });
      blocks_[id].head = head && inherits ? *head : id;
      if (leaves_together(block)) heads[id] = blocks_[id].head;
    }
    for (const BlockId id : std::views::reverse(order)) {
      const BasicBlock& block = kernel_.cfg.block(id);
      const auto inherits = [&](BlockId next) { return blocks_[next].head != next; };
      blocks_[id].passes_mask_on = !block.exits && std::ranges::all_of(block.successors, inherits);
      blocks_[id].leads_to_run =
          blocks_[id].passes_mask_on && std::ranges::any_of(block.successors, [&](BlockId next) {
            return !blocks_[next].runs.empty() || blocks_[next].leads_to_run;
          });
    }
  }

  /// A warp is taken to run one side of a uniform branch, and both sides of any other.
  void estimate_shares() {
    const ptxparse::Dominators& dominators = kernel_.loops.dominators();
    for (const BlockId id : kernel_.cfg.reverse_post_order()) {
      const std::optional<BlockId> dominator = dominators.immediate(id);
      if (!dominator) continue;
      double arriving = 0;
      for (const BlockId from : kernel_.cfg.block(id).predecessors) {
        if (dominators.dominates(id, from)) continue;
        const BasicBlock& block = kernel_.cfg.block(from);
        const size_t ways = leaves_together(block) ? block.successors.size() : 1;
        arriving += blocks_[from].share / static_cast<double>(ways);
      }
      blocks_[id].share = std::min(arriving, blocks_[*dominator].share);
    }
  }

  /// It is cleared as late as possible, so that ptxas can use it for other things until then.
  uint32_t add_register(BlockId cleared_in) {
    plan_.waiting_counts.push_back(kernel_.start_of(cleared_in));
    return plan_.waiting_counts.size() - 1;
  }

  uint32_t register_for_carrying(BlockId id, Stripe stripe) {
    const BlockId head = blocks_[id].head;
    const auto [entry, is_new] = blocks_[head].registers.try_emplace(stripe);
    if (is_new) entry->second = add_register(head);
    return entry->second;
  }

  /// Decides what becomes of the counts that are carried into the block, and of its own.
  void carry(BlockId id) {
    Block& own = blocks_[id];
    const BasicBlock& block = kernel_.cfg.block(id);
    std::map<Stripe, Carried> leaving;
    for (const size_t step : own.runs) {
      Run& run = run_of(step);
      if (mask_of(step) == block.begin) {
        const auto taken = own.arriving.extract(stripe_of(step));
        run.takes_carried = !taken.empty();
        run.differs_by_lane |= taken && taken.mapped().differs_by_lane;
      }
      if (own.passes_mask_on && mask_of(step) == flow_.last_mask(id) &&
          (own.leads_to_run || run.takes_carried)) {
        run.end = Run::End::Carries;
        leaving[stripe_of(step)] = {plan_.steps[step].probe, run.differs_by_lane};
      }
      if (run.takes_carried || run.end == Run::End::Carries)
        run.carried = register_for_carrying(id, stripe_of(step));
    }
    for (const auto& [stripe, carried] : std::exchange(own.arriving, {})) {
      // Each stripe that is carried takes a register.
      const auto is_far_ahead = [&, &earlier = stripe](size_t step) {
        return stripe_of(step).first == earlier.first &&
               stripe_of(step).second > earlier.second + 1;
      };
      if (own.passes_mask_on && flow_.last_mask(id) == block.begin &&
          std::ranges::none_of(own.runs, is_far_ahead)) {
        leaving[stripe] = carried;
      } else {
        add_taker(*own.start, stripe, carried);
      }
    }
    for (const BlockId next : block.successors) {
      for (const auto& [stripe, carried] : leaving) {
        Carried& arriving = blocks_[next].arriving[stripe];
        arriving = {carried.probe, arriving.differs_by_lane || carried.differs_by_lane};
      }
    }
  }

  /// A step and a run that have no counter of their own.
  void add_taker(const CodeSite& site, Stripe stripe, Carried carried) {
    plan_.steps.push_back(
        {.site = site,
         .probe = carried.probe,
         .action = {.trigger = probes::build::boolean(true), .can_wait = true},
         .pass = PassCounter{.stripes = stripe.first, .index = stripe.second * Stripes::kLanes}});
    begin_run(plan_.steps.size() - 1);
    Run& run = plan_.runs.back();
    run.takes_carried = true;
    run.carried = register_for_carrying(site.block, stripe);
    run.differs_by_lane = carried.differs_by_lane;
  }

  /// `lasts` has the last step of each run that ends counts of one stripe, in the code's order.
  void defer(const std::vector<size_t>& lasts) {
    const auto block_of = [&](size_t i) { return plan_.steps[lasts[i]].site.block; };
    std::vector<size_t> collector(lasts.size());
    std::vector<double> saving(lasts.size());  // By collector.
    for (size_t from = lasts.size(); from-- > 0;) {
      collector[from] = from;
      if (run_of(lasts[from]).has_all_lanes) continue;
      for (size_t to = from + 1; to < lasts.size(); ++to) {
        if (flow_.has_call(block_of(to)) ||
            (block_of(to) != block_of(from) && !flow_.always_leads(block_of(from), block_of(to))))
          continue;
        collector[from] = collector[to];
        const Block& own = blocks_[block_of(from)];
        const bool has_same_lanes = kernel_.loops.dominators().dominates(own.head, block_of(to));
        saving[collector[to]] +=
            own.share * (has_same_lanes ? kSavedByDeferring : kSavedBesideBranch);
        break;
      }
    }
    std::map<size_t, std::vector<size_t>> groups;  // By collector, which comes last.
    for (size_t i = 0; i < lasts.size(); ++i) {
      if (saving[collector[i]] >= blocks_[block_of(collector[i])].share * kCostOfCollecting)
        groups[collector[i]].push_back(lasts[i]);
    }
    for (const std::vector<size_t>& group : std::views::values(groups)) collect_in_last(group);
  }

  void collect_in_last(const std::vector<size_t>& steps) {
    const ptxparse::Dominators& dominators = kernel_.loops.dominators();
    BlockId common = plan_.steps[steps.back()].site.block;
    for (const size_t step : steps) {
      while (common != 0 && !dominators.dominates(common, plan_.steps[step].site.block))
        common = dominators.immediate(common).value_or(0);
    }
    const uint32_t noted = add_register(common);
    for (const size_t step : steps) {
      run_of(step).end = step == steps.back() ? Run::End::Collects : Run::End::Defers;
      run_of(step).noted = noted;
    }
  }

  const KernelSites& sites_;
  Plan& plan_;
  const FunctionView& kernel_ = sites_.slice().functions.front();
  const ControlEquivalence& flow_ = sites_.equivalence(0);
  const Uniformity& uniformity_ = sites_.uniformity(0);
  std::vector<Block> blocks_;
  std::map<Stripe, std::vector<size_t>> lasts_;  ///< The last step of each run.
};

}  // namespace

void find_runs(const KernelSites& sites, Plan& plan) {
  if (!plan.stripes.empty()) RunFinder(sites, plan).run();
}

}  // namespace ptxprobe::injector
