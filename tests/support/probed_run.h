// Runs a program under ptxprobe and reads its JSON results back.
#pragma once

#include <array>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/process.h"

namespace ptxprobe::test {

using Json = nlohmann::json;

/// One `"type":"event"` line.
struct Event {
  std::string probe;
  std::string kernel;
  std::int64_t pid = 0;
  std::uint64_t launch = 0;
  std::uint64_t site = 0;
  std::array<std::uint32_t, 3> block = {};
  std::uint32_t warp = 0;
  std::uint32_t lane = 0;
  Json fields;

  /// A captured integer field. Throws if it is absent or no number.
  std::uint64_t u64(const char* field) const { return fields.at(field).get<std::uint64_t>(); }
  /// The thread's index in a one-dimensional grid whose blocks have `block_size` threads.
  std::uint64_t thread(std::uint64_t block_size) const {
    return block[0] * block_size + warp * 32 + lane;
  }
};

/// One `"type":"aggregate"` or `"type":"finding"` line.
struct Row {
  std::string probe;
  Json key;  ///< An empty object for a probe with no `by`.
  Json values;
  std::string message;  ///< These two are only of findings.
  Json where;
};

/// A kernel that ran unprobed.
struct Skipped {
  std::string kernel;
  std::uint64_t launches = 0;
  std::string reason;
  std::string hint;
};

/// One bucket of a histogram. An open end is null.
struct Bucket {
  Json min;
  Json max;
  std::uint64_t count = 0;

  bool operator==(const Bucket&) const = default;
};

/// The buckets in the value of a hist() or lhist() aggregate. None is empty.
std::vector<Bucket> buckets_of(const Json& histogram);

/// One entry of the summary's `probes`.
struct ProbeSummary {
  std::string probe;
  std::uint64_t sites = 0;
  std::uint64_t sample = 1;
  std::uint64_t overflow = 0;  ///< Firings whose key found no room.
  std::uint64_t unclosed = 0;  ///< Threads that ended inside the region.
};

struct Summary {
  bool present = false;  ///< Whether the last line was a summary. If not, the rest is zero.
  bool complete = false;
  bool stopped = false;  ///< By --stop-on-event.
  std::uint64_t launches_probed = 0;
  std::uint64_t launches_skipped = 0;
  std::uint64_t delivered = 0;
  std::uint64_t lost = 0;
  bool is_loss_unknown = false;  ///< `lost` was null.
  std::vector<Skipped> skipped;
  std::vector<ProbeSummary> probes;
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;

  /// Throws if there is no such probe.
  const ProbeSummary& of(std::string_view probe) const;
};

/// The results of one run. Snapshots (`"partial":true`) and unknown line types are left out.
struct Results {
  std::vector<Event> events;
  std::vector<Row> aggregates;
  std::vector<Row> findings;
  Summary summary;

  /// The events of `probe`, in the order of the file.
  std::vector<Event> events_of(std::string_view probe) const;
  /// The aggregate rows of `probe` whose keys have every member of `key`.
  std::vector<Row> rows(std::string_view probe, const Json& key = Json::object()) const;
  /// The aggregate `name` in the only such row. Throws if there are none or several.
  Json value(std::string_view probe, const char* name, const Json& key = Json::object()) const;
  /// The integer aggregate `name`, added up over all such rows; 0 if there are none.
  std::uint64_t total(std::string_view probe, const char* name,
                      const Json& key = Json::object()) const;
  /// The histogram `name` in the only such row. Throws if there are none or several.
  std::vector<Bucket> histogram(std::string_view probe, const char* name,
                                const Json& key = Json::object()) const;
  /// The findings of `probe`, worst first.
  std::vector<Row> findings_of(std::string_view probe) const;
  /// How many launches of `kernel` the summary lists as unprobed for `reason`.
  std::uint64_t skipped_launches(std::string_view kernel, std::string_view reason) const;
};

/// Parses JSON results. Throws, quoting the line, if one is malformed or lacks a required key.
Results parse_results(std::string_view json_lines);

struct ProbedRun : Results {
  RunResult process;  ///< ptxprobe's status; the program's stdout; the stderr of both.
};

/// Runs `PTXPROBE --format json -o FILE OPTIONS... -- COMMAND...` and parses FILE, which counts as
/// empty if it was never written.
ProbedRun run_probed(const std::string& ptxprobe, const std::vector<std::string>& options,
                     const std::vector<std::string>& command, const RunOptions& run_options = {});

struct Comparison {
  RunResult plain;
  ProbedRun probed;
};

/// Runs `command` on its own, then as run_probed() does.
Comparison run_plain_and_probed(const std::string& ptxprobe,
                                const std::vector<std::string>& options,
                                const std::vector<std::string>& command,
                                const RunOptions& run_options = {});

/// The status and both ends of stderr, short enough for a failure message.
std::string brief(const RunResult& result);

}  // namespace ptxprobe::test
