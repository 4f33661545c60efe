// Matches a spec against a kernel's sites and decides where each result is kept.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "injector/injector.h"
#include "injector/plan/action.h"
#include "injector/plan/sites.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// The slots in a twin's scratch memory, each of which counts the live lanes of one warp. No GPU
/// holds half as many warps at once.
inline constexpr uint32_t kWarpSlots = 1U << 15;

/// When a record must have reached the host.
enum class Delivery {
  Buffered,
  Immediate,  ///< Before the thread's next access, which may fault: see abi/flight_recorder.h.
};

/// Which lanes of a warp have something for one cell in an accumulator.
enum class LaneUse {
  AllLanes,
  FewLanes,  ///< Those that have been the first to fire, which is most often just one.
  OneLane,   ///< Each lane has a cell of its own: the first, plus the lane's number.
};

/// A register that a thread adds to its cell when it ends.
struct Accumulator {
  CellKind kind = CellKind::Count;
  LaneUse lane_use = LaneUse::AllLanes;
  std::map<uint32_t, uint32_t> lanes;  ///< By probe: those in which it is that probe's.
  uint32_t cell = 0;
};

/// Where an update goes.
struct CellRef {
  uint32_t cell = 0;         ///< The first.
  uint32_t accumulator = 0;  ///< Index in the plan, unless the storage is Memory.
  uint32_t lane = 0;         ///< If it is Lanes.
};

/// One probe at one site, with the numbers that its shared code is given there.
struct Step {
  CodeSite site;
  uint32_t probe = 0;
  Action action;
  uint32_t emitter = 0;
  uint32_t event_cell = 0;
  std::vector<CellRef> targets;  ///< By update.
  // With a run-time key:
  uint32_t group = 0;
  uint32_t first_slot = 0;
  uint32_t overflow_cell = 0;
};

struct Plan {
  std::vector<Step> steps;  ///< In the order of the sites, then of the probes.
  std::vector<Accumulator> accumulators;
  abi::SiteTable table;
  Delivery delivery = Delivery::Buffered;
  abi::LaunchNeeds needs;
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;  ///< As in gaps.h.

  /// Of the parameter that the twin gains.
  uint32_t context_bytes() const {
    return abi::context_bytes(table.probes.size()) + needs.facts_bytes();
  }
};

/// Throws Refusal if nothing matches, or if a record or a key would be too long.
Plan make_plan(const KernelSites& sites, const probes::Spec& spec, const TwinOptions& options);

/// Steps that update the same cells.
struct CounterSet {
  std::vector<size_t> steps;   ///< In the plan. All have the same kinds of updates.
  std::vector<size_t> groups;  ///< In the site table, with indexes of updates for cells.
  double frequency = 0;        ///< About how often a thread runs the steps.
};

/// The last part of planning. Gives accumulators to the busiest of the sets whose storage is
/// Memory, numbers all cells, and writes the numbers into the steps and the site table.
void lay_out_counters(Plan& plan, const std::vector<CounterSet>& sets);

}  // namespace ptxprobe::injector
