#include "results/probe_exports.h"

#include <algorithm>
#include <string>

#include "probes/histogram.h"
#include "probes/report.h"
#include "results/probe_tables.h"
#include "results/spread.h"

namespace ptxprobe {
namespace {

/// Builds one table. Its rows all start alike, then have cells of their own, then the key.
class ExportTable {
 public:
  ExportTable(const std::string& name, const SpecResults& spec, const ProbeResults& results,
              uint64_t snapshot, const std::vector<Column>& before_key)
      : probe_(*results.probe),
        start_({to_value(spec.number), results.name, to_value(results.only_rate())}),
        table_{.name = snapshot != 0 ? "partial_" + name : name,
               .probe = results.name,
               .columns = {{"spec"}, {"probe", "", Unit::Text}, {"sample"}}} {
    if (snapshot != 0) {
      table_.columns.push_back({"snapshot"});
      start_.emplace_back(snapshot);
    }
    table_.columns.insert(table_.columns.end(), before_key.begin(), before_key.end());
    for (const probes::NamedExpr& key : probe_.by) table_.columns.push_back(column_of(key));
  }

  void add_aggregate_columns() {
    for (const probes::Aggregate& aggregate : probe_.aggregates) {
      const Unit unit = aggregate.kind == probes::AggregateKind::Avg ? Unit::Real : Unit::Count;
      if (!is_histogram(aggregate)) table_.columns.push_back({aggregate.name, "", unit});
    }
  }

  /// Returns its cells, for more to be added.
  std::vector<Value>& add_row(std::initializer_list<Value> before_key, const collector::Row& row) {
    std::vector<Value>& cells = table_.rows.emplace_back(Table::Row{start_}).cells;
    cells.insert(cells.end(), before_key);
    cells.insert(cells.end(), row.key.begin(), row.key.end());
    return cells;
  }

  std::vector<Value>& add_row_with_aggregates(std::initializer_list<Value> before_key,
                                              const collector::Row& row) {
    std::vector<Value>& cells = add_row(before_key, row);
    for (size_t i = 0; i < probe_.aggregates.size(); ++i) {
      if (!is_histogram(probe_.aggregates[i])) cells.push_back(row.values.at(i));
    }
    return cells;
  }

  Table& table() { return table_; }

 private:
  const probes::Probe& probe_;
  std::vector<Value> start_;
  Table table_;
};

Table aggregates(const ProbeResults& results, ExportTable out) {
  out.add_aggregate_columns();
  for (const collector::Row& row : results.rows) out.add_row_with_aggregates({}, row);
  return std::move(out.table());
}

Table histograms(const ProbeResults& results, ExportTable out) {
  for (const collector::Row& row : results.rows) {
    for (size_t i = 0; i < row.histograms.size(); ++i) {
      const probes::Aggregate& aggregate = results.probe->aggregates.at(i);
      for (const auto& [bucket, count] : row.histograms[i]) {
        const auto [min, max] = probes::bucket_bounds(aggregate, bucket);
        out.add_row({aggregate.name, min, max, count}, row);
      }
    }
  }
  return std::move(out.table());
}

Table findings(const ProbeResults& results, ExportTable out) {
  out.add_aggregate_columns();
  size_t lets = 0;
  for (const probes::Report::Step& step : results.probe->report->steps) {
    if (step.let.empty()) continue;
    out.table().columns.push_back({step.let, "", Unit::Real});
    ++lets;
  }
  uint64_t rank = 0;
  for (const Finding& finding : results.findings) {
    auto& cells =
        out.add_row_with_aggregates({++rank, finding.message}, results.rows.at(finding.row));
    for (size_t i = 0; i < lets; ++i) cells.push_back(finding.lets.at(i).second);
  }
  return std::move(out.table());
}

Table devices(const ProbeResults& results, ExportTable out) {
  out.add_aggregate_columns();
  for (const collector::Row& row : results.rows) {
    const std::vector<Spread> spreads = spreads_of(results, row);
    for (size_t i = 0; i < results.shares.size() && !spreads.empty(); ++i) {
      const auto& [pid, device, host] = results.shares[i].origin;
      auto& cells = out.add_row({text_or_null(host), to_value(pid), to_value(device)}, row);
      for (const Spread& spread : spreads) cells.push_back(spread.values.at(i));
    }
  }
  return std::move(out.table());
}

}  // namespace

std::vector<Table> export_tables(const SpecResults& spec, const ProbeResults& results,
                                 uint64_t snapshot) {
  const probes::Probe& probe = *results.probe;
  std::vector<Table> tables;
  const auto add = [&](auto fill, const char* name, const std::vector<Column>& before_key) {
    tables.push_back(fill(results, {name, spec, results, snapshot, before_key}));
  };
  if (!std::ranges::all_of(probe.aggregates, is_histogram)) add(aggregates, "aggregates", {});
  if (std::ranges::any_of(probe.aggregates, is_histogram)) {
    add(histograms, "histograms",
        {{"histogram", "", Unit::Text}, {"bucket_min"}, {"bucket_max"}, {"bucket_count"}});
  }
  if (probe.report) add(findings, "findings", {{"rank"}, {"message", "", Unit::Text}});
  add(devices, "devices", {{"host", "", Unit::Text}, {"pid"}, {"device"}});
  if (tables.back().rows.empty()) tables.pop_back();
  return tables;
}

Json capture_json(const probes::NamedExpr& capture, const collector::CapturedValue& value) {
  if (!value.is_list) return json_of(value.elements.at(0));
  if (value.names.empty() && !is_field(capture.expr, probes::Field::Registers)) {
    return json_array(value.elements, json_of);
  }
  Json object = Json::object();
  for (size_t i = 0; i < value.elements.size(); ++i) {
    object[value.names.at(i)] = json_of(value.elements[i]);
  }
  return object;
}

std::vector<Value> capture_cells(const probes::Probe& probe, const collector::Record& record,
                                 uint32_t rank) {
  std::vector<collector::CapturedValue> values = captured_values(record, rank);
  std::vector<Value> cells(probe.captures.size());
  for (size_t i = 0; i < values.size(); ++i) {
    cells.at(i) = values[i].is_list ? json_text(capture_json(probe.captures.at(i), values[i]))
                                    : std::move(values[i].elements.at(0));
  }
  return cells;
}

}  // namespace ptxprobe
