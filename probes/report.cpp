// Runs a report: computes its steps for every row, then filters, ranks and words the rows.
#include "probes/report.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>

#include "probes/host_value.h"
#include "probes/message.h"
#include "probes/report_plan.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

using Columns = std::vector<ScalarValue>;

// Nulls are left out. With nothing else the result is null.
ScalarValue over_table(Function function, const Expr& expr, const std::vector<Columns>& table) {
  if (function == Function::Rows) return static_cast<int64_t>(table.size());
  const Op op = function == Function::Total   ? Op::Add
                : function == Function::Least ? Op::Min
                                              : Op::Max;
  std::optional<Term> result;
  for (const Columns& row : table) {
    std::optional<Term> value = as_term(host_value(expr, row));
    if (!value) continue;
    if (value->type == Scalar::Bool) value = build::convert(*value, Scalar::I64);
    result = result ? build::binary(op, *result, *value) : *value;
  }
  return result ? value_of(*result) : ScalarValue();
}

std::vector<Columns> full_table(const Probe& probe, const std::vector<ReportRow>& rows) {
  std::vector<Columns> table;
  table.reserve(rows.size());
  for (const ReportRow& row : rows) {
    Columns& columns = table.emplace_back(row.key);
    columns.resize(probe.by.size());
    columns.insert(columns.end(), row.values.begin(), row.values.end());
    columns.resize(probe.by.size() + probe.aggregates.size());
  }
  for (const Report::Step& step : probe.report->steps) {
    const ScalarValue shared =
        step.over_table ? over_table(*step.over_table, step.expr, table) : ScalarValue();
    for (Columns& row : table) row.push_back(step.over_table ? shared : host_value(step.expr, row));
  }
  return table;
}

// What a row is ranked by. A long double holds every 64-bit integer and every double exactly, and
// nothing, for a null or a NaN, is below them all.
using Rank = std::optional<long double>;

Rank rank_of(const ScalarValue& value) {
  return std::visit(
      []<typename Value>(const Value& number) -> Rank {
        if constexpr (std::is_arithmetic_v<Value>) {
          if (!std::isnan(static_cast<long double>(number))) return number;
        }
        return std::nullopt;
      },
      value);
}

struct Candidate {
  size_t row = 0;
  std::vector<Rank> ranks;
};

bool comes_before(const Candidate& a, const Candidate& b) {
  return a.ranks != b.ranks ? a.ranks > b.ranks : a.row < b.row;
}

FindingRule describe(const Report& report, size_t row, const Columns& columns) {
  FindingRule finding{.row = row};
  for (const Report::Piece& piece : report.message) {
    finding.message += piece.text;
    if (piece.value)
      finding.message += format_value(host_value(*piece.value, columns), piece.format);
  }
  size_t column = columns.size() - report.steps.size();
  for (const Report::Step& step : report.steps) {
    if (!step.over_table) finding.lets.emplace_back(step.let, columns[column]);
    ++column;
  }
  return finding;
}

}  // namespace

Findings make_findings(const Probe& probe, const std::vector<ReportRow>& rows) {
  if (!probe.report) return {};
  const Report& report = *probe.report;
  const std::vector<Columns> table = full_table(probe, rows);

  std::vector<Candidate> candidates;
  for (size_t row = 0; row < table.size(); ++row) {
    if (host_value(report.having, table[row]) != ScalarValue(true)) continue;
    Candidate& candidate = candidates.emplace_back(Candidate{.row = row});
    for (const Expr& expr : report.order_by) {
      candidate.ranks.push_back(rank_of(host_value(expr, table[row])));
    }
  }
  std::ranges::sort(candidates, comes_before);

  const size_t shown = std::min(candidates.size(), report.top);
  Findings findings{.omitted = candidates.size() - shown};
  for (size_t i = 0; i < shown; ++i) {
    findings.top.push_back(describe(report, candidates[i].row, table[candidates[i].row]));
  }
  return findings;
}

}  // namespace ptxprobe::probes
