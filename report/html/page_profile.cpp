#include "report/html/page_profile.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "report/html/page_json.h"
#include "results/callers.h"

namespace ptxprobe::report {

Json verdict_json(const Results& results) {
  if (!results.verdict) return {};
  const auto advice_json = [&](const Advice& advice) {
    return Json{{"probe", advice.rule},
                {"message", advice.message},
                {"gain", results.verdict->gain_text(advice)},
                {"context", context_text(advice.stack, advice.location)},
                {"place", location_json(advice.location)}};
  };
  return {{"text", results.verdict->text},
          {"findings", json_array(results.verdict->findings, advice_json)}};
}

std::vector<LineCounts> stalls_by_line(const Results& results) {
  constexpr size_t kMostReasons = 3;
  using Samples = std::map<Location, double>;
  Samples all;
  std::map<std::string, std::pair<double, Samples>> reasons;
  for (const KernelProfile& profile : results.profiles) {
    for (const auto& [location, line] : profile.lines) {
      if (!location.is_known()) continue;
      const Location place{.file = location.file, .line = location.line};
      all[place] += line.samples;
      for (const auto& [reason, samples] : line.reasons) {
        reasons[reason].first += samples;
        reasons[reason].second[place] += samples;
      }
    }
  }
  std::vector<LineCounts> columns;
  const auto add = [&](const std::string& unit, const Samples& samples) {
    LineCounts& column = columns.emplace_back(LineCounts{"stalls", unit});
    for (const auto& [place, count] : samples) column.values[place] = whole_number(count);
  };
  if (!all.empty()) add("samples", all);
  while (!reasons.empty() && columns.size() <= kMostReasons) {
    const auto most = reasons.extract(
        std::ranges::max_element(reasons, {}, [](const auto& each) { return each.second.first; }));
    add(most.key(), most.mapped().second);
  }
  return columns;
}

std::vector<LineCounts> gains_by_line(const Results& results) {
  if (!results.verdict || results.verdict->findings.empty()) return {};
  std::map<Location, double> gains;
  for (const Advice& advice : results.verdict->findings)
    gains[{.file = advice.location.file, .line = advice.location.line}] += advice.gain.value_or(0);
  LineCounts column{"verdict", "gain in µs"};
  for (const auto& [place, gain] : gains) column.values[place] = whole_number(gain / 1000);
  return {column};
}

Json roofline_json(const Results& results) {
  constexpr size_t kMostKernels = 100;
  Json points = Json::array();
  for (const KernelProfile& profile : results.profiles) {
    const std::optional<double> compute = profile.compute_use();
    if (!compute || !profile.counters.contains("dram_use") || points.size() == kMostKernels)
      continue;
    points.push_back({{"kernel", profile.kernel},
                      {"time", profile.gpu_time.value_or(0)},
                      {"bound", profile.bound()},
                      {"compute", *compute},
                      {"dram", profile.counters.at("dram_use")}});
  }
  return points;
}

}  // namespace ptxprobe::report
