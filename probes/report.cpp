// Runs a report: computes its steps for every row, then filters and ranks the rows and formats
// their messages. Formats are Python's, with `name` and `path` added for file names.
#include "probes/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <locale>
#include <optional>
#include <tuple>
#include <type_traits>

#include "probes/glob.h"
#include "probes/specialise.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMostDigits = 3;  // Of a width or a precision.

bool ends_in(std::string_view format, std::string_view letters) {
  return !format.empty() && letters.find(format.back()) != std::string::npos;
}

class ThousandsSeparator : public std::numpunct<char> {
  std::string do_grouping() const override { return "\3"; }
};

// fmt lacks Python's ',' option, but its 'L' does the same in a locale that groups digits.
template <typename Value>
std::string in_format(std::string format, const Value& value) {
  static const std::locale kGrouping(std::locale::classic(), new ThousandsSeparator);
  const bool has_fill = format.find_first_of("<>^") == 1;
  const size_t comma = format.find(',', has_fill ? 1 : 0);
  if (comma != std::string::npos && !ends_in(format, "boxX")) {
    format.erase(comma, 1);
    format.insert(format.size() - (ends_in(format, "deEfFgG") ? 1 : 0), "L");
  }
  return fmt::format(kGrouping, fmt::runtime("{:" + format + "}"), value);
}

std::string format_text(const std::string& text, const std::string& format) {
  if (format == "name") return base_name(text);
  return format == "path" ? text : in_format(format, text);
}

std::string format_float(double value, const std::string& format) {
  if (format.ends_with('%')) {
    const bool has_precision = format.find('.') != std::string::npos;
    return in_format(format.substr(0, format.size() - 1) + (has_precision ? "f" : ".0f"),
                     value * 100) +
           '%';
  }
  if (ends_in(format, "eEfFgG") || format.find('.') != std::string::npos)
    return in_format(format, value);
  // Six significant digits, but large numbers are written out rather than with an exponent.
  const bool is_large = std::fabs(value) >= 1e5 && std::fabs(value) < 1e15;
  return in_format(format + (is_large ? ".0f" : "g"), value);
}

// The format decides between integer and float, since a column's type can differ between rows.
std::string format_number(Term number, const std::string& format) {
  if (format.empty() && number.type == Scalar::Bool) return number.bits != 0 ? "true" : "false";
  const bool wants_integer = ends_in(format, "bdoxX");
  const bool wants_float = ends_in(format, "eEfFgG%") || format.find('.') != std::string::npos;
  if (!wants_integer && (wants_float || number.type == Scalar::F64)) {
    return format_float(std::get<double>(value_of(build::convert(number, Scalar::F64))), format);
  }
  if (number.type == Scalar::U64) return in_format(format, number.bits);
  number = build::convert(number, Scalar::I64);
  return in_format(format, static_cast<int64_t>(number.bits));
}

bool has_huge_number(std::string_view format) {
  size_t digits = 0;
  for (const char c : format) {
    digits = c >= '0' && c <= '9' ? digits + 1 : 0;
    if (digits > kMostDigits) return true;
  }
  return false;
}

using Columns = std::vector<ScalarValue>;

// Computes total(), least(), greatest() or rows(). Nulls are skipped; only nulls give null.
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

// A row's sort key. A long double holds every 64-bit integer and every double exactly. A null or a
// NaN gives nullopt, which ranks lowest.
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

std::vector<Rank> ranks_of(const Report& report, const Columns& row) {
  std::vector<Rank> ranks;
  ranks.reserve(report.order_by.size());
  for (const Expr& by : report.order_by) ranks.push_back(rank_of(host_value(by, row)));
  return ranks;
}

bool is_reported(const Report& report, const Columns& row) {
  return host_value(report.having, row) == ScalarValue(true);
}

ReportedRow describe(const Report& report, size_t row, const Columns& columns) {
  ReportedRow finding{.row = row};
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

std::string format_value(const ScalarValue& value, const std::string& format) {
  if (const auto* text = std::get_if<std::string>(&value)) return format_text(*text, format);
  const std::optional<Term> number = as_term(value);
  return number ? format_number(*number, format) : "?";
}

bool is_valid_format(const std::string& format, ExprType type) {
  if (has_huge_number(format)) return false;
  try {
    if (type == ExprType::Text) {
      format_value(std::string(), format);
    } else {
      for (const ScalarValue& value :
           {ScalarValue(0.0), ScalarValue(int64_t{0}), ScalarValue(uint64_t{0})}) {
        format_value(value, format);
      }
    }
  } catch (const fmt::format_error&) {
    return false;
  }
  return true;
}

size_t best_row(const Probe& probe, const std::vector<ReportRow>& rows) {
  const std::vector<Columns> table = full_table(probe, rows);
  std::vector<std::pair<bool, std::vector<Rank>>> ranks;
  ranks.reserve(table.size());
  for (const Columns& row : table)
    ranks.emplace_back(is_reported(*probe.report, row), ranks_of(*probe.report, row));
  return std::ranges::max_element(ranks) - ranks.begin();
}

Findings make_findings(const Probe& probe, const std::vector<ReportRow>& rows) {
  if (!probe.report) return {};
  const Report& report = *probe.report;
  const std::vector<Columns> table = full_table(probe, rows);

  std::vector<size_t> candidates;
  std::vector<std::vector<Rank>> ranks(table.size());
  for (size_t row = 0; row < table.size(); ++row) {
    if (!is_reported(report, table[row])) continue;
    candidates.push_back(row);
    ranks[row] = ranks_of(report, table[row]);
  }
  // Highest first, with ties in row order.
  std::ranges::sort(candidates, [&](size_t a, size_t b) {
    return std::tie(ranks[b], a) < std::tie(ranks[a], b);
  });

  const size_t shown = std::min(candidates.size(), report.top);
  Findings findings{.omitted = candidates.size() - shown};
  for (size_t i = 0; i < shown; ++i) {
    findings.top.push_back(describe(report, candidates[i], table[candidates[i]]));
  }
  return findings;
}

}  // namespace ptxprobe::probes
