#include "report/html/page_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "report/html/page_json.h"
#include "results/callers.h"
#include "results/cell_text.h"
#include "results/probe_tables.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kMostHistogramRows = 12;
constexpr size_t kMostFindings = 200;
constexpr size_t kMostSpreadCells = 10'000;

Json histogram_json(Histogram histogram) {
  const auto bucket_json = [](const Histogram::Bucket& bucket) {
    return Json{{"range", bucket.range},
                {"count", exact(bucket.count)},
                {"followsGap", bucket.follows_gap}};
  };
  for (Column& column : histogram.key.columns) {
    if (column.unit == Unit::Kernel) column.unit = Unit::Text;  // As in table_json().
  }
  return {{"name", histogram.name},
          {"label", row_label(histogram.key, " ", " · ")},
          {"place", location_json(histogram.key.rows.at(0).location)},
          {"buckets", json_array(histogram.buckets, bucket_json)}};
}

Json findings_json(const SpecResults& spec, const ProbeResults& probe) {
  const auto finding_json = [&](const Finding& finding) {
    const Location location = location_of(probe, finding);
    return Json{{"message", finding.message},
                {"context", context_text(finding.stack, location)},
                {"place", location_json(location)}};
  };
  return {{"shown", json_array(probe.findings | std::views::take(kMostFindings), finding_json)},
          {"total", probe.finding_count()},
          {"ifNone",
           (probe.sites == 0 ? "matched no site, and " : "") + spec.coverage.found_nothing()}};
}

Json unprobed_json(const std::vector<SkippedKernel>& group) {
  const abi::OutcomeInfo& info = abi::describe(group.front().outcome);
  Table table{.title = fmt::format("Ran unprobed: {} ({})", info.explanation, info.name),
              .notes = {fmt::format("Remedy: {}", group.front().remedy())}};
  TableBuilder columns(table, group);
  columns.add({"", "kernel", Unit::Kernel}, &SkippedKernel::kernel);
  columns.add({"", "launches"}, &SkippedKernel::launches);
  columns.add({"", "detail", Unit::Text}, &SkippedKernel::detail);
  return table_json(table);
}

Json time_spent_json(const TimeSpent& spent) {
  return {{"origin", origin_json(spent.origin)},
          {"span", spent.span},
          {"kernels", spent.kernels},
          {"transfers", spent.transfers},
          {"launchOverhead", spent.launch_overhead},
          {"idle", spent.idle},
          {"isExact", spent.is_exact}};
}

Json tables_json(const Results& results, Table::Group group) {
  Json tables = Json::array();
  for (const Table& table : results.tables) {
    if (table.group != group || table.title.empty() || table.rows.empty()) continue;
    tables.push_back(table_json(table.for_people(kMostTableRows)));
  }
  return tables;
}

}  // namespace

Json probe_json(const SpecResults& spec, const ProbeResults& probe) {
  const size_t shares = probe.shares.size();
  const size_t spread_cells = std::max<size_t>(shares * probe.probe->aggregates.size(), 1);
  const size_t spread_rows = std::clamp<size_t>(kMostSpreadCells / spread_cells, 1, kMostTableRows);
  return {{"name", probe.name},
          {"spec", spec.number},
          {"sites", exact(probe.sites)},
          {"delivered", exact(probe.delivered)},
          {"rates", probe.rates_used},
          {"table", table_json(row_table(probe, kMostTableRows))},
          {"spreads", table_json(spread_table(probe, spread_rows, shares))},
          {"histograms", json_array(histograms_of(probe, kMostHistogramRows), histogram_json)},
          {"histogramCount", histogram_count(probe)},
          {"events", table_json(event_table(probe))},
          {"findings", probe.has_report ? findings_json(spec, probe) : Json()}};
}

Json run_json(const Results& results) {
  std::set<std::string> wanted;
  for (const SkippedKernel& skipped : results.skipped) {
    if (skipped.was_wanted) wanted.insert(skipped.kernel);
  }
  return {{"probed", exact(results.launches_probed)},
          {"unprobed", exact(results.launches_skipped)},
          {"delivered", exact(results.delivered())},
          {"lost", exact(results.lost())},
          {"overflowed", results.total(&ProbeResults::overflow) != 0},
          {"specs", json_array(results.specs, &SpecResults::sources)},
          {"unprobedKernels", wanted.size()},
          {"unprobedTables", json_array(results.skipped_groups(), unprobed_json)},
          {"warnings", results.warnings},
          {"gaps", results.gaps},
          {"trace", results.trace},
          {"stopped", results.stopped ? kStoppedNotice : ""},
          {"devices", json_array(results.host.devices, time_spent_json)},
          {"tables", tables_json(results, Table::Group::General)},
          {"coverageTables", tables_json(results, Table::Group::Coverage)},
          {"hostTables", tables_json(results, Table::Group::Host)}};
}

}  // namespace ptxprobe::report
