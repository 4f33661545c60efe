// An expression as the spec has it: parsed and type-checked, but not yet tied to a site.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/catalogue.h"
#include "probes/term.h"

namespace ptxprobe::probes {

// clang-format off
enum class ExprKind {
  Number,  ///< `bits` of type `scalar`.
  Text,    ///< `text`. In a report, `field` says whether it is a path.
  Field,   ///< `field`. src() has an `index`, and reg() a `text`.
  Param,   ///< `param`.
  Variable,  ///< Spec::variables[index], which is called `text` and has type `scalar`.
  Column,    ///< In a report: value `index` of the row, which is called `text` and has `type`.
             ///< Its `field` is the path that it shows, if any.
  Call,      ///< `function` of the operands.
  UserCall,  ///< Spec::functions[index], which is called `text` and gives a `scalar`.
  Convert,   ///< Its operand as a `scalar`: an argument of a UserCall, or a value to `set`.
  Negate, Not, BitNot,
  Add, Subtract, Multiply, Divide, Remainder, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  Glob,     ///< The text, then the pattern.
  InRange,  ///< The value, then both ends.
  InSet,    ///< The value, then the members.
  And, Or,  ///< One or more operands.
  Select,   ///< `a ? b : c`.
};
// clang-format on

/// The type of an expression, as far as it is known without a site.
enum class ExprType {
  Bool,
  Integer,
  Float,
  Numeric,  ///< Integer or float, as the site's operand decides.
  Text,
};

/// `param(index)`, or `param(index, offset, "element")`: the last two come together.
struct ParamRef {
  uint32_t index = 0;
  std::optional<uint32_t> offset;
  std::optional<Element> element;
};

/// A default Expr is the constant `true`. A spec's `params` are already replaced by their values.
struct Expr {
  ExprKind kind = ExprKind::Number;
  Scalar scalar = Scalar::Bool;
  uint64_t bits = 1;
  std::string text;
  Field field{};
  uint32_t index = 0;
  ExprType type{};
  ParamRef param;
  Function function{};
  std::vector<Expr> operands;
  size_t position = 0;  ///< Of its operator or first token, in the text that it was parsed from.
};

/// Whether `expr` is a comparison, `~`, `in`, isnan() or isinf(): false on a null, and true on a
/// list if it is true for any element.
bool is_test(const Expr& expr);

/// Whether `expr` is the field, or a call of the function.
inline bool is_field(const Expr& expr, Field field) {
  return expr.kind == ExprKind::Field && expr.field == field;
}
inline bool calls(const Expr& expr, Function function) {
  return expr.kind == ExprKind::Call && expr.function == function;
}

/// Whether `expr` is the field, or a `?:` that may give it.
bool shows_field(const Expr& expr, Field field);
/// Whether the field is anywhere in `expr`. `location` counts as `user_file` and `user_line` too.
bool names_field(const Expr& expr, Field field);
/// Whether `expr` uses `caller`, `op` or `module`.
bool names_stack_field(const Expr& expr);
/// Whether `expr` uses `user_file`, `user_line` or `location`.
bool names_user_line(const Expr& expr);
/// Whether `expr` uses a source file or line field.
bool names_lines(const Expr& expr);

/// How an operator is written: "+". Empty for leaves and calls.
std::string_view spelling(ExprKind kind);

}  // namespace ptxprobe::probes
