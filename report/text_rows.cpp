#include "report/text_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/aggregates.h"
#include "report/spread.h"
#include "report/text_histogram.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

using collector::Row;
using probes::AggregateKind;
using probes::Field;
using Align = TextTable::Align;

constexpr size_t kMostTextShares = 8;

/// The first aggregate; for a histogram, how many values it holds.
abi::Value weight_of(const probes::Probe& probe, const Row& row) {
  if (!is_histogram(probe.aggregates.front())) return row.values.front();
  uint64_t count = 0;
  for (const auto& bucket : row.histograms.front()) count += bucket.second;
  return count;
}

std::vector<Row> heaviest(const probes::Probe& probe, const std::vector<Row>& rows, size_t most) {
  using Weighed = std::pair<abi::Value, const Row*>;
  std::vector<Weighed> weighed;
  weighed.reserve(rows.size());
  for (const Row& row : rows) weighed.emplace_back(weight_of(probe, row), &row);
  std::ranges::sort(weighed, [](const Weighed& a, const Weighed& b) {
    using collector::value_less;
    if (value_less(b.first, a.first)) return true;
    if (value_less(a.first, b.first)) return false;
    return std::ranges::lexicographical_compare(a.second->key, b.second->key, value_less);
  });
  std::vector<Row> kept(std::min(most, rows.size()));
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = *weighed[i].second;
  return kept;
}

std::vector<std::string> key_cells(const probes::Probe& probe, const std::vector<Row>& rows,
                                   size_t index) {
  const probes::Expr& expr = probe.by[index].expr;
  auto cells = cells_of(
      rows, [&](const Row& row) { return text_value(row.key.at(index), reads_best_in_hex(expr)); });
  if (is_file_field(expr)) shorten_paths(cells);
  return cells;
}

void add_key_columns(TextTable& table, const probes::Probe& probe, const std::vector<Row>& rows) {
  for (size_t i = 0; i < probe.by.size(); ++i) {
    const bool has_text =
        std::ranges::any_of(rows, [&](const Row& row) { return is_text(row.key.at(i)); });
    table.add(probe.by[i].name, key_cells(probe, rows, i), has_text ? Align::Left : Align::Right);
  }
}

std::string rounded(std::optional<double> real) {
  if (!real || !std::isfinite(*real)) return text_value(real ? *real : abi::Value(), false);
  const bool is_plain = std::abs(*real) >= 1 && std::abs(*real) < 1e15;
  return is_plain ? fmt::format("{:.2f}", *real) : fmt::format("{:.3g}", *real);
}

std::string aggregate_text(const probes::Aggregate& aggregate, const abi::Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (aggregate.kind == AggregateKind::Avg && real != nullptr) return rounded(*real);
  return text_value(value,
                    aggregate.kind != AggregateKind::Sum && reads_best_in_hex(aggregate.expr));
}

const abi::Value* find_key(const probes::Probe& probe, const Row& row, Field field) {
  for (size_t i = 0; i < probe.by.size(); ++i) {
    if (shows_field(probe.by[i].expr, field)) return &row.key.at(i);
  }
  return nullptr;
}

/// Empty unless the key names a line that can be read.
std::string source_of(const probes::Probe& probe, const Row& row, SourceLines& sources) {
  for (const auto& [file, line] :
       {std::pair{Field::File, Field::Line}, std::pair{Field::InnerFile, Field::InnerLine}}) {
    const auto* path = std::get_if<std::string>(find_key(probe, row, file));
    if (path == nullptr) continue;
    const abi::Value* number = find_key(probe, row, line);
    if (const auto* n = std::get_if<int64_t>(number)) return sources.text(*path, *n);
    if (const auto* n = std::get_if<uint64_t>(number)) return sources.text(*path, *n);
  }
  return {};
}

std::string scalar_table(const probes::Probe& probe, const std::vector<Row>& rows,
                         SourceLines& sources) {
  TextTable table;
  add_key_columns(table, probe, rows);
  for (size_t i = 0; i < probe.aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    if (is_histogram(aggregate)) continue;
    const auto text = [&](const Row& row) { return aggregate_text(aggregate, row.values.at(i)); };
    table.add(aggregate.name, cells_of(rows, text), Align::Right);
  }
  auto lines = cells_of(rows, [&](const Row& row) { return source_of(probe, row, sources); });
  if (!std::ranges::all_of(lines, &std::string::empty)) {
    table.add("source", std::move(lines), Align::Left);
  }
  return table.render();
}

/// `label` follows the name of each.
std::string histograms_of(const probes::Probe& probe, const Row& row, const std::string& label,
                          const std::string& indent) {
  std::string out;
  for (size_t i = 0; i < probe.aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    if (!is_histogram(aggregate)) continue;
    const std::string bars = histogram_bars(aggregate, row.histograms.at(i), indent + "  ");
    out += fmt::format("{}{}:{}\n{}", indent, harmless(aggregate.name + label),
                       bars.empty() ? " no values" : "", bars);
  }
  return out;
}

std::string labelled_histograms(const probes::Probe& probe, const std::vector<Row>& rows) {
  std::vector<std::string> labels(rows.size());
  for (size_t key = 0; key < probe.by.size(); ++key) {
    const std::vector<std::string> cells = key_cells(probe, rows, key);
    for (size_t i = 0; i < rows.size(); ++i) {
      labels[i] += fmt::format("{} {}={}", key == 0 ? " for" : "", probe.by[key].name, cells[i]);
    }
  }
  std::string out;
  for (size_t i = 0; i < rows.size(); ++i) out += histograms_of(probe, rows[i], labels[i], "  ");
  return out;
}

}  // namespace

std::string aggregate_table(const probes::Probe& probe, const std::vector<Row>& rows,
                            SourceLines& sources) {
  std::string out;
  if (!std::ranges::all_of(probe.aggregates, is_histogram)) {
    const std::vector<Row> shown =
        heaviest(probe, rows, probe.report ? kFewTextRows : kMaxTextRows);
    out += scalar_table(probe, shown, sources) + more_in_json(rows.size() - shown.size(), "row");
  }
  if (probe.report) return out;
  if (const size_t in_each = std::ranges::count_if(probe.aggregates, is_histogram)) {
    const std::vector<Row> shown = heaviest(probe, rows, kFewTextRows);
    out += labelled_histograms(probe, shown) +
           more_in_json((rows.size() - shown.size()) * in_each, "histogram");
  }
  return out;
}

std::string spread_table(const probes::Probe& probe, const ProbeResult& result) {
  if (result.shares.size() < 2 || result.rows.empty()) return {};
  const std::vector<Row> shown = heaviest(probe, result.rows, kFewTextRows);
  std::vector<Row> keys;
  std::vector<Spread> spreads;
  for (const Row& row : shown) {
    for (Spread& spread : spreads_of(probe, result, row)) {
      keys.push_back({row.key});
      spreads.push_back(std::move(spread));
    }
  }
  if (spreads.empty()) return {};

  TextTable table;
  add_key_columns(table, probe, keys);
  const auto add = [&](std::string_view heading, auto cell, Align align = Align::Right) {
    table.add(heading, cells_of(spreads, cell), align);
  };
  add(
      "aggregate", [&](const Spread& s) { return probe.aggregates[s.aggregate].name; },
      Align::Left);
  const std::vector<std::string> names = share_names(result.shares);
  const size_t columns = std::min(names.size(), kMostTextShares);
  for (size_t i = 0; i < columns; ++i) {
    add(names[i], [&](const Spread& s) {
      return aggregate_text(probe.aggregates[s.aggregate], s.values[i]);
    });
  }
  add("mean", [](const Spread& s) { return rounded(s.mean); });
  add("stddev", [](const Spread& s) { return rounded(s.stddev); });
  add("cv", [](const Spread& s) { return s.cv ? fmt::format("{:.1f}%", *s.cv * 100) : "-"; });
  return '\n' + table.render() + more_in_json(result.rows.size() - shown.size(), "row") +
         more_in_json(names.size() - columns, "column");
}

std::string findings_list(const probes::Probe& probe, const ProbeResult& result,
                          SourceLines& sources) {
  const std::vector<probes::FindingRule>& top = result.findings.top;
  const size_t shown = std::min(top.size(), kMaxTextRows);
  const size_t rank_width = std::to_string(shown).size();
  const std::string indent(rank_width + 4, ' ');
  std::string out;
  for (size_t i = 0; i < shown; ++i) {
    const Row& row = result.rows.at(top[i].row);
    out += fmt::format("  {:>{}}. {}\n", i + 1, rank_width, harmless(top[i].message));
    const std::string source = source_of(probe, row, sources);
    if (!source.empty()) out += fmt::format("{}| {}\n", indent, harmless(source));
    if (i == 0) out += histograms_of(probe, row, "", indent);
  }
  out += more_in_json(top.size() - shown, "finding");
  if (result.findings.omitted != 0) {
    out += fmt::format("  ... and {} beyond the report's `top`\n",
                       counted(result.findings.omitted, "more finding"));
  }
  return out;
}

}  // namespace ptxprobe::cli
