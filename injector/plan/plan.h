// Matches a spec against a kernel's sites and decides where each result is kept.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <vector>

#include "injector/plan/action.h"
#include "injector/plan/sites.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// Places in a twin's scratch memory, each of which counts the lanes that a warp has left. No GPU
/// holds half as many warps at once.
inline constexpr uint32_t kWarpSlots = 1U << 15;

/// Which lanes of a warp have something for one cell in an accumulator.
enum class Holders {
  AllLanes,
  FewLanes,  ///< Those that have been the first to fire, which is most often just one.
  OneLane,   ///< Each lane has a cell of its own: the first, plus the lane's number.
};

/// A register that a thread adds to its cell when it ends.
struct Accumulator {
  CellKind kind = CellKind::Count;
  Holders holders = Holders::AllLanes;
  std::map<uint32_t, uint32_t> lanes;  ///< By probe: those in which it is that probe's.
  uint32_t cell = 0;
};

/// Where an update goes.
struct Target {
  uint32_t cell = 0;         ///< The first.
  uint32_t accumulator = 0;  ///< Index in the plan, unless the storage is Memory.
  uint32_t lane = 0;         ///< If it is Lanes.
};

/// One probe at one site, with the numbers that its shared code is given there.
struct Step {
  Site site;
  uint32_t probe = 0;
  Action action;
  uint32_t emitter = 0;
  uint32_t event_cell = 0;
  std::vector<Target> targets;  ///< By update.
  // With a run-time key:
  uint32_t group = 0;
  uint32_t first_slot = 0;
  uint32_t overflow_cell = 0;
};

struct Plan {
  std::vector<Step> steps;  ///< In the order of the sites, then of the probes.
  std::vector<Accumulator> accumulators;
  abi::SiteTable table;
  bool is_flight_recorder = false;  ///< Its events must not sink past an access.
  abi::LaunchNeeds needs;
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;  ///< As in gaps.h.

  /// Of the parameter that the twin gains.
  uint32_t context_bytes() const {
    return abi::context_bytes(table.probes.size()) + needs.facts_bytes();
  }
};

/// As in TwinOptions.
struct PlanOptions {
  std::bitset<probes::kMaxProbes> silenced;
  uint32_t max_record_words = abi::kMaxRecordWords;
  bool naive = false;
};

/// Throws Refusal if nothing matches, or if a record or a key would be too long.
Plan make_plan(const KernelSites& sites, const probes::Spec& spec, const PlanOptions& options);

}  // namespace ptxprobe::injector
