// The many instructions that add 32-bit numbers, seen as one kind.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// One of the numbers that an instruction adds.
struct Term {
  enum class Kind : uint8_t {
    Plain,
    Product,   ///< The low word of `operand * other`.
    Shifted,   ///< `operand << shift`.
    HighWord,  ///< The high word of `{operand, other} << shift`.
    SignWord,  ///< The same, where `other` is the sign of `operand`.
  };
  Operand operand{.kind = Operand::Kind::Register};
  Kind kind = Kind::Plain;
  Operand other;
  int64_t shift = 0;

  bool is_zero() const {
    return kind == Kind::Plain && operand.is_zero() && !operand.minus && !operand.inverted;
  }
};

struct Sum {
  std::array<Term, 3> terms;
  std::vector<size_t> carries_out;  ///< Indices of operands.
  std::vector<size_t> carries_in;
};

/// Nothing for an instruction that is no 32-bit sum.
std::optional<Sum> sum_of(const Step& step);

/// If the sum completes the high word of a 64-bit product, emits that product and returns true.
bool lift_wide_product(Step& step, const Sum& sum);

}  // namespace ptxprobe::lifter
