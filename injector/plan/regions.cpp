#include "injector/plan/regions.h"

#include <algorithm>
#include <span>
#include <utility>

#include "injector/plan/site_facts.h"

namespace ptxprobe::injector {
namespace {

using ptxparse::BlockId;

/// The states that threads may be in.
using States = uint8_t;
constexpr States kClosed = 1;
constexpr States kOpen = 2;

class RegionFinder {
 public:
  RegionFinder(const KernelSites& sites, const probes::Probe& probe)
      : sites_(sites), matches_{none(), none()}, ends_{none(), none(), none(), none()} {
    for (const FunctionView& view : sites.slice().functions) blocks_.emplace_back(view.cfg.size());
    for (const Site& own : sites.all()) {
      if (!own.is_instruction()) continue;
      const Site site = own.as(probes::AttachPoint::Region);
      const auto holds = [&](const probes::Expr& condition) {
        const probes::Term term = probes::specialise_condition(condition, Facts(sites, site));
        return term.is_constant() && term.bits != 0;
      };
      matches_.opens[site.id] = holds(probe.from);
      matches_.closes[site.id] = holds(probe.to);
      callees_match_ |= site.function != 0 && (matches_.opens[site.id] || matches_.closes[site.id]);
      blocks_[site.function][site.block].push_back(&own);
    }
  }

  RegionEnds run() {
    if (std::ranges::count(matches_.opens, true) == 0) return ends_;
    if (!callees_match_) drop_stragglers();
    for (size_t function = 0; function < blocks_.size(); ++function) follow(function);
    return std::move(ends_);
  }

 private:
  std::vector<bool> none() const { return std::vector<bool>(sites_.all().size()); }

  /// Compilers leave some of a line's instructions far behind the rest. Where no `to` can follow,
  /// one of those would open the region again for nothing.
  void drop_stragglers() {
    const ptxparse::Cfg& cfg = sites_.slice().functions[0].cfg;
    std::vector<bool> useful = none();
    std::vector<bool> leads_to_close(cfg.size());
    for (bool grew = true; std::exchange(grew, false);) {
      for (BlockId id = cfg.size(); id-- > 0;) {
        bool ahead = std::ranges::any_of(cfg.block(id).successors,
                                         [&](BlockId next) { return bool{leads_to_close[next]}; });
        for (auto site = blocks_[0][id].rbegin(); site != blocks_[0][id].rend(); ++site) {
          useful[(*site)->id] = ahead && matches_.opens[(*site)->id];
          ahead = ahead || matches_.closes[(*site)->id];
        }
        grew |= ahead && !leads_to_close[id];
        leads_to_close[id] = ahead;
      }
    }
    if (std::ranges::count(useful, true) != 0) matches_.opens = std::move(useful);
  }

  void follow(size_t function) {
    const ptxparse::Cfg& cfg = sites_.slice().functions[function].cfg;
    std::vector<States> entering(cfg.size());
    entering[0] = function == 0 ? kClosed : kClosed | kOpen;
    for (bool grew = true; std::exchange(grew, false);) {
      for (const BlockId id : cfg.reverse_post_order()) {
        const States leaving = pass(blocks_[function][id], entering[id]);
        for (const BlockId next : cfg.block(id).successors) {
          grew |= (leaving & ~entering[next]) != 0;
          entering[next] |= leaving;
        }
      }
    }
  }

  States pass(std::span<const Site* const> block, States states) {
    for (const Site* site : block) {
      if ((states & kClosed) != 0) ends_.may_be_closed[site->id] = true;
      if (matches_.closes[site->id] && (states & kOpen) != 0) {
        ends_.closes[site->id] = true;
        states = kClosed;
      }
      if ((states & kOpen) != 0) ends_.may_be_open[site->id] = true;
      if (matches_.opens[site->id] && (states & kClosed) != 0) {
        ends_.opens[site->id] = true;
        states = kOpen;
      }
      if (callees_match_ && site->point == probes::AttachPoint::Call) states = kClosed | kOpen;
    }
    return states;
  }

  const KernelSites& sites_;
  std::vector<std::vector<std::vector<const Site*>>> blocks_;  ///< By function and block.
  RegionEnds matches_;
  RegionEnds ends_;
  bool callees_match_ = false;
};

}  // namespace

RegionEnds find_region_ends(const KernelSites& sites, const probes::Probe& probe) {
  return RegionFinder(sites, probe).run();
}

}  // namespace ptxprobe::injector
