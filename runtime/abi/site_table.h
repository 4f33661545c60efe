// The metadata of a twin's records and counters. The injector writes it and the collector reads it,
// so a record carries only a number and what varies at run time.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "runtime/abi/call_stack.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::abi {

/// A value in results. monostate is null.
using Value = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string>;

enum class WordType { Bool, Signed, Unsigned, Float, Choice, Phase };

/// A Phase word is a Choice, or else this plus the number of its launch's path, or this alone
/// outside any phase.
inline constexpr uint64_t kNoPhaseWord = uint64_t{1} << 32;

/// One entry of a probe's `capture` or `by` at one site.
struct Capture {
  Value constant;               ///< The value, if there are no words.
  std::vector<WordType> words;  ///< The next words of the record or the key.
  bool is_list = false;
  std::vector<std::string> choices;  ///< What a Choice or Phase word indexes.
  std::vector<std::string> names;    ///< Of a list's elements, if they have names.

  auto members() { return std::tie(constant, words, is_list, choices, names); }
};

/// The calls that were inlined on the way to an instruction.
struct InlineChain {
  std::vector<Frame> frames;  ///< Innermost first. Empty without line information.
  bool is_guess = false;      ///< As CallStack::is_guess.

  auto operator<=>(const InlineChain&) const = default;
  auto members() { return std::tie(frames, is_guess); }
};

/// In place of an index in SiteTable::chains: it is not known, or several lines are meant.
inline constexpr int32_t kNoChain = -1;

/// One probe at one site.
struct Site {
  uint32_t probe = 0;  ///< Index in the spec.
  uint32_t id = 0;     ///< The `site` field.
  std::string function;
  std::string opcode;
  uint32_t ptx_line = 0;  ///< 0 in lifted code.
  std::string file;       ///< Empty without line information.
  uint32_t line = 0;
  std::string at;          ///< The attach point; "region.from" or "region.to" for a region.
  bool is_lifted = false;  ///< The twin was made from machine code.
  uint32_t pc = 0;         ///< There, the instruction's offset in the kernel.
  std::string machine_opcode;
  int32_t chain = kNoChain;
  Stack stack;  ///< Of an emitter's site, in the copy of its table that one launch's stack has.

  auto members() {
    return std::tie(probe, id, function, opcode, ptx_line, file, line, at, is_lifted, pc,
                    machine_opcode, chain);
  }
};

/// Site::at of the record that a warp writes as it exits, under --flight-recorder. It is not an
/// event, so nothing counts or reports it. A warp with events and no end mark has not ended.
inline constexpr std::string_view kEndMark = "end mark";
inline bool is_end_mark(const Site& site) { return site.at == kEndMark; }

/// A site that writes records. RecordHeader::emitter indexes these.
struct Emitter {
  Site site;
  std::vector<Capture> captures;

  auto members() { return std::tie(site, captures); }
};

/// Manifests store these numbers.
enum class Reduction { Sum, Min, Max, Average, Histogram, Quantile, Distinct };

/// Whether its values are further entries of a group's key, after those of `by`.
constexpr bool is_in_key(Reduction reduction) { return reduction >= Reduction::Quantile; }

/// What some sites add to one aggregate of one row.
struct Contribution {
  uint32_t aggregate = 0;  ///< Index in the probe.
  Reduction reduction = Reduction::Sum;
  WordType type = WordType::Unsigned;
  /// The cell that holds the result; for Min and Max, as an order_key(), inverted for Min. If there
  /// is none, each firing gave `constant`. An Average has its sum there. If is_in_key(), it is the
  /// index in the key.
  int32_t cell = -1;
  Value constant;
  /// Average: the values that each firing adds. Histogram: its buckets, one cell each.
  uint32_t count = 1;

  auto members() { return std::tie(aggregate, reduction, type, cell, constant, count); }
};

/// The sites of one probe that share a key and the same counters. If the key has words, the group
/// has a row in each slot that bears its tag, and its cells count from the end of the slot's key.
/// Otherwise they are a shard's, and other groups may name them too.
struct Group {
  uint32_t probe = 0;
  std::vector<Capture> key;
  uint32_t firings_cell = 0;
  std::vector<Contribution> contributions;
  int32_t chain = kNoChain;  ///< If its key has the user's line.
  std::string opcode;        ///< If its key tells instructions apart.
  /// If not negative, it has more firings: those that two probes counted at once.
  int32_t common_cell = -1;

  auto members() {
    return std::tie(probe, key, firings_cell, contributions, chain, opcode, common_cell);
  }
};

/// A shard's cell that counts something for a probe.
struct ProbeCounter {
  uint32_t probe = 0;
  uint32_t cell = 0;
};

/// What a check sees in an instruction. Manifests store these numbers.
enum class CheckRole : uint32_t {
  // Where a NaN or an Inf can come from.
  Arithmetic,
  Selection,  ///< A function's result for a special case, as -inf is for log(0).
  Constant,
  Argument,
  Load,
  Atomic,
  Product,           ///< Of a tensor core.
  UncheckedProduct,  ///< The same, from inputs that were copied to shared memory unseen.
  Untraced,          ///< It uses a value whose origin was lost.
  // Accesses.
  Read,
  Write,
  Update,
  AsyncRead,
  AsyncWrite,
  // Where a warp can stay.
  Barrier,
  Mbarrier,
  Loop,
};

/// How to read the top 32 bits of a number. Manifests store these numbers.
enum class NumberFormat : uint32_t { F32, F16, F64, E4M3, Signed, Unsigned };

struct CheckSite {
  uint32_t site = 0;  ///< Index in SiteTable::sites.
  CheckRole role = CheckRole::Arithmetic;
  // The keys `location`, `file` and `line`, before a launch's stack is known.
  std::string location;
  std::string file;
  uint64_t line = 0;
  std::vector<NumberFormat> inputs;
  std::string space;  ///< Of an access.
  std::string name;   ///< Of the variable that it is to, or of the barrier.
  uint32_t loop = 0;  ///< The number of the outermost loop around it that may never end, or 0.

  auto members() { return std::tie(site, role, location, file, line, inputs, space, name, loop); }
};

struct CheckTable {
  uint32_t probe = 0;
  Check check = Check::Nan;
  std::vector<CheckSite> sites;  ///< The device code numbers them from 1.

  auto members() { return std::tie(probe, check, sites); }
};

struct SiteTable {
  std::string kernel;            ///< Demangled, without return type and arguments.
  std::vector<uint32_t> probes;  ///< Those that have a site, in order.
  std::vector<Site> sites;
  std::vector<Emitter> emitters;
  std::vector<Group> groups;
  std::vector<ProbeCounter> event_counters;     ///< Events, whether they reach the host or not.
  std::vector<ProbeCounter> overflow_counters;  ///< Firings whose key found no slot.
  std::vector<ProbeCounter> unclosed_counters;  ///< Threads that ended inside the region.
  CellCounts cells;
  std::vector<InlineChain> chains;
  std::vector<CheckTable> checks;  ///< In the order of their tallies and reports.

  auto members() {
    return std::tie(kernel, probes, sites, emitters, groups, event_counters, overflow_counters,
                    unclosed_counters, cells, chains, checks);
  }
};

/// Minima and maxima are kept as unsigned keys that sort as the values do: a signed value has its
/// sign bit flipped; a float has that bit flipped if it is positive, and all bits if not.
constexpr uint64_t bits_of_order_key(uint64_t key, WordType type) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (type == WordType::Signed) return key ^ kSign;
  if (type == WordType::Float) return (key & kSign) != 0 ? key ^ kSign : ~key;
  return key;
}

}  // namespace ptxprobe::abi
