// What one probe does at one site. Sites with equal actions share compiled code.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "probes/term.h"

namespace ptxprobe::injector {

/// How a counter cell takes a value. Min and Max keep an order key; see abi/site_table.h.
enum class CellKind { Count, Histogram, IntegerSum, FloatSum, Min, Max };

/// IntegerSum, FloatSum or Max: what is done to the cell's bits.
CellKind merged_as(CellKind kind);

/// Where a step's updates go first.
enum class Storage {
  Memory,
  Threads,  ///< Each update has an accumulator in every thread.
  /// Each has one lane of an accumulator, which thus holds 32 counters. If one of those lanes is
  /// elsewhere, they go to memory.
  Lanes,
  /// For a count of passes that every thread makes once: one warp adds its whole block's to memory.
  Blocks,
};

struct Update {
  CellKind kind = CellKind::Count;
  std::vector<probes::Term> values;  ///< Of one type. None for Count, and buckets for Histogram.
  uint32_t cells = 1;
};

/// What the fields about a whole warp's access need to know of it.
struct AccessShape {
  bool is_generic = false;  ///< The address says which space it is in.
  uint32_t lane_bytes = 0;
  uint32_t lanes = 32;  ///< Only these first lanes give an address.
  bool is_plain_load = false;
  bool is_copy = false;  ///< It has a shared address too, and may read less than `lane_bytes`.
  uint32_t machine_bytes = 0;  ///< In place of `lane_bytes` for `bank_conflicts`, unless it is 0.
};

struct Store {
  uint32_t variable = 0;
  probes::Term value;
};

/// Beyond the spec's variables, each region has one: the clock when it opened with its top bit
/// set, or 0 while it is closed.
enum class RegionRole { None, Opens, Closes };

/// Where a probe consults its sampling rate, which comes with each launch.
enum class Sampling {
  Never,
  First,  ///< Before its trigger: the spec gives it a rate.
  /// It has no rate now, and must cost nothing for one that it may get. So it samples once it has
  /// fired, or by whole warps when its registers go to memory.
  Last,
};

/// The most captured words that are written in line at once.
inline constexpr size_t kMaxDenseWords = 8;

struct Action {
  probes::Term trigger;
  probes::Level level = probes::Level::Lane;
  Sampling sampling = Sampling::Never;
  bool is_guarded = false;  ///< Only lanes whose Guard port holds are active.
  bool ends_thread = false;
  bool is_two_way = false;  ///< At a branch whose Guard port says which way a lane goes.
  AccessShape access;
  RegionRole region_role = RegionRole::None;
  uint32_t region_variable = 0;
  bool is_region_known = false;  ///< It is always closed where it opens, or open where it closes.

  std::vector<Store> stores;

  bool emits = false;
  uint64_t limit = 0;               ///< 0: none.
  std::vector<probes::Term> words;  ///< Of the record.

  std::vector<Update> updates;
  bool is_naive = false;  ///< Each lane makes every update itself, even of a static value.
  Storage storage = Storage::Memory;
  /// If there are any, the updates go to this key's row in a table of `slots`, a power of two.
  std::vector<probes::Term> key;
  uint32_t slots = 0;

  /// Whether `holds` for some node of its terms.
  bool has(const std::function<bool(const probes::Term&)>& holds) const;
  bool reads(probes::Field field) const;
  /// Whether it may run anywhere after its site, since it uses no variable and no `code`.
  bool can_wait() const;
  /// Whether it has much code that is taken to run seldom. A test of its own then comes first,
  /// which it shares with the steps around it.
  bool is_gated() const;
  /// Whether it only writes a short record, and probably at every pass. That is then tried in line.
  bool is_dense() const;
};

/// Whether the term is the same in all lanes that run together.
bool is_warp_uniform(const probes::Term& term);

/// Equal for equal actions.
std::string to_string(const Action& action);

}  // namespace ptxprobe::injector
