#include "tests/support/probed_run.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

Event to_event(Json& line) {
  return {.probe = line.at("probe"),
          .kernel = line.at("kernel"),
          .pid = line.at("pid"),
          .launch = line.at("launch"),
          .site = line.at("site"),
          .block = line.at("block"),
          .warp = line.at("warp"),
          .lane = line.at("lane"),
          .fields = std::move(line.at("fields"))};
}

Row to_row(const Json& line) {
  return {.probe = line.at("probe"),
          .key = line.value("key", Json::object()),
          .values = line.at("values"),
          .message = line.value("message", ""),
          .where = line.value("where", Json())};
}

Summary to_summary(const Json& line) {
  const Json& lost = line.at("events").at("lost");
  Summary summary = {.present = true,
                     .complete = line.value("complete", false),
                     .stopped = line.value("stopped", false),
                     .launches_probed = line.at("launches").at("probed"),
                     .launches_skipped = line.at("launches").at("skipped"),
                     .delivered = line.at("events").at("delivered"),
                     .lost = lost.is_null() ? 0 : lost.get<std::uint64_t>(),
                     .is_loss_unknown = lost.is_null()};
  for (const Json& entry : line.at("skipped")) {
    summary.skipped.push_back({.kernel = entry.at("kernel"),
                               .launches = entry.at("launches"),
                               .reason = entry.at("reason"),
                               .hint = entry.value("hint", "")});
  }
  for (const Json& entry : line.value("probes", Json::array())) {
    summary.probes.push_back({.probe = entry.at("probe"),
                              .sites = entry.at("sites"),
                              .sample = entry.at("sample"),
                              .overflow = entry.at("overflow"),
                              .unclosed = entry.at("unclosed")});
  }
  summary.gaps = line.value("gaps", summary.gaps);
  summary.warnings = line.value("warnings", summary.warnings);
  return summary;
}

void add_line(Results& results, Json line) {
  const std::string type = line.at("type");
  results.summary = type == "summary" ? to_summary(line) : Summary{};
  if (line.value("partial", false)) return;
  if (type == "event") results.events.push_back(to_event(line));
  if (type == "aggregate") results.aggregates.push_back(to_row(line));
  if (type == "finding") results.findings.push_back(to_row(line));
}

bool has_members(const Json& object, const Json& members) {
  for (const auto& [name, value] : members.items()) {
    if (!object.contains(name) || object[name] != value) return false;
  }
  return true;
}

}  // namespace

std::vector<Bucket> buckets_of(const Json& histogram) {
  std::vector<Bucket> buckets;
  for (const Json& bucket : histogram) {
    buckets.push_back({bucket.at("min"), bucket.at("max"), bucket.at("count")});
  }
  return buckets;
}

const ProbeSummary& Summary::of(std::string_view probe) const {
  const auto found = std::ranges::find(probes, probe, &ProbeSummary::probe);
  if (found == probes.end()) throw std::runtime_error("no summary of " + std::string(probe));
  return *found;
}

std::vector<Event> Results::events_of(std::string_view probe) const {
  std::vector<Event> found;
  for (const Event& event : events) {
    if (event.probe == probe) found.push_back(event);
  }
  return found;
}

std::vector<Row> Results::rows(std::string_view probe, const Json& key) const {
  std::vector<Row> found;
  for (const Row& row : aggregates) {
    if (row.probe == probe && has_members(row.key, key)) found.push_back(row);
  }
  return found;
}

Json Results::value(std::string_view probe, const char* name, const Json& key) const {
  const std::vector<Row> found = rows(probe, key);
  if (found.size() != 1) {
    throw std::runtime_error("probe " + std::string(probe) + " has " +
                             std::to_string(found.size()) + " rows with the key " + key.dump());
  }
  return found.front().values.at(name);
}

std::uint64_t Results::total(std::string_view probe, const char* name, const Json& key) const {
  std::uint64_t sum = 0;
  for (const Row& row : rows(probe, key)) sum += row.values.at(name).get<std::uint64_t>();
  return sum;
}

std::vector<Bucket> Results::histogram(std::string_view probe, const char* name,
                                       const Json& key) const {
  return buckets_of(value(probe, name, key));
}

std::vector<Row> Results::findings_of(std::string_view probe) const {
  std::vector<Row> found;
  for (const Row& finding : findings) {
    if (finding.probe == probe) found.push_back(finding);
  }
  return found;
}

std::uint64_t Results::skipped_launches(std::string_view kernel, std::string_view reason) const {
  std::uint64_t sum = 0;
  for (const Skipped& entry : summary.skipped) {
    if (entry.kernel == kernel && entry.reason == reason) sum += entry.launches;
  }
  return sum;
}

Results parse_results(std::string_view json_lines) {
  Results results;
  while (!json_lines.empty()) {
    const std::string_view line = json_lines.substr(0, json_lines.find('\n'));
    json_lines.remove_prefix(std::min(line.size() + 1, json_lines.size()));
    try {
      add_line(results, Json::parse(line));
    } catch (const Json::exception& error) {
      throw std::runtime_error(error.what() + (" in: " + std::string(line.substr(0, 400))));
    }
  }
  return results;
}

ProbedRun run_probed(const std::string& ptxprobe, const std::vector<std::string>& options,
                     const std::vector<std::string>& command, const RunOptions& run_options) {
  const TempDir dir;
  const std::string output = dir.file("results.json");
  std::vector<std::string> words = {ptxprobe, "--format", "json", "-o", output};
  words.insert(words.end(), options.begin(), options.end());
  words.emplace_back("--");
  words.insert(words.end(), command.begin(), command.end());

  const RunResult process = run(words, run_options);
  try {
    return {parse_results(std::filesystem::exists(output) ? read_file(output) : ""), process};
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + ("\n" + brief(process)));
  }
}

Comparison run_plain_and_probed(const std::string& ptxprobe,
                                const std::vector<std::string>& options,
                                const std::vector<std::string>& command,
                                const RunOptions& run_options) {
  return {run(command, run_options), run_probed(ptxprobe, options, command, run_options)};
}

std::string brief(const RunResult& result) {
  constexpr std::size_t kEachEnd = 400;
  std::string err = result.err;
  if (err.size() > 2 * kEachEnd) err.replace(kEachEnd, err.size() - 2 * kEachEnd, "\n[...]\n");
  return "status " + std::to_string(result.status) + (err.empty() ? "" : ", stderr:\n" + err);
}

}  // namespace ptxprobe::test
