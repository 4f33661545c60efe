// An action is what one probe does at one site, once the fields that are constant there have been
// folded in. Sites with equal actions share one compiled snippet of PTX.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "probes/specialise.h"
#include "probes/term.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// In bytes: the unit of a global memory transaction, and the width of a shared memory bank.
inline constexpr uint32_t kSectorBytes = 32;
inline constexpr uint32_t kBankBytes = 4;

/// The most captured words that are written inline with one ring reservation, less shifted ones.
inline constexpr size_t kMaxInlineWords = 8;

/// How a value is combined into a cell, which is one 64-bit counter in global memory. Min and Max
/// store an integer that sorts like the value; see abi/site_table.h.
enum class CellKind { Count, Histogram, IntegerSum, FloatSum, Min, Max };

/// The atomic operation that implements the kind: IntegerSum, FloatSum or Max.
inline CellKind merged_as(CellKind kind) {
  if (kind == CellKind::Min || kind == CellKind::Max) return CellKind::Max;
  return kind == CellKind::FloatSum ? kind : CellKind::IntegerSum;
}

/// How updates reach their cells. An accumulator is a register that collects updates, and is added
/// to its cell when the thread ends.
enum class Storage {
  WarpAtomics,  ///< Reduced over the warp, then one atomic.
  LaneAtomics,  ///< One atomic in each lane, even for a constant. For unoptimised code.
  Threads,      ///< Each update has an accumulator in every thread.
  /// Each update has one lane of an accumulator, so a register holds 32 counters. While that lane
  /// is inactive, the update goes straight to memory.
  Lanes,
  Blocks,  ///< For code that every thread runs once: one warp adds the size of its block.
  /// For a count outside any loop, which has a bound: a few bits of an accumulator in every thread.
  BitField,
};

inline bool uses_accumulators(Storage storage) {
  return storage == Storage::Threads || storage == Storage::Lanes || storage == Storage::BitField;
}

/// One aggregate's contribution at a site.
struct Update {
  CellKind kind = CellKind::Count;
  std::vector<probes::Term> values;  ///< Of one type. None for Count, and buckets for Histogram.
  uint32_t cells = 1;
};

/// What `sectors`, `bank_conflicts` and the like need to know of a memory access.
struct AccessShape {
  bool is_generic = false;  ///< A generic address, whose space is known only at run time.
  uint32_t lane_bytes = 0;
  uint32_t lanes = 32;  ///< Only the first so many lanes supply an address (`ldmatrix`).
  bool is_plain_load = false;
  bool is_copy = false;  ///< It also has a shared address, and may read fewer than `lane_bytes`.
  uint32_t machine_bytes = 0;  ///< The width after ptxas has merged neighbours, if not 0.

  /// What a lane takes of shared memory's banks, in bytes.
  uint32_t bank_width() const {
    return std::max(machine_bytes != 0 ? machine_bytes : lane_bytes, kBankBytes);
  }
  /// Shared memory serves the whole warp at once, and lanes with one address together.
  bool is_narrow() const { return !is_copy && bank_width() == kBankBytes; }
};

/// One entry of a probe's `set`.
struct Store {
  uint32_t variable = 0;
  probes::Term value;
};

/// Each region has a per-thread variable, numbered after the spec's own. It is 0 outside the
/// region; inside, it is the clock at the region's start with the top bit set.
enum class RegionRole { None, Opens, Closes };

/// When a probe tests its sampling rate, which is a parameter of each launch.
enum class Sampling {
  Never,
  BeforeTrigger,  ///< For a probe with `sample` in the spec.
  /// Or for whole warps, when accumulators are flushed. For all other probes: --max-overhead may
  /// give them a rate later, and until then the test should cost them nothing.
  AfterTrigger,
};

struct Action {
  probes::Term trigger;
  probes::Level level = probes::Level::Lane;
  Sampling sampling = Sampling::Never;
  bool is_guarded = false;  ///< It fires only in lanes whose Guard argument is true.
  bool ends_thread = false;
  AccessShape access;
  RegionRole region_role = RegionRole::None;
  uint32_t region_variable = 0;
  std::vector<Store> stores;

  bool emits = false;
  uint64_t limit = 0;               ///< 0: none.
  std::vector<probes::Term> words;  ///< The captured values of an event's record.

  std::vector<Update> updates;
  Storage storage = Storage::WarpAtomics;
  /// The run-time part of `by`. If there is one, the cells are in a hash table of `slots` rows, a
  /// power of two.
  std::vector<probes::Term> key;
  uint32_t slots = 0;

  // Optimisations. None of them changes a result.
  bool has_fast_paths = false;  ///< Common address patterns are tried before the general count.
  bool has_redux = false;       ///< As in the plan.
  bool has_all_lanes = false;   ///< All 32 lanes of the warp come to its code together.
  /// For one that writes inline: all of its warp's remaining lanes do, so nearly always 32.
  bool is_converged = false;
  /// Its row is the twin's abi::ShardedRow.
  bool has_sharded_row = false;
  /// If so: the variables that are the same in all lanes of a warp, wherever it is.
  std::set<uint32_t> uniform_variables;
  /// If not 0, `value` is saved as whole 32-bit registers, each with this many elements.
  uint32_t values_in_word = 0;
  bool is_unusual = false;       ///< It runs only where the test for its usual case has failed.
  bool is_two_way = false;       ///< At a plain `bra`: a ballot of its predicate shows divergence.
  bool is_region_known = false;  ///< No need to test whether the region is open here.
  /// The code is large and expected to run seldom, so a cheap test (the gate) branches around it.
  /// Neighbouring steps share one gate.
  bool is_gated = false;
  bool can_wait = false;  ///< It may be deferred past other steps, and run in a batch.
  /// Its gate runs at the site without a branch, and the lanes that fire note their inputs in local
  /// memory. The rest runs later, with those inputs, and with Guard set in those lanes.
  bool is_noted = false;
  /// It only writes a short record, probably on every pass. It tries to do so inline, in a bundle
  /// with its neighbours, and calls a function only if that fails.
  bool writes_inline = false;

  /// Whether it is at `warp.exit`, where Guard holds in one lane of the warp.
  bool ends_warp() const { return ends_thread && is_guarded; }
  /// Its snippet then always runs, for the updates, and calls the emitter only if Gate is set.
  bool updates_after_record() const { return writes_inline && !updates.empty(); }

  /// Whether `holds` is true for some node of its expressions.
  bool has(const std::function<bool(const probes::Term&)>& holds) const;
  bool reads(probes::Field field) const;
  bool calls_user_code() const;
};

/// A hash table is at most half full, so that a search is short.
constexpr uint32_t slots_for(uint32_t rows) { return std::bit_ceil(2 * rows); }

/// Whether `holds` is true for the term, or for some part of it.
bool any_node(const probes::Term& term, const std::function<bool(const probes::Term&)>& holds);

inline bool is_address(const probes::Term& term) {
  return term.op == probes::Op::Field && term.field == probes::Field::Addr;
}

/// Sets `is_gated`, `can_wait` and `writes_inline` where they are safe.
void choose_schedule(Action& action, bool is_in_kernel);

/// Whether the term is the same in all lanes that run together.
bool is_warp_uniform(const probes::Term& term);
/// The same for a whole warp, whose lanes read a clock together, given variables that are.
bool is_alike_in_whole_warp(const probes::Term& term, const std::set<uint32_t>& variables);

/// The cell of each update in a row of a table: integer sums first, then float sums, then maxima.
/// One more element follows, their end.
std::vector<uint32_t> cells_in_row(const Action& action);

/// Indented lines, for dumps and as a cache key: equal only for actions that compile alike.
std::string to_string(const Action& action);

/// Describes captures for the site table. Constants stay in the table; the expressions that the GPU
/// must compute are added to `words`.
std::vector<abi::Capture> make_captures(const std::vector<probes::NamedExpr>& expressions,
                                        const probes::SiteFacts& facts,
                                        std::vector<probes::Term>& words);

/// Describes the probe's aggregates for the site table, and gives `action` its key and updates. The
/// first update counts firings; a constant needs none, since the host multiplies it by that count.
/// The result's cell numbers are still indexes of updates.
abi::Group make_group(const probes::Probe& probe, const probes::SiteFacts& facts, Action& action);

/// Adds what `other` counts to `group`, if both have one key, and only add up whole numbers that
/// are known here. They must fire equally often. Returns whether it did.
bool add_constants(abi::Group& group, const abi::Group& other);

/// Equal only for groups that can share their counters.
std::string key_text(const abi::Group& group);

}  // namespace ptxprobe::injector
