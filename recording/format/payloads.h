// What each type of chunk holds, but for records. docs/contributing/trace-format.md gives the
// meanings, and payloads.cpp the order of the fields. Enums are stored by the numbers here, for
// ever.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recording/format/chunks.h"
#include "runtime/abi/footprint.h"
#include "runtime/abi/host_events.h"
#include "runtime/abi/measurements.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::trace {

struct Run {
  static constexpr ChunkType kType = ChunkType::Run;
  std::string writer;  ///< "ptxprobe 1.0.0".
  std::string host;
  uint64_t start = 0;  ///< Nanoseconds since the Unix epoch.
  std::vector<std::string> command;
};

// ---- Specs

struct Source {
  std::string name;
  std::string text;
  bool is_inline = false;
};

/// A function of a probe's `code`. Types are "bool", "s64", "u64" and "f64".
struct Signature {
  std::string name;
  std::string result;
  std::vector<std::string> parameters;
};

/// A capture, a key or an aggregate.
struct Expression {
  std::string name;
  std::string field;               ///< If its expression is just that.
  std::string aggregator;          ///< As in a spec.
  std::vector<abi::Value> bounds;  ///< Of lhist: low, high and step.

  bool operator==(const Expression&) const = default;
};

/// Enough to show a probe's results without compiling its text.
struct Probe {
  std::string name;
  std::vector<std::string> at;
  bool is_per_warp = false;
  bool emits_events = false;
  bool has_report = false;
  std::optional<uint64_t> limit;
  std::vector<Expression> captures;
  std::vector<Expression> by;
  std::vector<Expression> aggregates;

  bool operator==(const Probe&) const = default;
};

struct Spec {
  static constexpr ChunkType kType = ChunkType::Spec;
  uint32_t number = 0;
  bool is_embedded = false;
  std::vector<Source> sources;
  std::vector<std::pair<std::string, std::string>> params;
  std::optional<uint32_t> sample;
  std::vector<Signature> functions;
  std::vector<Probe> probes;
};

/// A twin's site table, less what concerns its counters.
struct Sites {
  static constexpr ChunkType kType = ChunkType::Sites;
  uint32_t first_emitter = 0;  ///< Emitters are numbered through the whole run.
  uint32_t spec = 0;
  abi::SiteTable table;
};

/// A call stack, which other chunks name by its number.
struct Stack {
  static constexpr ChunkType kType = ChunkType::Stack;
  abi::CallStack stack;
};

// ---- The host's side

struct HostEntry {
  uint32_t pid = 0;
  uint32_t device = 0;
  std::optional<abi::HostEvent> event;
  std::optional<abi::ClockAlignment> clock;
  std::optional<abi::Measurement> measurement;
};

struct Host {
  static constexpr ChunkType kType = ChunkType::Host;
  std::vector<HostEntry> entries;
};

/// The run is a profile.
struct Rules {
  static constexpr ChunkType kType = ChunkType::Rules;
  std::vector<Source> sources;
  std::vector<std::string> own_probes;
};

// ---- Aggregates

struct ProbeCounts {
  uint64_t sites = 0;
  uint64_t delivered = 0;
  uint64_t lost = 0;
  uint64_t overflow = 0;
  uint64_t unclosed = 0;
  uint32_t rate = 1;
  std::vector<uint32_t> rates_used;
  uint64_t findings = 0;  ///< Those beyond `top` too.
  uint64_t launches_examined = 0;
  uint64_t launches = 0;  ///< While the probe was in force.
  bool has_gaps = false;
};

/// A spec's state at one moment. Its rows are in Rows chunks with the same `serial`.
struct Totals {
  static constexpr ChunkType kType = ChunkType::Totals;
  uint32_t spec = 0;
  uint64_t serial = 0;  ///< Rises through the run.
  uint64_t row_chunks = 0;
  bool is_partial = false;
  bool is_replaced = false;
  std::vector<ProbeCounts> probes;
};

/// One aggregate of one row, before anything is divided or wrapped.
struct Cell {
  uint64_t integer_low = 0;
  int64_t integer_high = 0;
  double real = 0;
  uint64_t divisor = 0;
  bool has_signed = false;
  bool has_unsigned = false;
  bool has_float = false;
  std::vector<std::pair<uint32_t, uint64_t>> buckets;
  std::vector<std::pair<abi::Value, uint64_t>> values;
};

/// A row with several stacks is stored once for each.
struct Row {
  std::vector<abi::Value> key;
  std::vector<Cell> cells;
  abi::Stack stack;
};

struct Finding {
  std::vector<abi::Value> key;
  std::string message;
  std::vector<std::pair<std::string, abi::Value>> lets;
  abi::Stack stack;
};

/// Some of what one device of one process gave to a probe, or some of the probe's findings.
struct Rows {
  static constexpr ChunkType kType = ChunkType::Rows;
  uint32_t spec = 0;
  uint64_t serial = 0;
  uint32_t probe = 0;
  std::optional<std::pair<uint32_t, uint32_t>> origin;  ///< The pid and the device of `rows`.
  std::vector<Row> rows;
  std::vector<Finding> findings;
};

// ---- The run as a whole

struct Skipped {
  std::string reason;  ///< As in JSON results.
  std::string kernel;
  std::string detail;
  uint64_t launches = 0;
  bool was_wanted = false;
  std::string remedy;  ///< Empty if it is the usual one for the reason.
};

struct Disturbance {
  std::string kernel;
  uint32_t spec = 0;
  uint32_t spills_before = 0;
  uint32_t spills_after = 0;
  abi::Footprints footprints;
};

enum class Occasion : uint8_t { Checkpoint = 0, Snapshot = 1, End = 2 };

struct Summary {
  static constexpr ChunkType kType = ChunkType::Summary;
  Occasion occasion = Occasion::Checkpoint;
  double seconds = 0;
  std::vector<uint32_t> specs;  ///< Those that the results name.
  uint64_t launches_probed = 0;
  uint64_t launches_skipped = 0;
  std::vector<Skipped> skipped;
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;
  bool stopped = false;
  std::vector<Disturbance> kernels;
};

/// For each struct above that has a kType.
template <class T>
std::string encode(const T& payload);
/// Throws FormatError.
template <class T>
T decode(std::string_view bytes);

}  // namespace ptxprobe::trace
