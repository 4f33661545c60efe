// Prints an Expr, so that tests can compare trees.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "probes/expr.h"

namespace ptxprobe::probes {

inline std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

/// The expression with every operation in parentheses. Equal texts mean equal expressions.
inline std::string to_string(const Expr& expr) {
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

}  // namespace ptxprobe::probes
