// Integer, bit and predicate instructions. The caller cuts results to the destination's width.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "tests/standin/interpreter/alu.h"

namespace ptxprobe::standin {
namespace {

using In = const Instruction&;
using Src = const Sources&;
using Wide = __int128;
using UnsignedWide = unsigned __int128;

Wide number(uint64_t bits, Type type) {
  const uint64_t value = extend(bits, type);
  return type.is_signed() ? Wide{static_cast<int64_t>(value)} : Wide{value};
}

uint64_t saturate(In in, Wide value) {
  return in.has("sat") ? std::clamp<Wide>(value, INT32_MIN, INT32_MAX) : value;
}

uint64_t multiply(In in, Src s) {
  const UnsignedWide product = static_cast<UnsignedWide>(number(s.a, in.type)) *
                               static_cast<UnsignedWide>(number(s.b, in.type));
  return in.has("hi") ? product >> in.type.bits : product;
}

uint64_t multiply_add(In in, Src s) {
  if (!in.has("sat")) return multiply(in, s) + s.c;
  return saturate(in, number(multiply(in, s), in.type) + number(s.c, in.type));
}

// The ISA leaves a zero divisor's result open. All ones is unlike the 0 that probes must give.
uint64_t divide(In in, Src s) {
  const Wide divisor = number(s.b, in.type);
  return divisor == 0 ? -1 : number(s.a, in.type) / divisor;
}

uint64_t modulo(In in, Src s) {
  const Wide divisor = number(s.b, in.type);
  return divisor == 0 ? -1 : number(s.a, in.type) % divisor;
}

template <bool kIsMaximum>
uint64_t extreme(In in, Src s) {
  const Type type = in.type.element();
  const auto choose = [&](uint64_t a, uint64_t b) {
    const Wide chosen =
        (number(a, type) > number(b, type)) == kIsMaximum ? number(a, type) : number(b, type);
    return low_bits(in.has("relu") ? std::max<Wide>(chosen, 0) : chosen, type.bits);
  };
  return choose(s.a, s.b) | (in.type.packed ? choose(s.a >> 16, s.b >> 16) << 16 : 0);
}
constexpr auto minimum = extreme<false>;
constexpr auto maximum = extreme<true>;

uint64_t dot_product_of_halves(In in, Src s) {
  const uint64_t bytes = s.b >> (in.has("hi") ? 16 : 0);
  return s.c + number(s.a, {in.type.kind, 16}) * number(bytes, {in.source_type.kind, 8}) +
         number(s.a >> 16, {in.type.kind, 16}) * number(bytes >> 8, {in.source_type.kind, 8});
}

uint64_t dot_product(In in, Src s) {
  uint64_t sum = s.c;
  for (unsigned shift = 0; shift < 32; shift += 8) {
    sum += number(s.a >> shift, {in.type.kind, 8}) * number(s.b >> shift, {in.source_type.kind, 8});
  }
  return sum;
}

/// A position or a width of `bmsk` and `szext`.
uint32_t bit_count(In in, uint32_t count) {
  return in.has("clamp") ? std::min(count, 32U) : count & 31;
}

uint64_t bit_mask(In in, Src s) {
  return low_bits(UINT64_MAX, bit_count(in, s.b)) << bit_count(in, s.a);
}

uint64_t extend_bits(In in, Src s) {
  const auto bits = static_cast<uint8_t>(bit_count(in, s.b));
  return bits == 0 ? 0 : extend(s.a, {in.type.kind, bits});
}

uint64_t shift_left(In, Src s) { return UnsignedWide{s.a} << std::min<uint32_t>(s.b, 64); }
uint64_t shift_right(In in, Src s) { return number(s.a, in.type) >> std::min<uint32_t>(s.b, 64); }

uint64_t funnel_shift(In in, Src s) {
  const uint32_t amount = in.has("clamp") ? std::min<uint32_t>(s.c, 32) : s.c & 31;
  const uint64_t pair = s.b << 32 | low_bits(s.a, 32);
  return in.has("l") ? pair << amount >> 32 : pair >> amount;
}

uint64_t reverse_bits(In in, Src s) {
  uint64_t result = 0;
  for (unsigned i = 0; i < in.type.bits; ++i) result = result << 1 | (s.a >> i & 1);
  return result;
}

uint64_t find_top_bit(In in, Src s) {
  const uint64_t value = number(s.a, in.type) < 0 ? ~s.a : s.a;
  const int width = std::bit_width(low_bits(value, in.type.bits));
  if (width == 0) return UINT32_MAX;
  return in.has("shiftamt") ? in.type.bits - width : width - 1;
}

uint64_t extract_field(In in, Src s) {
  const unsigned top = in.type.bits - 1;
  const unsigned position = s.b & 0xff;
  const unsigned length = s.c & 0xff;
  if (length == 0) return 0;
  const bool fill = in.type.is_signed() && (s.a >> std::min(position + length - 1, top) & 1) != 0;
  const unsigned kept = position > top ? 0 : std::min(length, top + 1 - position);
  const uint64_t field = kept == 0 ? 0 : low_bits(s.a >> position, kept);
  return fill ? field | ~low_bits(UINT64_MAX, kept) : field;
}

uint64_t insert_field(In, Src s) {
  const unsigned position = s.c & 0xff;
  if (position >= 64) return s.b;
  const uint64_t mask = low_bits(UINT64_MAX, s.d & 0xff) << position;
  return (s.b & ~mask) | (s.a << position & mask);
}

uint64_t permute(In, Src s) {
  const uint64_t bytes = s.b << 32 | low_bits(s.a, 32);
  uint64_t result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned selector = s.c >> (4 * i) & 15;
    uint64_t byte = bytes >> (8 * (selector & 7)) & 0xff;
    if (selector >= 8) byte = byte >= 0x80 ? 0xff : 0;
    result |= byte << (8 * i);
  }
  return result;
}

uint64_t lookup_logic(In, Src s) {
  uint64_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    if ((s.d >> row & 1) == 0) continue;
    result |= ((row & 4) != 0 ? s.a : ~s.a) & ((row & 2) != 0 ? s.b : ~s.b) &
              ((row & 1) != 0 ? s.c : ~s.c);
  }
  return result;
}

uint64_t find_nth_set(In, Src s) {
  const auto offset = static_cast<int32_t>(s.c);
  const int base = static_cast<int>(s.b & 31);
  if (offset == 0) return (s.a >> base & 1) != 0 ? base : UINT32_MAX;
  int64_t left = std::abs(int64_t{offset});
  for (int bit = base; bit >= 0 && bit < 32; bit += offset > 0 ? 1 : -1) {
    if ((s.a >> bit & 1) != 0 && --left == 0) return bit;
  }
  return UINT32_MAX;
}

uint64_t set_value(In in, Src s) {
  const auto one = [&](uint64_t a, uint64_t b) {
    if (!combine(in, compare(in, a, b), (s.c & 1) != 0)) return uint64_t{0};
    return in.type.is_float() ? from_real(1, in.type.element()) : UINT64_MAX;
  };
  if (!in.source_type.packed) return one(s.a, s.b);
  return one(s.a >> 16, s.b >> 16) << 16 | low_bits(one(s.a, s.b), 16);
}

using Entry = std::pair<std::string_view, LaneFunction>;

constexpr Entry kAnyType[] = {
    {"mov", [](In, Src s) { return s.a; }},
    {"selp", [](In, Src s) { return (s.c & 1) != 0 ? s.a : s.b; }},
    {"set", set_value},
};

constexpr Entry kIntegers[] = {
    {"add", [](In in, Src s) { return saturate(in, number(s.a, in.type) + number(s.b, in.type)); }},
    {"sub", [](In in, Src s) { return saturate(in, number(s.a, in.type) - number(s.b, in.type)); }},
    {"mul", multiply},
    {"mad", multiply_add},
    {"div", divide},
    {"rem", modulo},
    {"min", minimum},
    {"max", maximum},
    {"neg", [](In, Src s) { return -s.a; }},
    {"abs", [](In in, Src s) { return number(s.a, in.type) < 0 ? -s.a : s.a; }},
    {"and", [](In, Src s) { return s.a & s.b; }},
    {"or", [](In, Src s) { return s.a | s.b; }},
    {"xor", [](In, Src s) { return s.a ^ s.b; }},
    {"not", [](In, Src s) { return ~s.a; }},
    {"cnot", [](In in, Src s) -> uint64_t { return extend(s.a, in.type) == 0; }},
    {"shl", shift_left},
    {"shr", shift_right},
    {"shf", funnel_shift},
    {"popc", [](In in, Src s) -> uint64_t { return std::popcount(extend(s.a, in.type)); }},
    {"clz",
     [](In in, Src s) -> uint64_t { return in.type.bits - std::bit_width(extend(s.a, in.type)); }},
    {"brev", reverse_bits},
    {"bfind", find_top_bit},
    {"bfe", extract_field},
    {"bfi", insert_field},
    {"prmt", permute},
    {"lop3", lookup_logic},
    {"fns", find_nth_set},
    {"dp2a", dot_product_of_halves},
    {"dp4a", dot_product},
    {"bmsk", bit_mask},
    {"szext", extend_bits},
};

template <typename T>
bool holds(In in, T a, T b) {
  if (in.has("eq") || in.has("equ")) return a == b;
  if (in.has("ne") || in.has("neu")) return a != b;
  if (in.has("lt") || in.has("ltu") || in.has("lo")) return a < b;
  if (in.has("le") || in.has("leu") || in.has("ls")) return a <= b;
  if (in.has("gt") || in.has("gtu") || in.has("hi")) return a > b;
  if (in.has("ge") || in.has("geu") || in.has("hs")) return a >= b;
  return in.has("num");
}

double flushed(uint64_t bits, Type type, bool flush) {
  const double value = to_double(bits, type);
  return flush && type.is_f32() && std::fabs(value) < 0x1p-126 ? std::copysign(0.0, value) : value;
}

}  // namespace

LaneFunction integer_function(const Instruction& in) {
  for (const auto& [opcode, function] : kAnyType) {
    if (opcode == in.opcode) return function;
  }
  for (const auto& [opcode, function] : kIntegers) {
    if (opcode == in.opcode && !in.type.is_float()) return function;
  }
  return nullptr;
}

bool compare(const Instruction& in, uint64_t a, uint64_t b) {
  const Type type = in.source_type.element();
  if (!type.is_float()) return holds(in, number(a, type), number(b, type));
  const double x = flushed(a, type, in.has("ftz"));
  const double y = flushed(b, type, in.has("ftz"));
  if (!std::isunordered(x, y)) return holds(in, x, y);
  return in.has("equ") || in.has("neu") || in.has("ltu") || in.has("leu") || in.has("gtu") ||
         in.has("geu") || in.has("nan");
}

bool combine(const Instruction& in, bool a, bool b) {
  if (in.has("and")) return a && b;
  if (in.has("or")) return a || b;
  return in.has("xor") ? a != b : a;
}

uint64_t reduce(const Instruction& in, uint64_t old, uint64_t b, uint64_t c) {
  const Type type = in.type;
  old = extend(old, type);
  b = extend(b, type);
  if (in.has("exch")) return b;
  if (in.has("cas")) return old == b ? c : old;
  if (type.is_float() && type.element().bits == 16) {
    const auto half = [&](unsigned shift) {
      return from_real(
                 to_double(old >> shift, type.element()) + to_double(b >> shift, type.element()),
                 type.element())
             << shift;
    };
    return half(0) | (type.packed ? half(16) : 0);
  }
  if (type.is_float()) {
    if (type.bits == 64) return from_real(to_double(old, type) + to_double(b, type), type);
    const bool flush = in.space != Space::kShared;
    const uint64_t sum = from_real(flushed(old, type, flush) + flushed(b, type, flush), type);
    return from_real(flushed(sum, type, flush), type);
  }
  if (in.has("min")) return minimum(in, {old, b});
  if (in.has("max")) return maximum(in, {old, b});
  if (in.has("and")) return old & b;
  if (in.has("or")) return old | b;
  if (in.has("xor")) return old ^ b;
  if (in.has("inc")) return old >= b ? 0 : old + 1;
  if (in.has("dec")) return old == 0 || old > b ? b : old - 1;
  return old + b;
}

uint64_t compute_with_carry(const Instruction& in, const Sources& s, bool& carry) {
  // Subtraction adds the complement, as the hardware does, so the flag means "no borrow".
  const bool subtracts = in.opcode[0] == 's';
  const bool multiplies = in.opcode[0] == 'm';
  const bool carry_in = in.opcode.back() == 'c' ? carry : subtracts;
  const uint64_t left = multiplies ? multiply(in, s) : s.a;
  const uint64_t right = multiplies ? s.c : (subtracts ? ~s.b : s.b);
  const UnsignedWide sum = UnsignedWide{low_bits(left, in.type.bits)} +
                           low_bits(right, in.type.bits) + (carry_in ? 1 : 0);
  if (in.has("cc")) carry = (sum >> in.type.bits) != 0;
  return sum;
}

}  // namespace ptxprobe::standin
