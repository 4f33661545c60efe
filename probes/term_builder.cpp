// Implicit conversions, constant folding, and the lowering of a spec's operators and functions.
#include "probes/term_builder.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

namespace ptxprobe::probes::build {
namespace {

Term folded(Term term) {
  const bool spans_warp = term.op >= Op::WarpMin && term.op <= Op::WarpSum;
  if (spans_warp || !std::ranges::all_of(term.operands, &Term::is_constant)) return term;
  return constant(term.type, evaluate(term));
}

template <typename... Terms>
Term node(Op op, Scalar type, Terms... operands) {
  Term term{.op = op, .type = type};
  (term.operands.push_back(std::move(operands)), ...);
  return term;
}

Scalar promoted(Scalar type) { return type == Scalar::Bool ? Scalar::I64 : type; }

// Whether the integer is the same number as an I64 and as a U64.
bool top_bit_is_clear(const Term& term) {
  if (term.type == Scalar::Bool) return true;
  if (term.is_constant()) return term.bits >> 63 == 0;
  if (term.op == Op::Decode) return term.type == Scalar::U64 && bit_width(term.element) < 64;
  return term.op == Op::BitAnd && std::ranges::any_of(term.operands, top_bit_is_clear);
}

Term compare_as(Scalar type, Op op, Term a, Term b) {
  return folded(node(op, Scalar::Bool, convert(std::move(a), type), convert(std::move(b), type)));
}

// Builds And or Or. `decisive` is the operand value that short-circuits it.
Term connect(Op op, bool decisive, std::vector<Term> tests) {
  Term result = node(op, Scalar::Bool);
  for (Term& operand : tests) {
    Term test = convert(std::move(operand), Scalar::Bool);
    if (test.is_constant()) {
      if ((test.bits != 0) == decisive) return test;
    } else if (test.op == op) {
      std::ranges::move(test.operands, std::back_inserter(result.operands));
    } else {
      result.operands.push_back(std::move(test));
    }
  }
  if (result.operands.empty()) return boolean(!decisive);
  if (result.operands.size() == 1) return std::move(result.operands[0]);
  return result;
}

Term raw_bits(Item operand) { return std::move(operand.term.operands[0]); }

Term truncated(Term term) {
  if (term.type != Scalar::F64) return term;
  return convert(std::move(term), Scalar::I64);
}

// The input of a bit operation. A float gets here only as an operand whose type the site decides.
Term integer_bits(Item item) {
  if (item.is_operand && item.term.type == Scalar::F64) return raw_bits(std::move(item));
  return truncated(std::move(item.term));
}

// Reads an integer operand as a float for isnan and isinf: compilers move floats as integers.
Term float_view(Item item) {
  if (!item.is_operand || item.is_integer || item.term.type == Scalar::F64)
    return std::move(item.term);
  switch (bit_width(item.term.element)) {
    case 16: return decode(Element::F16, raw_bits(std::move(item)));
    case 32: return decode(Element::F32, raw_bits(std::move(item)));
    case 64: return decode(Element::F64, raw_bits(std::move(item)));
    default: return std::move(item.term);
  }
}

// Integers wrap and floats saturate, as in PTX's cvt.
Term to_integer(Element element, Term term) {
  const Scalar type = decoded_type(element);
  const unsigned width = bit_width(element);
  if (width == 64) return convert(std::move(term), type);
  if (term.type != Scalar::F64) return decode(element, std::move(term));
  const uint64_t highest = (uint64_t{1} << (type == Scalar::I64 ? width - 1 : width)) - 1;
  term = binary(Op::Min, convert(std::move(term), type), constant(type, highest));
  if (type == Scalar::U64) return term;
  return binary(Op::Max, std::move(term), constant(type, ~highest));
}

Term bit_cast(Element element, Item item) {
  if (item.is_operand) return decode(element, raw_bits(std::move(item)));
  if (item.term.type != Scalar::F64) return decode(element, std::move(item.term));
  if (bit_width(element) == 16) return std::move(item.term);
  const Element format = bit_width(element) == 32 ? Element::F32 : Element::F64;
  return decode(element, encode(format, std::move(item.term)));
}

Term call(Function function, std::vector<Item>& arguments) {
  Item& item = arguments[0];
  Term& x = item.term;
  switch (function) {
    case Function::IsNan: return classify(Op::IsNan, float_view(std::move(item)));
    case Function::IsInf: return classify(Op::IsInf, float_view(std::move(item)));
    case Function::Abs: return unary(Op::Abs, std::move(x));
    case Function::Min: return binary(Op::Min, std::move(x), std::move(arguments[1].term));
    case Function::Max: return binary(Op::Max, std::move(x), std::move(arguments[1].term));
    case Function::Popcount: {
      Term bits = item.is_operand ? raw_bits(std::move(item)) : truncated(std::move(x));
      return convert(unary(Op::Popcount, std::move(bits)), Scalar::I64);
    }
    case Function::Sqrt: return unary(Op::Sqrt, convert(std::move(x), Scalar::F64));
    case Function::Log2: return unary(Op::Log2, convert(std::move(x), Scalar::F64));
    case Function::ToF32: return decode(Element::F32, encode(Element::F32, std::move(x)));
    case Function::ToF64: return convert(std::move(x), Scalar::F64);
    case Function::WarpMin: return unary(Op::WarpMin, std::move(x));
    case Function::WarpMax: return unary(Op::WarpMax, std::move(x));
    case Function::WarpSum: return unary(Op::WarpSum, std::move(x));
    default: break;
  }
  // The remaining functions are named after an element type: u8(x), as_f32(x).
  const std::string_view name = info(function).name;
  if (name.starts_with("as_"))
    return bit_cast(element_named(name.substr(3)).value(), std::move(item));
  return to_integer(element_named(name).value(), std::move(x));
}

}  // namespace

Term convert(Term term, Scalar type) {
  if (term.type == type) return term;
  return folded(node(Op::Convert, type, std::move(term)));
}

Term decode(Element element, Term bits) {
  Term term = node(Op::Decode, decoded_type(element), convert(std::move(bits), Scalar::U64));
  term.element = element;
  return folded(std::move(term));
}

Term encode(Element element, Term value) {
  Term term = node(Op::Encode, Scalar::U64, convert(std::move(value), Scalar::F64));
  term.element = element;
  return folded(std::move(term));
}

Scalar common_type(Scalar a, Scalar b) {
  if (a == Scalar::F64 || b == Scalar::F64) return Scalar::F64;
  return a == Scalar::U64 || b == Scalar::U64 ? Scalar::U64 : Scalar::I64;
}

Term unary(Op op, Term a) {
  const Scalar type = promoted(a.type);
  return folded(node(op, type, convert(std::move(a), type)));
}

Term binary(Op op, Term a, Term b) {
  const bool is_shift = op == Op::ShiftLeft || op == Op::ShiftRight;
  const Scalar type = is_shift ? promoted(a.type) : common_type(a.type, b.type);
  return folded(node(op, type, convert(std::move(a), type),
                     convert(std::move(b), is_shift ? Scalar::U64 : type)));
}

Term compare(Op op, Term a, Term b) {
  const Scalar type = common_type(a.type, b.type);
  if (type != Scalar::U64 || a.type == b.type) {
    return compare_as(type, op, std::move(a), std::move(b));
  }
  const bool signed_first = b.type == Scalar::U64;
  const Term& signed_side = signed_first ? a : b;
  if (top_bit_is_clear(signed_side)) return compare_as(Scalar::U64, op, std::move(a), std::move(b));
  if (top_bit_is_clear(signed_first ? b : a)) {
    return compare_as(Scalar::I64, op, std::move(a), std::move(b));
  }
  // A negative number is below every unsigned one.
  const bool if_negative = op == Op::NotEqual || (op != Op::Equal && signed_first);
  Term negative = compare_as(Scalar::I64, Op::Less, signed_side, constant(Scalar::I64, 0));
  Term otherwise = compare_as(Scalar::U64, op, std::move(a), std::move(b));
  return if_negative ? any_of({std::move(negative), std::move(otherwise)})
                     : all_of({negation(std::move(negative)), std::move(otherwise)});
}

Term classify(Op op, Term a) {
  if (a.type != Scalar::F64) return boolean(false);
  return folded(node(op, Scalar::Bool, std::move(a)));
}

Term negation(Term test) {
  if (test.op == Op::Not) return std::move(test.operands[0]);
  return folded(node(Op::Not, Scalar::Bool, convert(std::move(test), Scalar::Bool)));
}

Term all_of(std::vector<Term> tests) { return connect(Op::And, false, std::move(tests)); }
Term any_of(std::vector<Term> tests) { return connect(Op::Or, true, std::move(tests)); }

Term select(Term test, Term if_true, Term if_false) {
  const Scalar type =
      if_true.type == if_false.type ? if_true.type : common_type(if_true.type, if_false.type);
  test = convert(std::move(test), Scalar::Bool);
  if_true = convert(std::move(if_true), type);
  if_false = convert(std::move(if_false), type);
  if (test.is_constant()) return test.bits != 0 ? std::move(if_true) : std::move(if_false);
  if (if_true == if_false) return if_true;
  return node(Op::Select, type, std::move(test), std::move(if_true), std::move(if_false));
}

Term apply_operation(const Expr& expr, std::vector<Item> arguments) {
  const auto take = [&](size_t index) { return std::move(arguments[index].term); };
  const auto take_bits = [&](size_t index) { return integer_bits(std::move(arguments[index])); };
  const auto take_all = [&] {
    std::vector<Term> terms;
    terms.reserve(arguments.size());
    for (Item& item : arguments) terms.push_back(std::move(item.term));
    return terms;
  };
  switch (expr.kind) {
    case ExprKind::Call: return call(expr.function, arguments);
    case ExprKind::UserCall:
      return {.op = Op::Call, .type = expr.scalar, .index = expr.index, .operands = take_all()};
    case ExprKind::Convert: return convert(take(0), expr.scalar);
    case ExprKind::Negate: return unary(Op::Negate, take(0));
    case ExprKind::Not: return negation(take(0));
    case ExprKind::BitNot: return unary(Op::BitNot, take_bits(0));
    case ExprKind::Add: return binary(Op::Add, take(0), take(1));
    case ExprKind::Subtract: return binary(Op::Subtract, take(0), take(1));
    case ExprKind::Multiply: return binary(Op::Multiply, take(0), take(1));
    case ExprKind::Divide: return binary(Op::Divide, take(0), take(1));
    case ExprKind::Remainder: return binary(Op::Remainder, truncated(take(0)), truncated(take(1)));
    case ExprKind::BitAnd: return binary(Op::BitAnd, take_bits(0), take_bits(1));
    case ExprKind::BitOr: return binary(Op::BitOr, take_bits(0), take_bits(1));
    case ExprKind::BitXor: return binary(Op::BitXor, take_bits(0), take_bits(1));
    case ExprKind::ShiftLeft: return binary(Op::ShiftLeft, take_bits(0), truncated(take(1)));
    case ExprKind::ShiftRight: return binary(Op::ShiftRight, take_bits(0), truncated(take(1)));
    case ExprKind::Equal: return compare(Op::Equal, take(0), take(1));
    case ExprKind::NotEqual: return compare(Op::NotEqual, take(0), take(1));
    case ExprKind::Less: return compare(Op::Less, take(0), take(1));
    case ExprKind::LessEqual: return compare(Op::LessEqual, take(0), take(1));
    case ExprKind::Greater: return compare(Op::Less, take(1), take(0));
    case ExprKind::GreaterEqual: return compare(Op::LessEqual, take(1), take(0));
    case ExprKind::InRange:
      return all_of({compare(Op::LessEqual, take(1), arguments[0].term),
                     compare(Op::LessEqual, arguments[0].term, take(2))});
    case ExprKind::InSet: {
      std::vector<Term> tests;
      for (size_t i = 1; i < arguments.size(); ++i) {
        tests.push_back(compare(Op::Equal, arguments[0].term, take(i)));
      }
      return any_of(std::move(tests));
    }
    case ExprKind::And: return all_of(take_all());
    case ExprKind::Or: return any_of(take_all());
    case ExprKind::Select: return select(take(0), take(1), take(2));
    default: throw std::logic_error("not an operation on numbers");
  }
}

}  // namespace ptxprobe::probes::build
