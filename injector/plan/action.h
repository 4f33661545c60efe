// An action is what one probe does at one site, with the site's static facts folded in. Sites with
// equal actions share one compiled snippet.
#pragma once

#include <cstdint>
#include <functional>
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

/// The most captured words that one inline write may hold.
inline constexpr size_t kMaxInlineWords = 8;

/// How a cell, which is one 64-bit counter, takes a value. Min and Max keep an order key; see
/// abi/site_table.h.
enum class CellKind { Count, Histogram, IntegerSum, FloatSum, Min, Max };

/// The operation on the cell's bits: IntegerSum, FloatSum or Max.
CellKind merged_as(CellKind kind);

/// How a step's updates reach their cells in memory.
enum class Storage {
  Memory,       ///< With one atomic for the warp.
  LaneAtomics,  ///< With an atomic in each lane, even for a static value.
  Threads,      ///< Each update has an accumulator register in every thread.
  /// Each update has one lane of an accumulator, which thus holds 32 counters. If one of those
  /// lanes is inactive, the updates go straight to memory.
  Lanes,
  /// For a count of code that every thread runs once: one warp adds the size of its block.
  Blocks,
};

inline bool uses_accumulators(Storage storage) {
  return storage == Storage::Threads || storage == Storage::Lanes;
}

struct Update {
  CellKind kind = CellKind::Count;
  std::vector<probes::Term> values;  ///< Of one type. None for Count, and buckets for Histogram.
  uint32_t cells = 1;
};

/// What `sectors`, `bank_conflicts` and the like need to know of a memory access.
struct AccessShape {
  bool is_generic = false;  ///< Only the address says which space it is in.
  uint32_t lane_bytes = 0;
  uint32_t lanes = 32;  ///< Only these first lanes give an address.
  bool is_plain_load = false;
  bool is_copy = false;  ///< It has a shared address too, and may read less than `lane_bytes`.
  uint32_t machine_bytes = 0;  ///< In place of `lane_bytes` for `bank_conflicts`, unless it is 0.
};

/// One entry of a probe's `set`.
struct Store {
  uint32_t variable = 0;
  probes::Term value;
};

/// Each region has a variable after the spec's own. While the region is open, that holds the clock
/// at its start with the top bit set; while it is closed, 0.
enum class RegionRole { None, Opens, Closes };

/// When a probe tests its sampling rate, which each launch passes in.
enum class Sampling {
  Never,
  First,  ///< Before its trigger. For a probe that has `sample` in the spec.
  /// After its trigger, or by whole warps when accumulators are flushed. For any other probe, which
  /// --max-overhead may give a rate later and which must not pay for that until then.
  Last,
};

struct Action {
  probes::Term trigger;
  probes::Level level = probes::Level::Lane;
  Sampling sampling = Sampling::Never;
  bool is_guarded = false;  ///< Only lanes whose Guard argument holds are active.
  bool ends_thread = false;
  AccessShape access;
  RegionRole region_role = RegionRole::None;
  uint32_t region_variable = 0;
  std::vector<Store> stores;

  bool emits = false;
  uint64_t limit = 0;               ///< 0: none.
  std::vector<probes::Term> words;  ///< Of the record.

  std::vector<Update> updates;
  Storage storage = Storage::Memory;
  /// If there are any, the updates go to this key's row in a table of `slots`, a power of two.
  std::vector<probes::Term> key;
  uint32_t slots = 0;

  // Optimisations. None of them changes a result.
  bool has_fast_paths = false;   ///< Common address patterns are tried before the general count.
  bool is_two_way = false;       ///< At a branch whose Guard argument says which way a lane goes.
  bool is_region_known = false;  ///< It is always closed where it opens, or open where it closes.
  /// Its code is large and taken to run seldom. So it sits behind a cheap test, the gate, which it
  /// shares with the steps around it.
  bool is_gated = false;
  bool can_wait = false;  ///< It may be deferred past other steps, and run in a batch.
  /// It only writes a short record, probably at every pass. That is tried inline before the
  /// emitter is called.
  bool writes_inline = false;

  /// Whether `holds` for some node of its terms.
  bool has(const std::function<bool(const probes::Term&)>& holds) const;
  bool reads(probes::Field field) const;
};

/// Sets `is_gated`, `can_wait` and `writes_inline` where they are safe.
void choose_schedule(Action& action, bool is_in_kernel);

/// Whether the term is the same in all lanes that run together.
bool is_warp_uniform(const probes::Term& term);

/// Indented lines, for dumps and as a cache key: equal only for actions that compile alike.
std::string to_string(const Action& action);

// ---- Splits what a probe reports at a site into what the site table holds and what the GPU
// computes.

/// Adds to `words` what is not constant.
std::vector<abi::Capture> make_captures(const std::vector<probes::NamedExpr>& expressions,
                                        const probes::SiteFacts& facts,
                                        std::vector<probes::Term>& words);

/// Gives `action` its key and its updates, of which the first counts firings. In the result, cells
/// are indexes of updates. A static argument needs no update, since the host multiplies it by the
/// firings.
abi::Group make_group(const probes::Probe& probe, const probes::SiteFacts& facts, Action& action);

/// Equal only for groups that can share their counters.
std::string identity_of(const abi::Group& group);

}  // namespace ptxprobe::injector
