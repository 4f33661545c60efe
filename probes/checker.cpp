// The typing rules, and the other questions that can be asked of an expression before any site.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "probes/diagnostic.h"
#include "probes/glob.h"
#include "probes/parser.h"

namespace ptxprobe::probes {
namespace {

// clang-format off
constexpr std::string_view kSpellings[] = {
    "", "", "", "", "", "", "", "", "",
    "-", "!", "~", "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>",
    "==", "!=", "<", "<=", ">", ">=", "~", "in", "in", "&&", "||", "?"};
// clang-format on
static_assert(std::size(kSpellings) == static_cast<size_t>(ExprKind::Select) + 1);

// The list length assumed when estimating the size of generated code.
constexpr size_t kLongList = 16;

struct Typed {
  ExprType type = ExprType::Bool;
  bool may_be_list = false;
  size_t terms = 1;    // Estimated terms for each element.
  size_t choices = 1;  // How many strings a text may be at run time.

  size_t total_terms() const { return may_be_list ? terms * kLongList : terms; }
};

bool is_any_field(const Expr& expr) {
  return expr.kind == ExprKind::Field || expr.kind == ExprKind::Param;
}

bool needs_gpu(const Expr& expr) {
  return expr.kind == ExprKind::Variable || expr.kind == ExprKind::UserCall ||
         (expr.kind == ExprKind::Call && info(expr.function).spans_warp());
}

ExprType type_of(Scalar scalar) {
  if (scalar == Scalar::Bool) return ExprType::Bool;
  return scalar == Scalar::F64 ? ExprType::Float : ExprType::Integer;
}

// One operator or call, with the types of its operands.
class Operation {
 public:
  Operation(const Expr& expr, const std::vector<Typed>& operands)
      : expr_(expr), operands_(operands) {}

  ExprType type() const {
    switch (expr_.kind) {
      case ExprKind::Call: return call_type();
      case ExprKind::UserCall:
      case ExprKind::Convert: need_numbers(); return type_of(expr_.scalar);
      case ExprKind::Negate:
      case ExprKind::Add:
      case ExprKind::Subtract:
      case ExprKind::Multiply:
      case ExprKind::Divide: return arithmetic_type(0);
      case ExprKind::BitNot:
      case ExprKind::Remainder:
      case ExprKind::BitAnd:
      case ExprKind::BitOr:
      case ExprKind::BitXor:
      case ExprKind::ShiftLeft:
      case ExprKind::ShiftRight: return integer_type();
      case ExprKind::Equal:
      case ExprKind::NotEqual:
      case ExprKind::InSet: check_equality(); return ExprType::Bool;
      case ExprKind::Glob: check_glob(); return ExprType::Bool;
      case ExprKind::Select: return select_type();
      default: need_numbers(); return ExprType::Bool;
    }
  }

 private:
  std::string_view name() const {
    if (!expr_.text.empty()) return expr_.text;
    return expr_.kind == ExprKind::Call ? info(expr_.function).name : spelling(expr_.kind);
  }
  bool is_text(size_t index) const { return operands_[index].type == ExprType::Text; }

  void need_number(size_t index) const {
    if (!is_text(index)) return;
    throw ExprError(expr_.operands[index].position,
                    fmt::format("'{}' needs a number, but this is text", name()),
                    "test text with ==, !=, ~ \"glob\" or in (...)");
  }
  void need_numbers() const {
    for (size_t i = 0; i < operands_.size(); ++i) need_number(i);
  }

  ExprType arithmetic_type(size_t first) const {
    need_numbers();
    ExprType result = ExprType::Integer;
    for (size_t i = first; i < operands_.size(); ++i) {
      if (operands_[i].type == ExprType::Float) return ExprType::Float;
      if (operands_[i].type == ExprType::Numeric) result = ExprType::Numeric;
    }
    return result;
  }

  ExprType integer_type() const {
    if (arithmetic_type(0) != ExprType::Float) return ExprType::Integer;
    throw ExprError(expr_.position, fmt::format("'{}' needs integers, not a float", name()),
                    "convert with s64(x), or take the bits with as_u32(x)");
  }

  ExprType call_type() const {
    switch (expr_.function) {
      case Function::Has:
        if (is_any_field(expr_.operands[0]) || expr_.operands[0].kind == ExprKind::Column) {
          return ExprType::Bool;
        }
        throw ExprError(expr_.operands[0].position, "has() takes a field", "as in has(line)");
      case Function::Any:
      case Function::All: need_numbers(); return ExprType::Bool;
      case Function::IsNan:
      case Function::IsInf:
        if (arithmetic_type(0) != ExprType::Integer) return ExprType::Bool;
        throw ExprError(expr_.position, fmt::format("{}() of an integer is never true", name()),
                        "to read its bits as a float, use as_f32(x)");
      case Function::WarpMin:
      case Function::WarpMax:
      case Function::WarpSum:
      case Function::Total:
      case Function::Least:
      case Function::Greatest:
      case Function::Abs:
      case Function::Min:
      case Function::Max: return arithmetic_type(0);
      case Function::Popcount: return integer_type();
      case Function::AsF16:
      case Function::AsBf16: integer_type(); return ExprType::Float;
      case Function::Sqrt:
      case Function::Log2:
      case Function::ToF32:
      case Function::ToF64:
      case Function::AsF32:
      case Function::AsF64: need_numbers(); return ExprType::Float;
      default: need_numbers(); return ExprType::Integer;
    }
  }

  ExprType select_type() const {
    need_number(0);
    if (is_text(1) != is_text(2)) {
      throw ExprError(expr_.position, "one side of '?:' is text and the other is a number");
    }
    return operands_[1].type == operands_[2].type ? operands_[1].type : arithmetic_type(1);
  }

  void check_equality() const {
    for (size_t i = 1; i < operands_.size(); ++i) {
      if (is_text(0) != is_text(i)) {
        throw ExprError(expr_.position, "text can't be compared with a number",
                        "strings have quotes, and numbers have none");
      }
      check_choice(expr_.operands[0], expr_.operands[i]);
      check_choice(expr_.operands[i], expr_.operands[0]);
    }
  }

  void check_glob() const {
    if (!is_text(0) || !is_text(1)) {
      throw ExprError(expr_.position, "'~' matches text against a glob",
                      "as in opcode ~ \"ld.global.*\"");
    }
    check_choice(expr_.operands[0], expr_.operands[1]);
  }

  // Rejects a string that an enumerated field can never be, as in `space == "gobal"`.
  void check_choice(const Expr& field, const Expr& literal) const {
    if (field.kind != ExprKind::Field && field.kind != ExprKind::Column) return;
    if (literal.kind != ExprKind::Text) return;
    const FieldInfo& row = info(field.field);
    const auto fits = [&](std::string_view choice) {
      return expr_.kind == ExprKind::Glob ? glob_matches(literal.text, std::string(choice))
                                          : choice == literal.text;
    };
    if (row.choices.empty() || std::ranges::any_of(row.choices, fits)) return;
    throw ExprError(literal.position, fmt::format("{} is never \"{}\"", row.name, literal.text),
                    suggest(literal.text, Names(row.choices.begin(), row.choices.end())));
  }

  const Expr& expr_;
  const std::vector<Typed>& operands_;
};

// Terms are trees, so an operand that is used twice is copied. A comparison of signed with
// unsigned uses one side twice, and a test of text has a case for each possible string.
size_t estimate_terms(const Expr& expr, const std::vector<Typed>& operands) {
  size_t terms = 2;
  if (!is_test(expr) || expr.kind == ExprKind::Call) {
    for (const Typed& operand : operands) terms += operand.terms + 1;
    return terms;
  }
  const Typed& subject = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    const size_t cases = std::max<size_t>(subject.choices * operands[i].choices, 2);
    terms += cases * (subject.terms + operands[i].terms);
  }
  return terms;
}

Typed field_type(const Expr& expr, AttachSet points) {
  const FieldInfo& field = info(expr.field);
  if (!field.points.intersects(points)) {
    throw ExprError(expr.position,
                    fmt::format("there is no '{}' at {}", field.name, to_string(points)),
                    "it exists at " + to_string(field.points));
  }
  switch (field.type) {
    case FieldType::Bool: return {ExprType::Bool};
    case FieldType::I64:
    case FieldType::U64: return {ExprType::Integer};
    case FieldType::Text:
      return {.type = ExprType::Text, .choices = std::max<size_t>(field.choices.size(), 1)};
    case FieldType::Operand: break;
  }
  return {.type = ExprType::Numeric, .may_be_list = expr.kind != ExprKind::Param, .terms = 2};
}

// With `each_element`, tests on lists give lists, as they do inside any() and all().
Typed type_of(const Expr& expr, AttachSet points, bool each_element) {
  if (expr.kind == ExprKind::Text) return {ExprType::Text};
  if (expr.kind == ExprKind::Number || expr.kind == ExprKind::Variable)
    return {type_of(expr.scalar)};
  if (expr.kind == ExprKind::Column) return {expr.type};
  if (is_any_field(expr)) return field_type(expr, points);

  const bool quantifies = calls(expr, Function::Any) || calls(expr, Function::All);
  std::vector<Typed> operands;
  operands.reserve(expr.operands.size());
  for (const Expr& operand : expr.operands) {
    if (is_field(operand, Field::Registers) && !calls(expr, Function::Has)) {
      throw misplaced_registers(operand);
    }
    operands.push_back(type_of(operand, points, each_element || quantifies));
  }
  Typed result{.type = Operation(expr, operands).type(),
               .may_be_list = std::ranges::any_of(operands, &Typed::may_be_list),
               .terms = estimate_terms(expr, operands)};
  if (result.type == ExprType::Text) result.choices = operands[1].choices + operands[2].choices;
  if (result.total_terms() > kMaxTerms) {
    throw ExprError(expr.position, "the expression would need too much code at each site",
                    "simplify it; a range is cheaper than a long set");
  }
  const bool gives_bool = result.type == ExprType::Bool && expr.kind != ExprKind::Select &&
                          expr.kind != ExprKind::UserCall && expr.kind != ExprKind::Convert;
  if (quantifies || result.type == ExprType::Text || (gives_bool && !each_element)) {
    result.terms = result.total_terms();
    result.may_be_list = false;
  }
  return result;
}

}  // namespace

bool is_test(const Expr& expr) {
  if (expr.kind == ExprKind::Call) {
    return expr.function == Function::IsNan || expr.function == Function::IsInf;
  }
  return expr.kind >= ExprKind::Equal && expr.kind <= ExprKind::InSet;
}

std::string_view spelling(ExprKind kind) { return kSpellings[static_cast<size_t>(kind)]; }

bool shows_field(const Expr& expr, Field field) {
  if (expr.kind != ExprKind::Select) return is_field(expr, field);
  return shows_field(expr.operands.at(1), field) || shows_field(expr.operands.at(2), field);
}

bool names_field(const Expr& expr, Field field) {
  if (is_field(expr, Field::Location) && (field == Field::UserFile || field == Field::UserLine))
    return true;
  return is_field(expr, field) || std::ranges::any_of(expr.operands, [&](const Expr& operand) {
           return names_field(operand, field);
         });
}

bool names_stack_field(const Expr& expr) {
  return (expr.kind == ExprKind::Field && is_from_stack(expr.field)) ||
         std::ranges::any_of(expr.operands, names_stack_field);
}

bool names_user_line(const Expr& expr) {
  return names_field(expr, Field::UserFile) || names_field(expr, Field::UserLine);
}

bool names_lines(const Expr& expr) {
  return names_field(expr, Field::File) || names_field(expr, Field::Line) ||
         names_field(expr, Field::Column) || names_field(expr, Field::InnerFile) ||
         names_field(expr, Field::InnerLine) || names_user_line(expr);
}

Checked check(const Expr& expr, AttachSet points) {
  const Typed typed = type_of(expr, points, false);
  return {typed.type, typed.total_terms()};
}

ExprError misplaced_registers(const Expr& registers) {
  return {registers.position, "'registers' can only be captured, as a whole",
          "name one register, as in reg(\"%r5\")"};
}

const Expr* find_run_time_part(const Expr& expr) {
  if (is_any_field(expr)) return info(expr.field).is_static() ? nullptr : &expr;
  if (calls(expr, Function::Has) && !is_field(expr.operands[0], Field::Phase) &&
      !names_stack_field(expr))
    return nullptr;
  if (needs_gpu(expr)) return &expr;
  for (const Expr& operand : expr.operands) {
    if (const Expr* found = find_run_time_part(operand)) return found;
  }
  return nullptr;
}

bool is_constant(const Expr& expr) {
  if (is_any_field(expr) || expr.kind == ExprKind::Column) return false;
  if (expr.kind == ExprKind::Call && info(expr.function).spans_table()) return false;
  return !needs_gpu(expr) && std::ranges::all_of(expr.operands, is_constant);
}

}  // namespace ptxprobe::probes
