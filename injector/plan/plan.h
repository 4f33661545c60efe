// Matches a spec against a kernel's sites and decides where each result is kept.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "injector/injector.h"
#include "injector/plan/action.h"
#include "injector/plan/sites.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// For `warp.exit`, a warp that ends in parts counts them in one of these slots of the twin's
/// scratch memory. Searches stay short while the GPU holds under a quarter as many warps.
inline constexpr uint32_t kWarpSlots = 1U << 16;
inline constexpr uint32_t kScratchBytes = 8 * kWarpSlots;

/// Bounds the registers that deferred steps occupy with their saved inputs. Each input weighs 1,
/// but a thread has only seven predicates.
inline constexpr size_t kMaxBatchWeight = 16;
inline constexpr size_t kGuardWeight = 3;

/// How the lanes of a warp use an accumulator register.
enum class LaneUse {
  AllLanes,  ///< All add to the same cell.
  FewLanes,  ///< The same, but only the lowest firing lane adds, so most often one is not 0.
  OneLane,   ///< Each lane has its own cell: `cell` plus the lane's number.
  /// It has 32 bits, and all lanes add to its bit fields. Each field has its own cell, `cell` plus
  /// the field's number, and is wide enough for the sum over a warp.
  BitFields,
};

/// A register that a thread adds to its cell when it ends.
struct Accumulator {
  CellKind kind = CellKind::Count;
  LaneUse lane_use = LaneUse::AllLanes;
  std::map<uint32_t, uint32_t> lanes;  ///< By probe: the mask of the lanes that count for it.
  uint32_t cell = 0;
  uint32_t fields = 0;  ///< These two are for LaneUse::BitFields.
  uint32_t field_bits = 0;
};

/// Where an update goes.
struct CellRef {
  uint32_t cell = 0;         ///< The first, if it is a histogram.
  uint32_t accumulator = 0;  ///< Index in the plan, if the storage uses one.
  uint32_t lane = 0;         ///< For Storage::Lanes; or the field, for Storage::BitField.
};

/// Counters of how often a warp passes places in its kernel. Each run of 32 is a stripe, of which
/// every lane keeps one counter, so that a few instructions update them all. Probes that count the
/// same places share the stripes.
struct Stripes {
  static constexpr uint32_t kLanes = 32;

  /// Two probes count with one atomic, since a warp that both sample adds to cells that they have
  /// in common. Each cell here is that of counter 0.
  struct Pair {
    abi::ProbeCounter first;
    std::optional<abi::ProbeCounter> second;
    uint32_t common_cell = 0;
  };

  std::vector<Pair> pairs;
  uint32_t counters = 0;
  // The stripes are kept in this order. The rest are in memory.
  uint32_t in_registers = 0;  ///< Of 64 bits each.
  uint32_t in_bits = 0;       ///< Of one register. For places that a thread passes at most once.

  bool needs_flush() const { return in_registers + in_bits != 0; }
};

/// Which passes of its site a counter counts.
enum class Passes {
  All,    ///< Or at a guarded instruction, those in which some lane executes it.
  ByWay,  ///< Those in which the lanes branch alike. The next counter has the others.
  // Usual cases: what nearly all executions of a well-tuned access are like. They are cheap to
  // recognise, and the probe's values are then constants. The step's action runs in the others.
  Coalesced,     ///< All 32 lanes fill whole sectors, in ascending order.
  ConflictFree,  ///< No two addresses share a bank.
};

inline bool is_usual_case(Passes passes) { return passes >= Passes::Coalesced; }

/// Counters of one stripe whose sites the same lanes pass, other than those of usual cases. The
/// last one's step updates them all.
struct Run {
  /// The lanes that keep the counters may be elsewhere, as on one side of a branch.
  enum class End {
    Adds,     ///< To the stripe.
    Carries,  ///< The same lanes will come to a run that takes its counts.
    Defers,   ///< Its first lane notes the counts, and will come to a run that collects.
    Collects  ///< Adds its own counts, and those that its lanes have noted.
  };

  End end = End::Adds;
  uint32_t always = 0;       ///< Masks of counters: those that every pass adds to,
  uint32_t conditional = 0;  ///< and the others.
  uint32_t carried = 0;      ///< Indexes in Plan::waiting_counts: if it carries or takes,
  uint32_t noted = 0;        ///< and if it defers or collects.
  bool takes_carried = false;
  bool has_all_lanes = false;
  bool differs_by_lane = false;  ///< One, or one that it takes, has a guard that is not uniform.
};

/// A step's counter in stripes. Unless it is of a usual case, the step has no action.
struct PassCounter {
  Passes passes = Passes::All;
  uint32_t stripes = 0;  ///< Index in the plan.
  uint32_t index = 0;
  uint32_t run = 0;  ///< Index in the plan.
  bool ends_run = false;

  uint32_t stripe() const { return index / Stripes::kLanes; }
  uint32_t lane_bit() const { return 1U << (index % Stripes::kLanes); }
};

/// One probe at one site: its action, and the numbers that the action's snippet is given there.
struct Step {
  CodeSite site;
  uint32_t probe = 0;
  Action action;
  uint32_t emitter = 0;
  uint32_t event_cell = 0;
  /// If it captures `addr` in a bundle: the addresses of steps with one base, other than 0, differ
  /// as their offsets do.
  uint32_t address_base = 0;
  int32_t address_offset = 0;
  std::vector<CellRef> targets;  ///< By update.
  // With a run-time key:
  uint32_t group = 0;
  uint32_t first_slot = 0;
  uint32_t overflow_cell = 0;
  std::optional<PassCounter> pass;
};

class Check;

struct Plan {
  std::vector<std::shared_ptr<const Check>> checks;  ///< As in the site table.
  std::vector<Step> steps;  ///< By site, then by probe. Those that only take counts come last.
  std::vector<Accumulator> accumulators;
  std::vector<Stripes> stripes;
  std::vector<Run> runs;
  /// Registers in which runs leave counts to later ones: the statement before which each is set to
  /// 0.
  std::vector<size_t> waiting_counts;
  abi::SiteTable table;
  bool has_redux = false;  ///< The target, from sm_80 on, sums over a warp in one instruction.
  Delivery delivery = Delivery::Buffered;
  abi::LaunchNeeds needs;
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;  ///< The instructions that a probe cannot judge, and why.

  /// Places in the twin's extra parameter, and its end.
  uint32_t lent_shards_offset() const {
    return abi::context_bytes(table.probes.size()) + needs.facts_bytes();
  }
  uint32_t check_facts_offset() const {
    return lent_shards_offset() + (table.cells.sharded_row.exists() ? sizeof(abi::LentShards) : 0);
  }
  uint32_t context_bytes() const { return check_facts_offset() + needs.checks.facts_bytes(); }
};

/// Throws Refusal if nothing matches, or if a record or a key would be too long.
Plan make_plan(const KernelSites& sites, const probes::Spec& spec, const TwinOptions& options);

}  // namespace ptxprobe::injector
