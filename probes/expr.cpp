// Questions about expressions, and their text form.
#include "probes/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "probes/names.h"

namespace ptxprobe::probes {
namespace {

// clang-format off
constexpr std::string_view kSpellings[] = {
    "", "", "", "", "", "", "", "", "",
    "-", "!", "~", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>",
    "==", "!=", "<", "<=", ">", ">=", "~", "in", "in", "&&", "||", "?"};
// clang-format on
static_assert(std::size(kSpellings) == static_cast<size_t>(ExprKind::Select) + 1);

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

}  // namespace

bool is_test(const Expr& expr) {
  if (expr.kind == ExprKind::Call) {
    return expr.function == Function::IsNan || expr.function == Function::IsInf;
  }
  return expr.kind >= ExprKind::Equal && expr.kind <= ExprKind::InSet;
}

bool is_field(const Expr& expr, Field field) {
  return expr.kind == ExprKind::Field && expr.field == field;
}

bool calls(const Expr& expr, Function function) {
  return expr.kind == ExprKind::Call && expr.function == function;
}

std::string_view spelling(ExprKind kind) { return kSpellings[static_cast<size_t>(kind)]; }

std::string to_string(const Expr& expr) {
  std::vector<std::string> parts;
  parts.reserve(expr.operands.size());
  for (const Expr& operand : expr.operands) parts.push_back(to_string(operand));
  switch (expr.kind) {
    case ExprKind::Number: return to_string(Term{.type = expr.scalar, .bits = expr.bits});
    case ExprKind::Text: return string_literal(expr.text);
    case ExprKind::Field:
      if (expr.field == Field::Src) return fmt::format("src({})", expr.index);
      if (expr.field == Field::Reg) return fmt::format("reg({})", string_literal(expr.text));
      return std::string(info(expr.field).name);
    case ExprKind::Variable:
    case ExprKind::Column: return fmt::format("{}#{}", expr.text, expr.index);
    case ExprKind::UserCall:
      return fmt::format("{}#{}({})", expr.text, expr.index, fmt::join(parts, ", "));
    case ExprKind::Convert: return fmt::format("convert.{}({})", type_name(expr.scalar), parts[0]);
    case ExprKind::Param:
      if (!expr.param.element) return fmt::format("param({})", expr.param.index);
      return fmt::format("param({}, {}, \"{}\")", expr.param.index, expr.param.offset.value_or(0),
                         to_string(*expr.param.element));
    case ExprKind::Call:
      return fmt::format("{}({})", info(expr.function).name, fmt::join(parts, ", "));
    case ExprKind::Negate:
    case ExprKind::Not:
    case ExprKind::BitNot: return fmt::format("({}{})", spelling(expr.kind), parts[0]);
    case ExprKind::InRange: return fmt::format("({} in {}..{})", parts[0], parts[1], parts[2]);
    case ExprKind::InSet:
      return fmt::format("({} in ({}))", parts[0], fmt::join(parts.begin() + 1, parts.end(), ", "));
    case ExprKind::Select: return fmt::format("({} ? {} : {})", parts[0], parts[1], parts[2]);
    default: break;
  }
  const std::string separator = fmt::format(" {} ", spelling(expr.kind));
  return fmt::format("({})", fmt::join(parts, separator));
}

bool shows_field(const Expr& expr, Field field) {
  if (expr.kind != ExprKind::Select) return is_field(expr, field);
  return shows_field(expr.operands.at(1), field) || shows_field(expr.operands.at(2), field);
}

bool names_field(const Expr& expr, Field field) {
  if (is_field(expr, Field::Location) && (field == Field::File || field == Field::Line))
    return true;
  return is_field(expr, field) || std::ranges::any_of(expr.operands, [&](const Expr& operand) {
           return names_field(operand, field);
         });
}

bool names_lines(const Expr& expr) {
  return names_field(expr, Field::File) || names_field(expr, Field::Line) ||
         names_field(expr, Field::InnerFile) || names_field(expr, Field::InnerLine);
}

}  // namespace ptxprobe::probes
