// Floating-point instructions and conversions. `.approx` forms are computed exactly and rounded.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <utility>

#include "tests/standin/interpreter/alu.h"

namespace ptxprobe::standin {
namespace {

using In = const Instruction&;
using Src = const Sources&;

uint64_t sign_bit(Type type) { return uint64_t{1} << (type.bits - 1); }

bool is_subnormal(uint64_t bits, Type type) {
  const bool is_half = type.kind == Kind::kFloat && type.bits == 16;
  const double smallest = type.bits == 64 ? 0x1p-1022 : (is_half ? 0x1p-14 : 0x1p-126);
  const double magnitude = std::fabs(to_double(bits, type));
  return magnitude != 0 && magnitude < smallest;
}

uint64_t flush(In in, uint64_t bits, Type type) {
  const bool applies = in.has("ftz") && (type.is_f32() || in.opcode != "cvt");
  return applies && is_subnormal(bits, type) ? bits & sign_bit(type) : bits;
}

double input(In in, uint64_t bits, Type type) { return to_double(flush(in, bits, type), type); }

uint64_t output(In in, long double value, Type type) {
  if (in.has("sat")) value = value > 0 ? std::min(value, 1.0L) : 0;
  if (in.has("relu") && value <= 0) value = 0;
  return flush(in, from_real(value, type, in.rounding), type);
}

/// Makes the host round as `rounding` says for as long as it lives.
class HostRounding {
 public:
  explicit HostRounding(Rounding rounding) : changed_(rounding != Rounding::kNearest) {
    constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (changed_) std::fesetround(kModes[static_cast<int>(rounding)]);
  }
  ~HostRounding() {
    if (changed_) std::fesetround(FE_TONEAREST);
  }
  HostRounding(const HostRounding&) = delete;
  HostRounding& operator=(const HostRounding&) = delete;

 private:
  bool changed_;
};

template <typename T, auto Operation>
T evaluate(In in, Src s, Type type) {
  // Volatile keeps the arithmetic between the two changes of rounding mode.
  const volatile T a = static_cast<T>(input(in, s.a, type));
  const volatile T b = static_cast<T>(input(in, s.b, type));
  const volatile T c = static_cast<T>(input(in, s.c, type));
  if (in.has("NaN") && std::isunordered(T{a}, T{b})) return NAN;
  const HostRounding rounding(in.rounding);
  const volatile T result = Operation(T{a}, T{b}, T{c});
  return result;
}

template <auto Operation>
uint64_t arithmetic(In in, Src s) {
  const Type type = in.type.element();
  if (type.bits == 64 && in.has("approx") && in.has("ftz")) {  // Only the high words take part.
    constexpr uint64_t kHigh = 0xffffffff'00000000;
    return output(in, evaluate<double, Operation>(in, {s.a & kHigh}, type), type) & kHigh;
  }
  if (type.bits == 32) return output(in, evaluate<float, Operation>(in, s, type), type);
  const uint64_t low = output(in, evaluate<double, Operation>(in, s, type), type);
  if (!in.type.packed) return low;
  const Sources high = {s.a >> 16, s.b >> 16, s.c >> 16};
  return low | output(in, evaluate<double, Operation>(in, high, type), type) << 16;
}

constexpr auto kFusedMultiplyAdd = [](auto a, auto b, auto c) { return std::fma(a, b, c); };
constexpr auto kMinimum = [](auto a, auto b, auto) {
  return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b);
};
constexpr auto kMaximum = [](auto a, auto b, auto) {
  return a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b);
};

uint64_t test_class(In in, Src s) {
  const double value = to_double(s.a, in.type);
  if (in.has("finite")) return std::isfinite(value);
  if (in.has("infinite")) return std::isinf(value);
  if (in.has("number")) return !std::isnan(value);
  if (in.has("notanumber")) return std::isnan(value);
  if (in.has("subnormal")) return is_subnormal(s.a, in.type);
  return std::isfinite(value) && !is_subnormal(s.a, in.type);  // Zero counts as normal.
}

uint64_t clamp_to_integer(long double value, Type type) {
  const long double limit = std::ldexp(1.0L, type.bits - (type.is_signed() ? 1 : 0));
  value = std::clamp(value, type.is_signed() ? -limit : 0, limit - 1);
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

uint64_t convert_one(In in, uint64_t bits, Type to) {
  const Type from = in.source_type.element();
  long double value = 0;  // Holds every 64-bit integer exactly.
  if (from.is_float()) {
    value = input(in, bits, from);
    if (in.has("rni") || in.has("rzi") || in.has("rmi") || in.has("rpi")) {
      value = round_whole(value, in.rounding);
    }
  } else {
    bits = extend(bits, from);
    if (!to.is_float() && !in.has("sat")) return bits;
    value = from.is_signed() ? static_cast<long double>(static_cast<int64_t>(bits)) : bits;
  }
  if (to.is_float()) return output(in, value, to);
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? sign_bit(to) : 0;
  return clamp_to_integer(value, to);
}

uint64_t convert(In in, Src s) {
  const Type to = in.type.element();
  const uint64_t first = convert_one(in, s.a, to);
  if (in.source_type.packed)
    return convert_one(in, s.a >> in.source_type.bits / 2, to) << to.bits | first;
  if (!in.type.packed && !in.has("pack")) return first;
  const uint64_t pair =
      low_bits(first, to.bits) << to.bits | low_bits(convert_one(in, s.b, to), to.bits);
  return in.has("pack") ? s.c << 2 * to.bits | pair : pair;
}

constexpr std::pair<std::string_view, LaneFunction> kFloats[] = {
    {"add", arithmetic<[](auto a, auto b, auto) { return a + b; }>},
    {"sub", arithmetic<[](auto a, auto b, auto) { return a - b; }>},
    {"mul", arithmetic<[](auto a, auto b, auto) { return a * b; }>},
    {"div", arithmetic<[](auto a, auto b, auto) { return a / b; }>},
    {"fma", arithmetic<kFusedMultiplyAdd>},
    {"mad", arithmetic<kFusedMultiplyAdd>},
    {"min", arithmetic<kMinimum>},
    {"max", arithmetic<kMaximum>},
    {"neg", arithmetic<[](auto a, auto, auto) { return -a; }>},
    {"abs", arithmetic<[](auto a, auto, auto) { return std::fabs(a); }>},
    {"copysign", arithmetic<[](auto a, auto b, auto) { return std::copysign(b, a); }>},
    {"rcp", arithmetic<[](auto a, auto, auto) { return 1 / a; }>},
    {"sqrt", arithmetic<[](auto a, auto, auto) { return std::sqrt(a); }>},
    {"rsqrt", arithmetic<[](auto a, auto, auto) { return 1 / std::sqrt(a); }>},
    {"sin", arithmetic<[](auto a, auto, auto) { return std::sin(a); }>},
    {"cos", arithmetic<[](auto a, auto, auto) { return std::cos(a); }>},
    {"tanh", arithmetic<[](auto a, auto, auto) { return std::tanh(a); }>},
    {"ex2", arithmetic<[](auto a, auto, auto) { return std::exp2(a); }>},
    {"lg2", arithmetic<[](auto a, auto, auto) { return std::log2(a); }>},
    {"testp", test_class},
};

}  // namespace

LaneFunction float_function(const Instruction& in) {
  if (in.opcode == "cvt") return convert;
  for (const auto& [opcode, function] : kFloats) {
    if (opcode == in.opcode && in.type.is_float()) return function;
  }
  return nullptr;
}

}  // namespace ptxprobe::standin
