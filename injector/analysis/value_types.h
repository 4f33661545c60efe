// The types that an instruction's text gives its operands.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/analysis/slice.h"
#include "probes/term.h"
#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// The element type of that name ("f32"), if probes have one.
std::optional<probes::Element> element_named(std::string_view type);

/// Floats of 8 bits or fewer, such as e4m3. Probes read them as untyped bytes.
bool is_tiny_float(std::string_view type);

/// What an instruction says of one operand.
struct StatedType {
  std::string type;           ///< Empty if it says nothing.
  std::string_view fallback;  ///< The other type of a mixed-precision instruction.
  bool is_packed = false;     ///< As many as fit are in each register.
  bool takes_wider = false;   ///< A wider register holds it in its low bits.
};

StatedType stated_type_of(const ptxparse::Instruction& instruction, size_t index);

// ---- Infers what registers hold from the instructions that make or use their values.
//
// The type on a load, a store or a move says little: compilers move a pair of bf16 as `.b32`,
// `.u32` or even `.f32`. So the types of the instructions that compute are carried forwards from
// results and backwards from inputs, through moves, packing, selects, shuffles, and shared and
// local memory.

/// A register may hold several packed numbers of its kind.
enum class NumberKind : uint8_t { Unknown, Integer, TinyFloat, F16, BF16, F32, F64 };

/// Whether the instruction passes values on without computing with them.
bool only_moves_data(const ptxparse::Instruction& instruction);

/// By register.
std::vector<NumberKind> infer_number_kinds(const FunctionView& view);

// ---- The types in which probes read an instruction's operands, and registers.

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
  const FunctionView& view_;
  std::vector<NumberKind> kinds_;  ///< By register.
};

}  // namespace ptxprobe::injector
