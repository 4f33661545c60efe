// The types in which probes read an instruction's operands, and registers.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "injector/analysis/operand_types.h"
#include "injector/analysis/value_flow.h"
#include "probes/term.h"

namespace ptxprobe::injector {

/// One number in an operand.
struct OperandElement {
  ptxparse::Operand holder;  ///< A scalar register, an immediate or a symbol.
  probes::Element type{};    ///< B8 for a predicate.
  uint32_t position = 0;     ///< 1 for the upper half of an `f16x2`, or of a `b128`.
  /// The instruction only moves it and nothing tells what it is, or it is a float of 8 bits.
  bool is_type_unknown = false;
};
using OperandElements = std::vector<OperandElement>;

/// An operand has the type that its instruction computes in. One that is only moved, or handled as
/// bits, has the type that value_flow.h infers.
class ValueTypes {
 public:
  explicit ValueTypes(const FunctionView& view) : view_(view), kinds_(infer_number_kinds(view)) {}

  /// None for an address, a label, or a vector part of which is discarded.
  OperandElements of_operand(size_t statement, size_t index) const;
  /// The register as it is declared, or as `type` if that fits it.
  OperandElements of_register(ptxparse::RegisterId id, size_t statement,
                              std::string_view type = {}) const;

 private:
  void add_holders(const ptxparse::Operand& operand, size_t statement,
                   std::vector<ptxparse::Operand>& holders) const;
  /// A holder of unknown kind takes that of the others, if they agree.
  std::vector<NumberKind> kinds_of(const std::vector<ptxparse::Operand>& holders,
                                   size_t statement) const;

  const FunctionView& view_;
  std::vector<NumberKind> kinds_;  ///< By register.
};

}  // namespace ptxprobe::injector
