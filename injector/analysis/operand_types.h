// The types that an instruction's text gives its operands.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "probes/term.h"
#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// The element type of that name ("f32"), if probes have one.
std::optional<probes::Element> element_named(std::string_view type);

/// Floats of 8 bits or fewer, such as e4m3. Probes read them as untyped bytes.
bool is_tiny_float(std::string_view type);

/// The numbers in one register.
struct Layout {
  probes::Element element{};
  uint32_t count = 1;

  uint32_t bits() const { return probes::bit_width(element) * count; }
};

std::optional<Layout> layout_of(std::string_view type);

/// What an instruction says of one operand.
struct Typing {
  std::string type;           ///< Empty if it says nothing.
  std::string_view fallback;  ///< The other type of a mixed-precision instruction.
  bool is_packed = false;     ///< As many as fit are in each register.
  bool takes_wider = false;   ///< A wider register holds it in its low bits.
};

Typing typing_of(const ptxparse::Instruction& instruction, size_t index);

/// Of a register of `bits` that is such an operand.
std::optional<Layout> layout_in_register(const Typing& typing, uint32_t bits);
/// Of an immediate, a special register or a symbol that is such an operand.
std::optional<Layout> layout_of_constant(const ptxparse::Instruction& instruction,
                                         const Typing& typing, const ptxparse::Operand& operand);

}  // namespace ptxprobe::injector
