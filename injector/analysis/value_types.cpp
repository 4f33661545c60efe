#include "injector/analysis/value_types.h"

#include <algorithm>
#include <set>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::Element;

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

}  // namespace

void ValueTypes::add_holders(const Operand& operand, size_t statement,
                             std::vector<Operand>& holders) const {
  if (operand.kind == OperandKind::kVector || operand.kind == OperandKind::kPair) {
    for (const Operand& part : operand.elements) {
      if (part.kind != OperandKind::kSink || operand.kind == OperandKind::kVector) {
        add_holders(part, statement, holders);
      }
    }
    return;
  }
  const Symbol symbol = view_.symbols.resolve(operand.name, statement);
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

std::vector<NumberKind> ValueTypes::kinds_of(const std::vector<Operand>& holders,
                                             size_t statement) const {
  std::vector<NumberKind> kinds;
  std::set<NumberKind> known;
  for (const Operand& holder : holders) {
    const RegisterId id = view_.symbols.register_id(holder.name, statement);
    const bool is_constant = id == kNoRegister;
    NumberKind kind = is_constant ? NumberKind::Unknown : kinds_[id];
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

OperandElements ValueTypes::of_operand(size_t statement, size_t index) const {
  const Instruction& instruction = *view_.instruction(statement);
  const Typing typing = typing_of(instruction, index);
  std::vector<Operand> holders;
  add_holders(instruction.operands[index], statement, holders);
  const std::vector<NumberKind> kinds = kinds_of(holders, statement);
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
  const Typing typing{.type = std::string(type.empty() ? info.variable->type : type),
                      .is_packed = true};
  const std::optional<Layout> layout = layout_in_register(typing, type_bits(info.variable->type));
  if (!layout) return {};
  std::vector<Operand> holders;
  add_holders(name(info.name), statement, holders);
  OperandElements elements;
  for (const Operand& holder : holders) {
    add_elements(holder, *layout, is_untyped(layout->element), kinds_[id], elements);
  }
  return elements;
}

}  // namespace ptxprobe::injector
