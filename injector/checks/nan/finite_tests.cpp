#include "injector/checks/nan/finite_tests.h"

#include "injector/checks/nan/origin_search.h"

namespace ptxprobe::injector {

using namespace ptxparse;

namespace {

/// The bits of the numbers that share 32 bits.
struct PackedWord {
  Operand word;
  uint32_t exponents = 0;
  uint32_t ones = 0;  ///< The lowest of each exponent.
  uint32_t signs = 0;
};

/// The instruction that can multiply both numbers of the word, if there is one.
std::string_view packed_product(const PackedWord& packed, const Module& module) {
  if (module.sm() < 80) return {};
  if (packed.exponents == 0x7f807f80) return "fma.rn.bf16x2";
  return packed.exponents == 0x7c007c00 && packed.signs == 0x80008000 ? "fma.rn.f16x2" : "";
}

}  // namespace

Operand FiniteTests::top_of(const Number& number, size_t at) {
  return top_bits(code_, number, code_.context.product_copies.readable(number.holder, at),
                  code_.view.register_bits(number.holder, at));
}

void FiniteTests::add_addend(const Number& number, size_t at, const Guard& guard) {
  // It must be at least half of the last place of the largest number.
  const bool is_half = number.type.format == abi::NumberFormat::F16;
  const Operand size = code_.b32("and.b32", {top_of(number, at), integer(INT32_MAX)});
  code_.add_if(guard, "setp.ge.or.u32",
               {fails_, size, integer(is_half ? 0x4c000000 : 0x73000000), fails_});
}

void FiniteTests::add(const std::vector<Number>& numbers, size_t at, const Guard& guard) {
  std::map<std::pair<std::string, uint32_t>, PackedWord> words;
  for (const Number& number : numbers) {
    if (number.type == FloatType{abi::NumberFormat::F32, 4} && number.top % 4 == 3) {
      const Operand value = top_of(number, at);
      const bool may_be_mask = flow_.sources[number.node].mask.has_value();
      code_.add_if(
          guard, "setp.geu.or.f32",
          {fails_, may_be_mask ? value : code_.b32("abs.f32", {value}), float32(INFINITY), fails_});
      continue;
    }
    const uint32_t last = code_.view.register_bits(number.holder, at) == 16 ? 1 : 3;
    const auto [entry, is_new] = words.try_emplace({number.holder.name, number.top / 4});
    PackedWord& packed = entry->second;
    if (is_new) packed.word = top_of({number.holder, number.top | last, {.bytes = 4}}, at);
    const uint32_t shift = 8 * (last - number.top % 4);
    const uint32_t exponent = number.type.exponent_mask();
    packed.exponents |= exponent >> shift;
    packed.ones |= (exponent & -exponent) >> shift;
    packed.signs |= 1U << 31 >> shift;
  }

  // By the bits that count in them, and by the instruction.
  std::map<std::pair<uint32_t, std::string_view>, Operand> results;
  for (const PackedWord& packed : std::views::values(words)) {
    const std::string_view product =
        packed_product(packed, code_.context.code.sites.slice().module);
    const Operand zero = code_.b32("mov.b32", {integer(0)});
    Operand& result =
        results.try_emplace({product.empty() ? packed.signs : packed.exponents, product}, zero)
            .first->second;
    if (!product.empty()) {  // Only a finite number times 0 is 0.
      result = code_.b32(product, {packed.word, zero, result});
      continue;
    }
    // Adding 1 to an exponent of all ones carries into the sign.
    const Operand exponents =
        code_.b32("and.b32", {packed.word, unsigned_integer(packed.exponents)});
    result = code_.b32("or.b32",
                       {result, code_.b32("add.u32", {exponents, unsigned_integer(packed.ones)})});
  }
  for (const auto& [key, result] : results) {
    code_.add_if(
        guard, "setp.ne.or.u32",
        {fails_, code_.b32("and.b32", {result, unsigned_integer(key.first)}), integer(0), fails_});
  }
}

}  // namespace ptxprobe::injector
