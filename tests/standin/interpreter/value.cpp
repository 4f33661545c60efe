#include "tests/standin/interpreter/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace ptxprobe::standin {
namespace {

struct FloatFormat {
  int fraction_bits;
  int bias;

  uint64_t infinity() const { return uint64_t{2U * bias + 1} << fraction_bits; }
};

FloatFormat format_of(Type type) {
  if (type.kind == Kind::kBrainFloat) return {7, 127};
  if (type.kind == Kind::kTensorFloat) return {10, 127};
  if (type.bits == 16) return {10, 15};
  return type.bits == 32 ? FloatFormat{23, 127} : FloatFormat{52, 1023};
}

/// An e4m3 has no infinity, and only one NaN of each sign.
double e4m3_value(uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 3 & 15);
  const int fraction = static_cast<int>(bits & 7);
  const double magnitude = (bits & 0x7f) == 0x7f ? NAN
                           : exponent == 0       ? std::ldexp(fraction, -9)
                                                 : std::ldexp(fraction + 8, exponent - 10);
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

/// The nearest finite value, as `.satfinite` has it.
uint64_t nearest_byte(long double value, Type type) {
  const uint64_t largest = type.kind == Kind::kE4m3 ? 0x7e : 0x7b;
  uint64_t code = 0;
  for (; code < largest; ++code) {
    const long double middle = (to_double(code, type) + to_double(code + 1, type)) / 2;
    if (std::fabs(value) < middle || (std::fabs(value) == middle && code % 2 == 0)) break;
  }
  return code | (std::signbit(value) ? 0x80 : 0);
}

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  using enum Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b8", {kBits, 8}},
      {"b16", {kBits, 16}},
      {"b32", {kBits, 32}},
      {"b64", {kBits, 64}},
      {"u8", {kUnsigned, 8}},
      {"u16", {kUnsigned, 16}},
      {"u32", {kUnsigned, 32}},
      {"u64", {kUnsigned, 64}},
      {"s8", {kSigned, 8}},
      {"s16", {kSigned, 16}},
      {"s32", {kSigned, 32}},
      {"s64", {kSigned, 64}},
      {"f16", {kFloat, 16}},
      {"f32", {kFloat, 32}},
      {"f64", {kFloat, 64}},
      {"bf16", {kBrainFloat, 16}},
      {"f16x2", {kFloat, 32, true}},
      {"bf16x2", {kBrainFloat, 32, true}},
      {"s16x2", {kSigned, 32, true}},
      {"u16x2", {kUnsigned, 32, true}},
      {"tf32", {kTensorFloat, 32}},
      {"e4m3", {kE4m3, 8}},
      {"e5m2", {kE5m2, 8}},
      {"e4m3x2", {kE4m3, 16, true}},
      {"e5m2x2", {kE5m2, 16, true}},
      {"pred", {kPredicate, 1}}};
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

double to_double(uint64_t bits, Type type) {
  if (type.kind == Kind::kE4m3) return e4m3_value(bits);
  if (type.kind == Kind::kE5m2) return to_double(bits << 8, {Kind::kFloat, 16});
  if (type.kind == Kind::kTensorFloat) bits &= 0xffffe000;
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type.kind == Kind::kBrainFloat)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const int fraction = static_cast<int>(bits & 1023);
  double magnitude = 0;
  if (exponent == 31) {
    magnitude = fraction == 0 ? INFINITY : NAN;
  } else {
    magnitude =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

long double round_whole(long double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kZero: return std::trunc(value);
    case Rounding::kDown: return std::floor(value);
    case Rounding::kUp: return std::ceil(value);
    case Rounding::kNearest: break;
  }
  return std::nearbyint(value);
}

uint64_t from_real(long double value, Type type, Rounding rounding) {
  const uint64_t sign_bit = uint64_t{1} << (type.bits - 1);
  if (type.bits == 64 && (rounding == Rounding::kNearest || std::isnan(value))) {
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  }
  if (std::isnan(value)) return sign_bit - 1;
  if (type.bits == 8) return nearest_byte(value, type);
  if (type.is_f32() && rounding == Rounding::kNearest) {
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  const FloatFormat format = format_of(type);
  const bool negative = std::signbit(value);
  const uint64_t sign = negative ? sign_bit : 0;
  const unsigned unused_bits = type.kind == Kind::kTensorFloat ? 13 : 0;
  if (std::isinf(value)) return sign | format.infinity() << unused_bits;
  if (value == 0) return sign;

  // Counting in units of the last place lets a carry out of the fraction raise the exponent.
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto units = static_cast<uint64_t>(
      std::fabs(round_whole(std::ldexp(value, format.fraction_bits - exponent), rounding)));
  if (exponent <= format.bias) {
    return sign |
           ((static_cast<uint64_t>(exponent + format.bias - 1) << format.fraction_bits) + units)
               << unused_bits;
  }
  const bool stays_finite =
      rounding == Rounding::kZero || rounding == (negative ? Rounding::kUp : Rounding::kDown);
  return sign | (format.infinity() - (stays_finite ? 1 : 0)) << unused_bits;
}

}  // namespace ptxprobe::standin
