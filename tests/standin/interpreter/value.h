// PTX's scalar types, and how their values sit in a 64-bit register.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ptxprobe::standin {

enum class Kind : uint8_t {
  kBits,
  kUnsigned,
  kSigned,
  kFloat,
  kBrainFloat,
  kTensorFloat,
  kE4m3,
  kE5m2,
  kPredicate
};

struct Type {
  Kind kind = Kind::kBits;
  uint8_t bits = 64;    ///< Of the whole value: 32 for f16x2.
  bool packed = false;  ///< Two numbers of half that size.

  bool is_float() const { return kind >= Kind::kFloat && kind <= Kind::kE5m2; }
  bool is_signed() const { return kind == Kind::kSigned; }
  bool is_f32() const { return kind == Kind::kFloat && bits == 32 && !packed; }
  unsigned bytes() const { return (bits + 7) / 8; }
  /// The type of one half of a packed value; otherwise the type itself.
  Type element() const { return packed ? Type{kind, static_cast<uint8_t>(bits / 2)} : *this; }
};

enum class Rounding : uint8_t { kNearest, kZero, kDown, kUp };

/// The type that `name` ("u32", with no dot) spells, if the interpreter has it.
std::optional<Type> parse_type(std::string_view name);

/// The lowest `bits` bits of `value`; `bits` may be 0 to 64.
constexpr uint64_t low_bits(uint64_t value, unsigned bits) {
  return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

/// `value` cut to the width of `type`, then sign- or zero-extended.
constexpr uint64_t extend(uint64_t value, Type type) {
  const unsigned spare = 64 - type.bits;
  if (type.kind == Kind::kSigned) return static_cast<int64_t>(value << spare) >> spare;
  return value << spare >> spare;
}

/// The number that `bits` encodes in the unpacked float type `type`.
double to_double(uint64_t bits, Type type);

/// `value` rounded once to the unpacked float type `type`. NaNs narrower than 64 bits come out as
/// the GPU's canonical one.
uint64_t from_real(long double value, Type type, Rounding rounding = Rounding::kNearest);

/// `value` rounded to a whole number.
long double round_whole(long double value, Rounding rounding);

}  // namespace ptxprobe::standin
