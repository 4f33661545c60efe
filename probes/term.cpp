// Prints terms, and evaluates them on the host.
#include "probes/term.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <stdexcept>

namespace ptxprobe::probes {
namespace {

struct ElementInfo {
  std::string_view name;
  unsigned width;
  Scalar type;
};

constexpr ElementInfo kElements[] = {
    {"b8", 8, Scalar::U64},   {"b16", 16, Scalar::U64},  {"b32", 32, Scalar::U64},
    {"b64", 64, Scalar::U64}, {"u8", 8, Scalar::U64},    {"u16", 16, Scalar::U64},
    {"u32", 32, Scalar::U64}, {"u64", 64, Scalar::U64},  {"s8", 8, Scalar::I64},
    {"s16", 16, Scalar::I64}, {"s32", 32, Scalar::I64},  {"s64", 64, Scalar::I64},
    {"f16", 16, Scalar::F64}, {"bf16", 16, Scalar::F64}, {"f32", 32, Scalar::F64},
    {"f64", 64, Scalar::F64},
};
static_assert(std::size(kElements) == static_cast<size_t>(Element::F64) + 1);

// clang-format off
constexpr std::string_view kOpNames[] = {
    "constant", "field", "operand", "var", "call", "decode", "encode", "convert", "neg", "add",
    "sub", "mul", "div", "rem", "bitnot", "bitand", "bitor", "bitxor", "popcount", "bitwidth",
    "shl", "shr", "min", "max", "abs", "sqrt", "log2", "warp_min", "warp_max", "warp_sum", "eq", "ne", "lt", "le",
    "isnan", "isinf", "not", "and", "or", "select"};
// clang-format on
static_assert(std::size(kOpNames) == static_cast<size_t>(Op::Select) + 1);

std::string constant_text(const Term& term) {
  switch (term.type) {
    case Scalar::Bool: return term.bits != 0 ? "true" : "false";
    case Scalar::I64: return fmt::format("{}", static_cast<int64_t>(term.bits));
    case Scalar::U64: return fmt::format("{}u", term.bits);
    case Scalar::F64: break;
  }
  const auto value = std::bit_cast<double>(term.bits);
  return std::isnan(value) ? fmt::format("nan({:#x})", term.bits) : fmt::format("{}d", value);
}

double double_of(uint64_t bits) { return std::bit_cast<double>(bits); }
uint64_t bits_of(double value) { return std::bit_cast<uint64_t>(value); }

[[noreturn]] void malformed() { throw std::logic_error("a term's operation doesn't fit its type"); }

double from_half(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 0x1f);
  const auto fraction = static_cast<double>(bits & 0x3ff);
  double magnitude = std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 0x1f) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint64_t decode_bits(Element element, uint64_t bits) {
  switch (element) {
    case Element::F16: return bits_of(from_half(bits));
    case Element::BF16: return decode_bits(Element::F32, bits << 16);
    case Element::F32: return bits_of(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    default: break;
  }
  const unsigned unused = 64 - bit_width(element);
  if (decoded_type(element) == Scalar::I64) return static_cast<int64_t>(bits << unused) >> unused;
  return bits << unused >> unused;
}

template <typename Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

uint64_t convert_bits(Scalar from, Scalar to, uint64_t bits) {
  if (from == to) return bits;
  if (from == Scalar::F64) {
    if (to == Scalar::Bool) return double_of(bits) != 0;
    return to == Scalar::I64 ? saturate<int64_t>(double_of(bits))
                             : saturate<uint64_t>(double_of(bits));
  }
  if (to == Scalar::Bool) return bits != 0;
  if (to != Scalar::F64) return bits;
  return from == Scalar::I64 ? bits_of(static_cast<double>(static_cast<int64_t>(bits)))
                             : bits_of(static_cast<double>(bits));
}

uint64_t on_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Negate: return bits_of(-a);
    case Op::Add: return bits_of(a + b);
    case Op::Subtract: return bits_of(a - b);
    case Op::Multiply: return bits_of(a * b);
    case Op::Divide: return bits_of(b == 0 ? 0 : a / b);
    // Not fmin and fmax, which don't ignore a signalling NaN.
    case Op::Min: return bits_of(std::isnan(a) || b < a ? b : a);
    case Op::Max: return bits_of(std::isnan(a) || b > a ? b : a);
    case Op::Abs: return bits_of(std::fabs(a));
    case Op::Sqrt: return bits_of(std::sqrt(a));
    case Op::Log2: return bits_of(std::log2(a));
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::IsNan: return std::isnan(a);
    case Op::IsInf: return std::isinf(a);
    default: malformed();
  }
}

uint64_t on_integers(Op op, bool is_signed, uint64_t a, uint64_t b) {
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  switch (op) {
    case Op::Negate: return -a;
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide:
      if (b == 0) return 0;
      if (!is_signed) return a / b;
      return signed_b == -1 ? -a : static_cast<uint64_t>(signed_a / signed_b);
    case Op::Remainder:
      if (b == 0) return 0;
      if (!is_signed) return a % b;
      return signed_b == -1 ? 0 : signed_a % signed_b;
    case Op::BitNot: return ~a;
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    case Op::Popcount: return std::popcount(a);
    case Op::BitWidth: return std::bit_width(a);
    case Op::ShiftLeft: return b < 64 ? a << b : 0;
    case Op::ShiftRight:
      if (is_signed) return signed_a >> std::min<uint64_t>(b, 63);
      return b < 64 ? a >> b : 0;
    case Op::Min: return less ? a : b;
    case Op::Max: return less ? b : a;
    case Op::Abs: return is_signed && signed_a < 0 ? -a : a;
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return less;
    case Op::LessEqual: return less || a == b;
    default: malformed();
  }
}

}  // namespace

unsigned bit_width(Element element) { return kElements[static_cast<size_t>(element)].width; }
Scalar decoded_type(Element element) { return kElements[static_cast<size_t>(element)].type; }
std::string_view to_string(Element element) { return kElements[static_cast<size_t>(element)].name; }

std::optional<Element> element_named(std::string_view name) {
  const auto* row = std::ranges::find(kElements, name, &ElementInfo::name);
  return row != std::end(kElements) ? std::optional(Element(row - kElements)) : std::nullopt;
}

std::string to_string(const Term& term) {
  if (term.op == Op::Constant) return constant_text(term);
  if (term.op == Op::Field) return std::string(info(term.field).name);
  if (term.op == Op::Operand) {
    return fmt::format("{}({}, {}, {})", info(term.field).name, term.index, term.bits,
                       to_string(term.element));
  }
  std::string text(kOpNames[static_cast<size_t>(term.op)]);
  if (term.op == Op::Decode || term.op == Op::Encode) {
    text += fmt::format(".{}", to_string(term.element));
  } else if (term.op == Op::Convert) {
    text += fmt::format(".{}", type_name(term.type));
  } else if (term.op == Op::Variable || term.op == Op::Call) {
    text += fmt::format("{}.{}", term.index, type_name(term.type));
  }
  std::vector<std::string> operands;
  operands.reserve(term.operands.size());
  for (const Term& operand : term.operands) operands.push_back(to_string(operand));
  return fmt::format("{}({})", text, fmt::join(operands, ", "));
}

uint64_t evaluate(const Term& term, const LeafReader& read) {
  const auto operand = [&](size_t index) { return evaluate(term.operands.at(index), read); };
  const auto holds = [&](const Term& test) { return evaluate(test, read) != 0; };
  switch (term.op) {
    case Op::Constant: return term.bits;
    case Op::Field:
    case Op::Operand:
    case Op::Variable:
    case Op::Call:
    case Op::WarpMin:
    case Op::WarpMax:
    case Op::WarpSum: return read(term);
    case Op::Decode: return decode_bits(term.element, operand(0));
    case Op::Encode:
      if (term.element == Element::F64) return operand(0);
      return std::bit_cast<uint32_t>(static_cast<float>(double_of(operand(0))));
    case Op::Convert: return convert_bits(term.operands.at(0).type, term.type, operand(0));
    case Op::Not: return operand(0) == 0;
    case Op::And: return std::ranges::all_of(term.operands, holds);
    case Op::Or: return std::ranges::any_of(term.operands, holds);
    case Op::Select: return operand(operand(0) != 0 ? 1 : 2);
    default: break;
  }
  const uint64_t a = operand(0);
  const uint64_t b = term.operands.size() > 1 ? operand(1) : 0;
  const Scalar type = term.operands[0].type;
  if (type == Scalar::F64) return on_floats(term.op, double_of(a), double_of(b));
  return on_integers(term.op, type == Scalar::I64, a, b);
}

std::optional<Term> as_term(const ScalarValue& value) {
  if (const auto* truth = std::get_if<bool>(&value))
    return Term{Op::Constant, Scalar::Bool, *truth};
  if (const auto* whole = std::get_if<int64_t>(&value))
    return Term{Op::Constant, Scalar::I64, static_cast<uint64_t>(*whole)};
  if (const auto* bits = std::get_if<uint64_t>(&value))
    return Term{Op::Constant, Scalar::U64, *bits};
  if (const auto* real = std::get_if<double>(&value)) {
    return Term{Op::Constant, Scalar::F64, bits_of(*real)};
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
  return double_of(constant.bits);
}

}  // namespace ptxprobe::probes
