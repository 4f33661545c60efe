#include "injector/analysis/operand_types.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "ptxparse/facts.h"

namespace ptxprobe::injector {

using namespace ptxparse;
using probes::Element;

std::optional<Element> element_named(std::string_view type) {
  for (int i = 0; i <= static_cast<int>(Element::F64); ++i) {
    if (probes::to_string(static_cast<Element>(i)) == type) return static_cast<Element>(i);
  }
  return std::nullopt;
}

bool is_tiny_float(std::string_view type) {
  if (type.starts_with("ue")) type.remove_prefix(1);
  return type.size() >= 4 && type[0] == 'e' && std::isdigit(type[1]) != 0;
}

std::optional<Layout> layout_of(std::string_view type) {
  const uint32_t count = type.ends_with("x4") ? 4 : type.ends_with("x2") ? 2 : 1;
  if (is_tiny_float(type) || type == "s4" || type == "u4" || type == "b1")
    return Layout{Element::B8, count};
  if (type == "b128") return Layout{Element::B64, 2};
  if (type == "tf32") return Layout{Element::F32};
  const std::optional<Element> element =
      element_named(count == 1 ? type : type.substr(0, type.size() - 2));
  return element ? std::optional(Layout{*element, count}) : std::nullopt;
}

Typing typing_of(const Instruction& instruction, size_t index) {
  std::vector<std::string_view> types;
  for (const std::string& modifier : instruction.modifiers) {
    if (layout_of(modifier)) types.emplace_back(modifier);
  }
  if (types.empty()) return {};
  const std::string& opcode = instruction.opcode;
  if (opcode == "mma" || (opcode == "wmma" && instruction.has("mma"))) {
    if (types.size() == 2) types.insert(types.begin() + 1, 2, "f16");
    return {.type = std::string(index < std::min<size_t>(types.size(), 4) ? types[index] : "b32"),
            .is_packed = true};
  }
  const bool takes_first = index == 0 || (opcode == "slct" && index < 3);
  Typing typing{
      .type = std::string(takes_first ? types.front() : types.back()),
      .fallback = types.front(),
      .is_packed = opcode == "wmma",
      .takes_wider = opcode == "ld" || opcode == "ldu" || opcode == "st" || opcode == "cvt"};
  if (instruction.has("wide") && (index == 0 || index == 3)) {
    typing.type = typing.type[0] + std::to_string(2 * type_bits(typing.type));
  }
  return typing;
}

std::optional<Layout> layout_in_register(const Typing& typing, uint32_t bits) {
  if (bits == 1) return Layout{Element::B8};
  if (const std::optional<Layout> own = layout_of(typing.type); own && own->bits() <= bits) {
    if (typing.is_packed) return Layout{own->element, bits / probes::bit_width(own->element)};
    if (typing.takes_wider || own->bits() == bits) return own;
  }
  if (const auto other = layout_of(typing.fallback); other && other->bits() == bits) return other;
  const bool is_integer = typing.type.starts_with('u') || typing.type.starts_with('s');
  return layout_of((is_integer && bits <= 64 ? typing.type[0] : 'b') + std::to_string(bits));
}

std::optional<Layout> layout_of_constant(const Instruction& instruction, const Typing& typing,
                                         const Operand& operand) {
  const std::optional<Layout> own = layout_of(typing.type);
  if (operand.kind == OperandKind::kFloat) {
    const uint32_t bits = own && own->bits() >= 32 ? own->bits() : operand.width;
    return Layout{bits == 32 ? Element::F32 : Element::F64};
  }
  if (operand.kind == OperandKind::kInteger) {
    return own && own->bits() <= 64 ? own : Layout{Element::S64};
  }
  // A special register or a symbol, which a `mov` of the same size can fetch.
  const bool is_moved =
      instruction.opcode == "mov" || instruction.opcode == "cvt" || memory_access(instruction);
  const bool is_whole_vector = instruction.has("v2") || instruction.has("v4");
  return operand.kind == OperandKind::kName && is_moved && !is_whole_vector ? own : std::nullopt;
}

}  // namespace ptxprobe::injector
