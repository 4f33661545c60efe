// Works out the types in which probes read operands and registers.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "injector/analysis/slice.h"
#include "probes/term.h"

namespace ptxprobe::injector {

/// The element type of that name ("f32"), if probes have one.
std::optional<probes::Element> element_named(std::string_view type);

/// What a register is inferred to hold: one number of the kind, or several packed ones.
enum class NumberKind : uint8_t { Unknown, Integer, TinyFloat, F16, BF16, F32, F64 };

/// One number in an operand.
struct OperandElement {
  ptxparse::Operand holder;  ///< A scalar register, an immediate or a symbol.
  probes::Element type{};    ///< B8 for a predicate.
  uint32_t position = 0;     ///< 1 for the upper half of an `f16x2`, or of a `b128`.
  /// Nothing reveals its type, or it is a float of 8 bits.
  bool is_type_unknown = false;
};
using OperandElements = std::vector<OperandElement>;

/// An operand has the type that its instruction computes in. If the instruction only moves it or
/// treats it as bits, its type is inferred from the rest of the function.
class ValueTypes {
 public:
  explicit ValueTypes(const FunctionView& view);

  /// Empty for an address, a label, or a vector with a `_` in it.
  OperandElements of_operand(size_t statement, size_t index) const;
  /// The register as it is declared, or as `type` if that fits it.
  OperandElements of_register(ptxparse::RegisterId id, size_t statement,
                              std::string_view type = {}) const;

 private:
  const FunctionView& view_;
  std::vector<NumberKind> kinds_;  ///< By register.
};

}  // namespace ptxprobe::injector
