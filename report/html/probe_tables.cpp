#include "report/html/probe_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/histogram.h"
#include "report/aggregates.h"
#include "report/html/line_counts.h"
#include "report/spread.h"
#include "report/text_values.h"

namespace ptxprobe::cli::html {
namespace {

using collector::Row;
using Rows = std::vector<const Row*>;

constexpr size_t kMostSpreadCells = 10'000;

Rows heaviest(const probes::Probe& probe, const std::vector<Row>& rows) {
  std::vector<std::pair<abi::Value, const Row*>> weighed;
  weighed.reserve(rows.size());
  for (const Row& row : rows) weighed.emplace_back(weight_of(probe, row, 0), &row);
  std::ranges::sort(weighed, [](const auto& a, const auto& b) {
    if (collector::value_less(b.first, a.first)) return true;
    return !collector::value_less(a.first, b.first) && a.second < b.second;
  });
  Rows kept(std::min(rows.size(), kMostTableRows));
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = weighed[i].second;
  return kept;
}

/// `kind` is "key", "file" or "value".
Json heading(std::string_view name, std::string_view kind) {
  return Object().set("name", name).set("kind", kind);
}

Json place_json(const probes::Probe& probe, const Row& row) {
  const std::optional<Place> place = place_of(probe, row);
  return place ? to_json(*place) : Json();
}

Array key_cells(const probes::Probe& probe, const Row& row) {
  Array cells;
  for (size_t i = 0; i < probe.by.size(); ++i) {
    cells.add(text_value(row.key.at(i), reads_best_in_hex(probe.by[i].expr)));
  }
  return cells;
}

Array key_headings(const probes::Probe& probe) {
  Array headings;
  for (const probes::NamedExpr& key : probe.by) {
    headings.add(heading(key.name, is_file_field(key.expr) ? "file" : "key"));
  }
  return headings;
}

Json row_table(const probes::Probe& probe, const Rows& rows, size_t total) {
  if (std::ranges::all_of(probe.aggregates, is_histogram)) return {};
  Array headings = key_headings(probe);
  for (const probes::Aggregate& aggregate : probe.aggregates) {
    if (!is_histogram(aggregate)) headings.add(heading(aggregate.name, "value"));
  }
  Array shown;
  for (const Row* row : rows) {
    Array cells = key_cells(probe, *row);
    for (size_t i = 0; i < probe.aggregates.size(); ++i) {
      const probes::Aggregate& aggregate = probe.aggregates[i];
      if (is_histogram(aggregate)) continue;
      const bool hex =
          aggregate.kind != probes::AggregateKind::Sum && reads_best_in_hex(aggregate.expr);
      cells.add(text_value(row->values.at(i), hex));
    }
    shown.add(Object().set("cells", cells).set("place", place_json(probe, *row)));
  }
  return Object().set("headings", headings).set("rows", shown).set("total", total);
}

/// A row for each aggregate of the largest rows, with a column for each device and process.
Json spread_table(const probes::Probe& probe, const ProbeResult& result, const Rows& rows) {
  const auto statistic = [](std::optional<double> value) {
    return text_value(value ? abi::Value(*value) : abi::Value(), false);
  };
  Array shown;
  size_t count = 0;
  size_t in_row = 0;
  for (const Row* row : rows) {
    if (count * result.shares.size() >= kMostSpreadCells) break;
    const std::vector<Spread> spreads = spreads_of(probe, result, *row);
    for (const Spread& spread : spreads) {
      Array cells = key_cells(probe, *row);
      cells.add(probe.aggregates[spread.aggregate].name, statistic(spread.mean),
                statistic(spread.stddev), statistic(spread.cv));
      for (const abi::Value& value : spread.values) cells.add(text_value(value, false));
      shown.add(Object().set("cells", cells).set("place", place_json(probe, *row)));
    }
    count += in_row = spreads.size();
  }
  if (count == 0) return {};
  Array headings = key_headings(probe);
  headings.add(heading("aggregate", "key"));
  for (const char* name : {"mean", "stddev", "cv"}) headings.add(heading(name, "value"));
  for (const std::string& name : share_names(result.shares)) headings.add(heading(name, "value"));
  return Object()
      .set("headings", headings)
      .set("rows", shown)
      .set("total", in_row * result.rows.size());
}

Json bound_json(const abi::Value& bound) {
  if (std::holds_alternative<std::monostate>(bound)) return {};
  const auto* real = std::get_if<double>(&bound);
  // Fewer digits than a double has: three steps of 0.1 are 0.3.
  return html::to_json(real != nullptr ? fmt::format("{:.12g}", *real) : text_value(bound, false));
}

Json buckets_json(const probes::Aggregate& aggregate, const collector::Buckets& buckets) {
  Array shown;
  for (const auto& [bucket, count] : buckets) {
    const probes::BucketBounds bounds = probes::bucket_bounds(aggregate, bucket);
    shown.add(Object()
                  .set("index", bucket)
                  .set("min", bound_json(bounds.min))
                  .set("max", bound_json(bounds.max))
                  .set("excludesMax", flag(std::holds_alternative<double>(bounds.max)))
                  .set("count", exact(count)));
  }
  return shown;
}

Json histograms(const probes::Probe& probe, const Rows& rows, size_t total) {
  Array shown;
  for (size_t row = 0; row < std::min(rows.size(), kMostHistogramRows); ++row) {
    for (size_t i = 0; i < probe.aggregates.size(); ++i) {
      if (!is_histogram(probe.aggregates[i])) continue;
      shown.add(
          Object()
              .set("name", probe.aggregates[i].name)
              .set("key", key_cells(probe, *rows[row]))
              .set("place", place_json(probe, *rows[row]))
              .set("buckets", buckets_json(probe.aggregates[i], rows[row]->histograms.at(i))));
    }
  }
  return Object()
      .set("headings", key_headings(probe))
      .set("shown", shown)
      .set("total", total * std::ranges::count_if(probe.aggregates, is_histogram));
}

std::string captured_text(const collector::CapturedValue& value, bool hex) {
  std::string text;
  for (size_t i = 0; i < value.elements.size(); ++i) {
    if (i != 0) text += ", ";
    if (i < value.names.size()) text += value.names[i] + '=';
    text += text_value(value.elements[i], hex);
  }
  return value.is_list ? '[' + text + ']' : text;
}

Json event_table(const probes::Probe& probe, const std::vector<KeptEvent>& events) {
  Array headings;
  for (const char* name : {"kernel", "pid", "launch", "block", "warp", "lane"}) {
    headings.add(heading(name, "key"));
  }
  for (const probes::NamedExpr& capture : probe.captures) {
    headings.add(heading(capture.name, is_file_field(capture.expr) ? "file" : "key"));
  }
  Array rows;
  for (const KeptEvent& event : events) {
    const WarpPosition& at = event.position;
    Array cells;
    cells.add(event.kernel, exact(at.pid), exact(at.launch),
              fmt::format("{},{},{}", at.block_x, at.block_y, at.block_z), exact(at.warp),
              exact(event.lane));
    for (size_t i = 0; i < probe.captures.size(); ++i) {
      cells.add(captured_text(event.fields.at(i), reads_best_in_hex(probe.captures[i].expr)));
    }
    rows.add(Object().set("cells", cells).set("place", place_of(event.kernel, event.site)));
  }
  return Object().set("headings", headings).set("rows", rows).set("total", events.size());
}

Json findings(const probes::Probe& probe, const ProbeResult& result) {
  Array shown;
  for (size_t i = 0; i < std::min(result.findings.top.size(), kMostFindings); ++i) {
    const probes::FindingRule& finding = result.findings.top[i];
    shown.add(Object()
                  .set("message", finding.message)
                  .set("place", place_json(probe, result.rows.at(finding.row))));
  }
  return Object().set("shown", shown).set("total", result.finding_count());
}

}  // namespace

abi::Value weight_of(const probes::Probe& probe, const Row& row, size_t index) {
  if (!is_histogram(probe.aggregates.at(index))) return row.values.at(index);
  uint64_t count = 0;
  for (const auto& bucket : row.histograms.at(index)) count += bucket.second;
  return count;
}

Object probe_json(const probes::Probe& probe, const ProbeResult& result,
                  const std::vector<KeptEvent>& events) {
  const Rows rows = probe.aggregates.empty() ? Rows() : heaviest(probe, result.rows);
  return Object()
      .set("name", probe.name)
      .set("table", row_table(probe, rows, result.rows.size()))
      .set("spreads", spread_table(probe, result, rows))
      .set("histograms", histograms(probe, rows, result.rows.size()))
      .set("events", events.empty() ? Json() : event_table(probe, events))
      .set("findings", probe.report ? findings(probe, result) : Json());
}

}  // namespace ptxprobe::cli::html
