// Puts a row's values into an expression, which specialising then folds to a constant.
#include "probes/host_value.h"

#include <bit>
#include <limits>

#include "probes/specialise.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

class NoSite : public SiteFacts {
 public:
  Fact field(Field /*field*/) const override { return Fact::absent(); }
  std::optional<Element> param(const ParamRef& /*ref*/) const override { return std::nullopt; }
};

Expr literal(const ScalarValue& value, const Expr& column) {
  if (column.type == ExprType::Text) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      return {.kind = ExprKind::Text, .text = *text, .field = column.field};
    }
  } else if (const std::optional<Term> number = as_term(value)) {
    // Signed where it fits, so that the difference of two counts can be negative.
    const bool fits =
        number->type == Scalar::U64 && number->bits <= std::numeric_limits<int64_t>::max();
    return {.scalar = fits ? Scalar::I64 : number->type, .bits = number->bits};
  }
  return {.kind = ExprKind::Field};  // Null, as every field is where there is no site.
}

void substitute(Expr& expr, std::span<const ScalarValue> row) {
  if (expr.kind == ExprKind::Column) expr = literal(row[expr.index], expr);
  for (Expr& operand : expr.operands) substitute(operand, row);
}

}  // namespace

ScalarValue host_value(const Expr& expr, std::span<const ScalarValue> row) {
  Expr closed = expr;
  substitute(closed, row);
  const SiteValue value = specialise(closed, NoSite());
  if (value.kind == SiteValue::Kind::Text) return value.text;
  return value.kind == SiteValue::Kind::Number ? value_of(value.terms[0]) : ScalarValue();
}

std::optional<Term> as_term(const ScalarValue& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return build::boolean(*truth);
  if (const auto* whole = std::get_if<int64_t>(&value)) return build::constant(Scalar::I64, *whole);
  if (const auto* bits = std::get_if<uint64_t>(&value)) return build::constant(Scalar::U64, *bits);
  if (const auto* real = std::get_if<double>(&value)) {
    return build::constant(Scalar::F64, std::bit_cast<uint64_t>(*real));
  }
  return std::nullopt;
}

ScalarValue value_of(const Term& constant) {
  switch (constant.type) {
    case Scalar::Bool: return constant.bits != 0;
    case Scalar::I64: return static_cast<int64_t>(constant.bits);
    case Scalar::U64: return constant.bits;
    case Scalar::F64: break;
  }
  return std::bit_cast<double>(constant.bits);
}

}  // namespace ptxprobe::probes
