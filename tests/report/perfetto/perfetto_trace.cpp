#include "tests/report/perfetto/perfetto_trace.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

constexpr const char* kTraceProcessor = PTXPROBE_BINARY_DIR "/judges/perfetto";

constexpr const char* kSlicesThenProblems = R"(
  WITH RECURSIVE paths(id, path) AS (
    SELECT id, name FROM track WHERE parent_id IS NULL
    UNION ALL SELECT track.id, path || '/' || name FROM track JOIN paths ON parent_id = paths.id)
  SELECT * FROM (
    SELECT json_array(
      path, s.track_id, s.name, s.ts, s.dur, coalesce(parent.name, ''),
      coalesce((SELECT id + 1 FROM flow WHERE s.id IN (slice_out, slice_in)), 0),
      json((SELECT json_group_object(substr(key, length('debug.') + 1),
                     iif(value_type = 'uint', printf('%u', int_value), display_value))
            FROM args WHERE arg_set_id = s.arg_set_id AND key GLOB 'debug.*')))
    FROM slice AS s JOIN paths ON paths.id = s.track_id
    LEFT JOIN slice AS parent ON parent.id = s.parent_id ORDER BY s.ts, s.id)
  UNION ALL SELECT * FROM (
    SELECT json_object(name, value) FROM counter JOIN track ON track.id = track_id ORDER BY ts)
  UNION ALL SELECT json_quote(name) FROM stats WHERE severity != 'info' AND value > 0)";

}  // namespace

bool PerfettoTrace::can_be_read() { return std::filesystem::exists(kTraceProcessor); }

PerfettoTrace::PerfettoTrace(const std::string& path) {
  const std::string script = PTXPROBE_SOURCE_DIR "/tests/report/perfetto/trace_processor.js";
  const RunResult result = run({"env", "node", script, kTraceProcessor, path, kSlicesThenProblems});
  if (result.status != 0)
    throw std::runtime_error(
        result.err.substr(result.err.size() - std::min<size_t>(result.err.size(), 2000)));
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line);
    if (row.is_object()) {
      counters[row.begin().key()].push_back(row.front());
      continue;
    }
    if (row.is_string() || row[4] < 0) throw std::runtime_error("bad trace: " + line);
    const uint64_t begin = row[3];
    const uint64_t length = row[4];
    slices.push_back(
        {row[0], row[1], row[2], begin, begin + length, length == 0, row[5], row[6], row[7]});
  }
}

std::vector<Slice> PerfettoTrace::on(const std::string& track) const {
  std::vector<Slice> found;
  for (const Slice& slice : slices) {
    if ((slice.track + '/').starts_with(track + '/')) found.push_back(slice);
  }
  return found;
}

std::vector<std::string> PerfettoTrace::shown_on(const std::string& track) const {
  std::vector<std::string> shown;
  for (const Slice& slice : on(track)) {
    std::string& text = shown.emplace_back(slice.name);
    text += (slice.is_instant ? " at " : " ") + std::to_string(slice.begin);
    if (!slice.is_instant) text += ".." + std::to_string(slice.end);
    if (!slice.parent.empty()) text += " in " + slice.parent;
  }
  return shown;
}

}  // namespace ptxprobe::test
