#include "injector/analysis/value_types.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::Element;

/// The numbers in one register.
struct Layout {
  Element element{};
  uint32_t count = 1;

  uint32_t bits() const { return probes::bit_width(element) * count; }
};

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

/// Of an operand that is a register of `bits`.
std::optional<Layout> layout_in_register(const StatedType& typing, uint32_t bits) {
  if (bits == 1) return Layout{Element::B8};
  if (const std::optional<Layout> own = layout_of(typing.type); own && own->bits() <= bits) {
    if (typing.is_packed) return Layout{own->element, bits / probes::bit_width(own->element)};
    if (typing.takes_wider || own->bits() == bits) return own;
  }
  if (const auto other = layout_of(typing.fallback); other && other->bits() == bits) return other;
  const bool is_integer = typing.type.starts_with('u') || typing.type.starts_with('s');
  return layout_of((is_integer && bits <= 64 ? typing.type[0] : 'b') + std::to_string(bits));
}

/// Of an operand that is an immediate, a special register or a symbol.
std::optional<Layout> layout_of_constant(const Instruction& instruction, const StatedType& typing,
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

bool is_untyped(Element element) { return element <= Element::B64; }
bool is_float(Element element) { return element >= Element::F16; }

/// The floats that `bits` hold, if they are whole ones.
std::optional<Layout> floats_in(uint32_t bits, NumberKind kind) {
  std::optional<Element> element;
  if (kind == NumberKind::F16) element = Element::F16;
  // Half of a single is how a bf16 is widened and cut.
  if (kind == NumberKind::BF16 || (kind == NumberKind::F32 && bits == 16)) element = Element::BF16;
  if (kind == NumberKind::F32 && bits != 16) element = Element::F32;
  if (kind == NumberKind::F64) element = Element::F64;
  if (!element || bits < probes::bit_width(*element) || bits > 64) return std::nullopt;
  return Layout{*element, bits / probes::bit_width(*element)};
}

/// Adds the numbers in `holder`. The `stated` layout stands unless it `may_differ`.
void add_elements(const Operand& holder, Layout stated, bool may_differ, NumberKind kind,
                  OperandElements& elements) {
  const std::optional<Layout> inferred = may_differ ? floats_in(stated.bits(), kind) : std::nullopt;
  const Layout layout = inferred.value_or(stated);
  const bool is_unknown = may_differ && !is_float(layout.element) && kind != NumberKind::Integer;
  for (uint32_t i = 0; i < layout.count; ++i) {
    elements.push_back({holder, layout.element, i, is_unknown});
  }
}

/// Adds the scalar registers, immediates and symbols that make up the operand.
void add_holders(const SymbolTable& symbols, const Operand& operand, size_t statement,
                 std::vector<Operand>& holders) {
  if (operand.kind == OperandKind::kVector || operand.kind == OperandKind::kPair) {
    for (const Operand& part : operand.elements) {
      if (part.kind != OperandKind::kSink || operand.kind == OperandKind::kVector) {
        add_holders(symbols, part, statement, holders);
      }
    }
    return;
  }
  const Symbol symbol = symbols.resolve(operand.name, statement);
  const bool is_register =
      operand.kind == OperandKind::kName && symbol.kind == SymbolKind::kRegister;
  if (is_register &&
      symbol.variable->vector_width == 1) {  // Without a video instruction's selector.
    holders.push_back(operand.negated ? negated(operand.name) : name(operand.name));
  } else if (!is_register || !operand.component.empty()) {
    holders.push_back(operand);
  } else {
    for (uint32_t i = 0; i < std::min<uint32_t>(symbol.variable->vector_width, 4); ++i) {
      holders.push_back(name(operand.name + '.' + "xyzw"[i]));
    }
  }
}

/// A holder of unknown kind takes that of the others, if they agree.
std::vector<NumberKind> kinds_of(const SymbolTable& symbols, const std::vector<Operand>& holders,
                                 size_t statement, const std::vector<NumberKind>& by_register) {
  std::vector<NumberKind> kinds;
  std::set<NumberKind> known;
  for (const Operand& holder : holders) {
    const RegisterId id = symbols.register_id(holder.name, statement);
    NumberKind kind = id == kNoRegister ? NumberKind::Unknown : by_register[id];
    if (holder.kind == OperandKind::kFloat)
      kind = holder.width == 32 ? NumberKind::F32 : NumberKind::F64;
    if (kinds.emplace_back(kind) != NumberKind::Unknown) known.insert(kind);
  }
  if (known.size() == 1) std::ranges::replace(kinds, NumberKind::Unknown, *known.begin());
  for (size_t i = 0; i < holders.size(); ++i) {
    const bool is_zero = holders[i].kind == OperandKind::kInteger && holders[i].value == 0;
    if (is_zero && kinds[i] == NumberKind::Unknown) kinds[i] = NumberKind::Integer;
  }
  return kinds;
}

}  // namespace

OperandElements ValueTypes::of_operand(size_t statement, size_t index) const {
  const Instruction& instruction = *view_.instruction(statement);
  const StatedType typing = stated_type_of(instruction, index);
  std::vector<Operand> holders;
  add_holders(view_.symbols, instruction.operands[index], statement, holders);
  const std::vector<NumberKind> kinds = kinds_of(view_.symbols, holders, statement, kinds_);
  const bool is_moved = only_moves_data(instruction);

  OperandElements elements;
  for (size_t i = 0; i < holders.size(); ++i) {
    const Symbol symbol = view_.symbols.resolve(holders[i].name, statement);
    const bool is_register =
        holders[i].kind == OperandKind::kName && symbol.kind == SymbolKind::kRegister;
    const std::optional<Layout> layout =
        is_register ? layout_in_register(typing, type_bits(symbol.variable->type))
                    : layout_of_constant(instruction, typing, holders[i]);
    if (!layout) return {};
    const bool is_predicate = is_register && symbol.variable->type == "pred";
    const bool may_differ = !is_predicate && (is_moved || is_untyped(layout->element));
    add_elements(holders[i], *layout, may_differ, kinds[i], elements);
  }
  return elements;
}

OperandElements ValueTypes::of_register(RegisterId id, size_t statement,
                                        std::string_view type) const {
  const Register& info = view_.symbols.register_info(id);
  const StatedType typing{.type = std::string(type.empty() ? info.variable->type : type),
                          .is_packed = true};
  const std::optional<Layout> layout = layout_in_register(typing, type_bits(info.variable->type));
  if (!layout) return {};
  std::vector<Operand> holders;
  add_holders(view_.symbols, name(info.name), statement, holders);
  OperandElements elements;
  for (const Operand& holder : holders) {
    add_elements(holder, *layout, is_untyped(layout->element), kinds_[id], elements);
  }
  return elements;
}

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

StatedType stated_type_of(const Instruction& instruction, size_t index) {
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
  StatedType typing{
      .type = std::string(takes_first ? types.front() : types.back()),
      .fallback = types.front(),
      .is_packed = opcode == "wmma",
      .takes_wider = opcode == "ld" || opcode == "ldu" || opcode == "st" || opcode == "cvt"};
  if (instruction.has("wide") && (index == 0 || index == 3)) {
    typing.type = typing.type[0] + std::to_string(2 * type_bits(typing.type));
  }
  return typing;
}

}  // namespace ptxprobe::injector
