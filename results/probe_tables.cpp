#include "results/probe_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "probes/histogram.h"
#include "results/callers.h"
#include "results/cell_text.h"
#include "results/spread.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

using collector::Row;
using probes::AggregateKind;
using probes::ExprKind;
using probes::Field;

/// What `location` gives as the file where there is no line information.
constexpr std::string_view kNoFile = "PTX";
constexpr std::string_view kMachineCode = "SASS";

/// Whether it is an address or a mask. An address less something is an offset, which is not.
bool reads_best_in_hex(const probes::Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Field:
      return expr.field == Field::Addr || expr.field == Field::SharedAddr ||
             expr.field == Field::Allocation || expr.field == Field::ActiveMask;
    case ExprKind::Add:
    case ExprKind::BitAnd:
    case ExprKind::BitOr:
    case ExprKind::BitXor:
    case ExprKind::BitNot: return std::ranges::any_of(expr.operands, reads_best_in_hex);
    default: return false;
  }
}

std::optional<size_t> find_key(const probes::Probe& probe, Field field) {
  for (size_t i = 0; i < probe.by.size(); ++i) {
    if (shows_field(probe.by[i].expr, field)) return i;
  }
  // A line may also come from a variable, as that of a kernel's entry does at its exit.
  for (size_t i = 0; i < probe.by.size() && field == Field::Line; ++i) {
    if (probe.by[i].name == "line") return i;
  }
  return std::nullopt;
}

/// The keys that hold a row's file and its line.
std::optional<std::pair<size_t, size_t>> location_keys(const probes::Probe& probe) {
  for (const auto& [file, line] : {std::pair{Field::UserFile, Field::UserLine},
                                   {Field::File, Field::Line},
                                   {Field::InnerFile, Field::InnerLine}}) {
    const auto file_key = find_key(probe, file);
    const auto line_key = find_key(probe, line);
    if (file_key && line_key) return {{*file_key, *line_key}};
  }
  return std::nullopt;
}

Unit unit_of(const probes::Aggregate& aggregate) {
  if (aggregate.kind == AggregateKind::Count || aggregate.kind == AggregateKind::Sum ||
      aggregate.kind == AggregateKind::CountDistinct) {
    return Unit::Count;
  }
  if (aggregate.kind == AggregateKind::Avg) return Unit::Real;
  const Unit unit = column_of({"", aggregate.expr}).unit;
  return unit == Unit::Plain ? Unit::Count : unit;
}

/// An aggregate's value; for a histogram, how many values it holds.
Value weight_of(const probes::Probe& probe, const Row& row, size_t aggregate) {
  if (!is_histogram(probe.aggregates.at(aggregate))) return row.values.at(aggregate);
  uint64_t count = 0;
  for (const auto& bucket : row.histograms.at(aggregate)) count += bucket.second;
  return count;
}

std::vector<const Row*> heaviest(const ProbeResults& results, size_t most) {
  using Weighed = std::pair<Value, const Row*>;
  std::vector<Weighed> weighed;
  weighed.reserve(results.rows.size());
  for (const Row& row : results.rows) weighed.emplace_back(weight_of(*results.probe, row, 0), &row);
  std::ranges::sort(weighed, [](const Weighed& a, const Weighed& b) {
    if (collector::value_less(b.first, a.first)) return true;
    return !collector::value_less(a.first, b.first) && a.second < b.second;
  });
  std::vector<const Row*> kept(std::min(most, weighed.size()));
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = weighed[i].second;
  return kept;
}

/// A table of just the keys and locations of `rows`.
Table key_table(const probes::Probe& probe, const std::vector<const Row*>& rows) {
  Table table;
  TableBuilder columns(table, rows);
  const auto keys = location_keys(probe);
  for (size_t i = 0; i < probe.by.size(); ++i) {
    if (probe.by[i].is_implied) continue;
    Column column = column_of(probe.by[i]);
    column.is_location = keys && (i == keys->first || i == keys->second ||
                                  is_field(probe.by[i].expr, Field::Location));
    const auto is_text = [&](const Row* row) { return std::get_if<std::string>(&row->key.at(i)); };
    if (column.unit < Unit::Text && std::ranges::any_of(rows, is_text)) column.unit = Unit::Text;
    columns.add(column, [&](const Row* row) { return row->key.at(i); });
  }
  columns.locate([&](const Row* row) { return location_of(probe, *row); });
  return table;
}

/// The caller that gave most to the row's first aggregate, and how many others there are.
Value callers_of(const probes::Probe& probe, const Row& row) {
  if (row.parts.empty()) return {};
  const Row::Part& first = *std::ranges::max_element(
      row.parts, collector::value_less, [](const Row::Part& part) { return part.values.at(0); });
  const std::string text = caller_text(first.stack);
  const abi::Frame* caller = first.stack ? first.stack->caller() : nullptr;
  const Location shown = location_of(probe, row);
  const bool says_no_more = caller != nullptr && first.stack->op.empty() &&
                            first.stack->module.empty() && caller->file == shown.file &&
                            caller->line == shown.line;
  if (text.empty() || says_no_more) return {};
  std::set<std::string> all;
  for (const Row::Part& part : row.parts) all.insert(caller_text(part.stack));
  return all.size() == 1 ? text : fmt::format("{}, and {} more", text, all.size() - 1);
}

std::string bound_text(const Value& bound) {
  const auto* real = std::get_if<double>(&bound);
  // Fewer digits than a double has: three steps of 0.1 are 0.3.
  return real != nullptr ? fmt::format("{:.12g}", *real) : value_text(bound);
}

std::string range_text(const probes::BucketBounds& bounds) {
  const std::string min = bound_text(bounds.min);
  const std::string max = bound_text(bounds.max);
  const auto* excluded = std::get_if<double>(&bounds.max);
  if (excluded != nullptr && std::isnan(*excluded)) return "nan";
  if (is_null(bounds.max)) return ">= " + min;
  if (is_null(bounds.min)) {
    return (excluded != nullptr ? "< " : "<= ") + max;
  }
  if (excluded != nullptr) return fmt::format("[{}, {})", min, max);
  return min == max ? min : min + ".." + max;
}

}  // namespace

Location location_of(const probes::Probe& probe, const Row& row) {
  Location location;
  const auto kernel = find_key(probe, Field::Kernel);
  if (kernel) location.kernel = exact_text(row.key.at(*kernel));
  const auto keys = location_keys(probe);
  const auto* file = keys ? std::get_if<std::string>(&row.key.at(keys->first)) : nullptr;
  const auto line = keys ? as_natural(row.key.at(keys->second)) : std::nullopt;
  if (file == nullptr || !line) return location;
  if (*file == kMachineCode) {
    location.pc = line;
    return location;
  }
  if (*file != kNoFile) location.file = *file;
  (*file != kNoFile ? location.line : location.ptx_line) = *line;
  return location;
}

Location location_of(const ProbeResults& results, const Finding& finding) {
  return location_of(*results.probe, results.rows.at(finding.row));
}

Column column_of(const probes::NamedExpr& named) {
  const probes::Expr& expr = named.expr;
  Column column{named.name, named.name, reads_best_in_hex(expr) ? Unit::Hex : Unit::Plain};
  if (expr.kind == ExprKind::Field && info(expr.field).type == probes::FieldType::Text) {
    column.unit = expr.field == Field::Kernel ? Unit::Kernel : Unit::Text;
  }
  if (is_field(expr, Field::Time)) column.unit = Unit::Timestamp;
  if (shows_field(expr, Field::File) || shows_field(expr, Field::InnerFile) ||
      shows_field(expr, Field::UserFile) || is_field(expr, Field::Caller)) {
    column.unit = Unit::Path;
  }
  return column;
}

Table row_table(const ProbeResults& results, size_t most) {
  const probes::Probe& probe = *results.probe;
  if (std::ranges::all_of(probe.aggregates, is_histogram)) return {};
  const std::vector<const Row*> rows = heaviest(results, most);
  Table table = key_table(probe, rows);
  table.omitted_rows = results.rows.size() - rows.size();
  for (size_t i = 0; i < probe.aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    if (is_histogram(aggregate)) continue;
    TableBuilder(table, rows)
        .add({aggregate.name, aggregate.name, unit_of(aggregate)},
             [&](const Row* row) { return row->values.at(i); });
  }
  const auto callers = [&](const Row* row) { return callers_of(probe, *row); };
  if (!find_key(probe, Field::Caller) && !std::ranges::all_of(rows, is_null, callers))
    TableBuilder(table, rows).add({"", "from", Unit::Text}, callers);
  return table;
}

Table spread_table(const ProbeResults& results, size_t most, size_t most_shares) {
  if (results.shares.size() < 2) return {};
  const probes::Probe& probe = *results.probe;
  const std::vector<const Row*> shown = heaviest(results, most);
  std::vector<const Row*> rows;
  std::vector<Spread> spreads;
  for (const Row* row : shown) {
    for (Spread& spread : spreads_of(results, *row)) {
      // The mean of addresses or of timestamps says nothing.
      const Unit unit = unit_of(probe.aggregates[spread.aggregate]);
      if (unit == Unit::Hex || unit == Unit::Timestamp) continue;
      rows.push_back(row);
      spreads.push_back(std::move(spread));
    }
  }
  Table table = key_table(probe, rows);
  table.omitted_rows = results.rows.size() - shown.size();
  TableBuilder columns(table, spreads);
  columns.add({"", "aggregate", Unit::Text},
              [&](const Spread& spread) { return probe.aggregates[spread.aggregate].name; });
  const std::vector<std::string> names = share_names(results.shares);
  for (size_t i = 0; i < std::min(names.size(), most_shares); ++i) {
    columns.add({"", names[i], Unit::Real}, [&](const Spread& spread) { return spread.values[i]; });
  }
  columns.add({"", "mean", Unit::Real}, &Spread::mean);
  columns.add({"", "stddev", Unit::Real}, &Spread::stddev);
  columns.add({"", "cv", Unit::Fraction}, &Spread::cv);
  if (names.size() > most_shares) {
    table.notes = {more_in_json(names.size() - most_shares, "column")};
  }
  return table;
}

Table event_table(const ProbeResults& results) {
  using Event = const KeptEvent&;
  const std::vector<KeptEvent>& events = results.first_events;
  if (events.empty()) return {};
  const auto locate = [](Event event) { return Location::of(event.kernel, event.site); };
  Table table{.omitted_rows = results.delivered - std::min(results.delivered, events.size())};
  TableBuilder columns(table, events);
  columns.locate(locate);
  columns.add({"", "kernel", Unit::Kernel}, &KeptEvent::kernel);
  columns.add({"", "at", Unit::Path, false, true}, [&](Event e) { return locate(e).text(); });
  if (events.front().warp.pid != events.back().warp.pid) {
    columns.add({"", "pid", Unit::Plain}, [](Event e) { return e.warp.pid; });
  }
  columns.add({"", "launch", Unit::Plain}, [](Event e) { return e.warp.launch; });
  columns.add({"", "block", Unit::Plain}, [](Event e) { return e.warp.block_text(); });
  columns.add({"", "warp"}, [](Event e) { return e.warp.warp; });
  columns.add({"", "lane"}, &KeptEvent::lane);
  for (size_t i = 0; i < results.probe->captures.size(); ++i) {
    const probes::NamedExpr& capture = results.probe->captures[i];
    Column column = column_of(capture);
    const bool hex = column.unit == Unit::Hex;
    if (events.front().fields.at(i).is_list) column.unit = Unit::Text;
    columns.add(column, [&](Event e) {
      return e.fields.at(i).is_list ? value_text(e.fields[i], hex) : e.fields[i].elements.at(0);
    });
    if (!is_field(capture.expr, Field::Addr)) continue;
    columns.add({"", "allocation", Unit::Text, true}, [&](Event e) -> Value {
      const std::optional<Allocation>& held = e.allocations[i];
      if (!held) return {};
      return fmt::format("#{}+{} of {} B", held->number,
                         held->offset_of(std::get<uint64_t>(e.fields[i].elements[0])), held->bytes);
    });
  }
  return table.for_people(SIZE_MAX);
}

std::vector<Histogram> histograms_of(const ProbeResults& results, const Row& row) {
  std::vector<Histogram> histograms;
  for (size_t i = 0; i < results.probe->aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = results.probe->aggregates[i];
    if (!is_histogram(aggregate)) continue;
    histograms.push_back({aggregate.name, key_table(*results.probe, {&row})});
    const collector::Buckets& counts = row.histograms.at(i);
    for (const auto& [bucket, count] : counts) {
      const bool follows_gap = bucket != counts.begin()->first && !counts.contains(bucket - 1);
      histograms.back().buckets.push_back(
          {range_text(bucket_bounds(aggregate, bucket)), count, follows_gap});
    }
  }
  return histograms;
}

std::vector<Histogram> histograms_of(const ProbeResults& results, size_t most) {
  std::vector<Histogram> histograms;
  if (histogram_count(results) == 0) return histograms;
  for (const Row* row : heaviest(results, most)) {
    std::ranges::move(histograms_of(results, *row), std::back_inserter(histograms));
  }
  return histograms;
}

size_t histogram_count(const ProbeResults& results) {
  return results.rows.size() * std::ranges::count_if(results.probe->aggregates, is_histogram);
}

LineCounts counts_by_line(const ProbeResults& results) {
  const probes::Probe& probe = *results.probe;
  if (probe.aggregates.empty()) return {};
  const auto adds_up = [](const probes::Aggregate& aggregate) {
    return aggregate.kind == AggregateKind::Count || aggregate.kind == AggregateKind::Sum;
  };
  const auto summed = std::ranges::find_if(probe.aggregates, adds_up);
  const size_t index = summed == probe.aggregates.end() ? 0 : summed - probe.aggregates.begin();
  const probes::Aggregate& aggregate = probe.aggregates[index];
  const abi::Reduction reduction = adds_up(aggregate) || is_histogram(aggregate)
                                       ? abi::Reduction::Sum
                                   : aggregate.kind == AggregateKind::Min ? abi::Reduction::Min
                                                                          : abi::Reduction::Max;
  std::map<Location, collector::Accumulator> lines;
  for (const Row& row : results.rows) {
    const Location line = location_of(probe, row).whole_line();
    if (!line.is_known()) continue;
    lines.try_emplace(line, reduction).first->second.add(weight_of(probe, row, index), 1);
  }
  LineCounts counts{.probe = probe.name, .unit = aggregate.name};
  if (aggregate.kind == AggregateKind::Avg || aggregate.keeps_values())
    counts.unit = "highest " + aggregate.name;
  if (is_histogram(aggregate)) counts.unit = "values in " + aggregate.name;
  for (const auto& [line, total] : lines) counts.values[line] = total.result();
  return counts;
}

}  // namespace ptxprobe
