// A probe's `report`, which turns the rows of its table into findings on the host.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "probes/spec.h"

namespace ptxprobe::probes {

/// A parsed `report`. Its expressions see a row as columns: the keys, then the aggregates, then one
/// for each step.
struct Report {
  /// A let, or a call of a function over the whole table. It sees only the columns before its own.
  struct Step {
    std::string let;  ///< Its name. Empty for a call.
    std::optional<Function> over_table;
    Expr expr;
  };
  /// Text, and then perhaps a value.
  struct Piece {
    std::string text;
    std::optional<Expr> value;
    std::string format;
  };

  std::vector<Step> steps;
  Expr having;  ///< A Bool.
  std::vector<Expr> order_by;
  size_t top = std::numeric_limits<size_t>::max();
  std::vector<Piece> message;
};

struct ReportRow {
  std::vector<ScalarValue> key;     ///< As in Probe::by.
  std::vector<ScalarValue> values;  ///< As in Probe::aggregates; null for a histogram.
};

struct ReportedRow {
  size_t row = 0;
  std::string message;
  std::vector<std::pair<std::string, ScalarValue>> lets;
};

struct Findings {
  std::vector<ReportedRow> top;  ///< In the report's order.
  size_t omitted = 0;            ///< Rows that met `having` but not `top`.
};

/// None if the probe has no report. It cannot fail.
Findings make_findings(const Probe& probe, const std::vector<ReportRow>& rows);

/// The row that the probe's report would put first, even if it would report none. There must be
/// one.
size_t best_row(const Probe& probe, const std::vector<ReportRow>& rows);

/// Whether a message can show values of `type` in `format`, the part of `{value:format}` after ':'.
bool is_valid_format(const std::string& format, ExprType type);
/// `value` in a valid format. A null is "?".
std::string format_value(const ScalarValue& value, const std::string& format);

}  // namespace ptxprobe::probes
