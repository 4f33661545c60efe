// Saves a site's addresses, sizes and operands.
#include <algorithm>

#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

using namespace ptxparse;

Operand SiteInputs::half_of(const Operand& source, uint32_t index) {
  const std::vector<Operand> halves = {registers_.take("b64"), registers_.take("b64")};
  out_.add("mov.b128", {vector_of(halves), source});
  return halves[index];
}

Operand SiteInputs::widen(const Operand& source, uint32_t bits) {
  if (bits == 1)
    return make(
        "selp.b64", "b64",
        {integer(source.negated ? 0 : 1), integer(source.negated ? 1 : 0), name(source.name)});
  if (bits == 128) return half_of(source, 0);
  const std::string size = std::to_string(bits);
  // There is no 8-bit mov, and cvt takes no float register.
  const Operand copy = bits == 8 ? source : make("mov.b" + size, "b" + size, {source});
  return bits == 64 ? copy : make("cvt.u64.u" + size, "b64", {copy});
}

uint32_t SiteInputs::register_bits(const Operand& operand) const {
  const Symbol symbol = context_.view.symbols.resolve(operand.name, site_.statement);
  return symbol.kind == SymbolKind::kRegister ? type_bits(symbol.variable->type) : 0;
}

Operand SiteInputs::address(size_t index, Space space) {
  const Operand& operand = site_.instruction->operands[index];
  Operand base = name(operand.name);
  base.component = operand.component;
  Operand result;
  if (operand.kind == OperandKind::kElement) {
    result = make("mov.u64", "b64", {operand});
  } else if (operand.name.empty()) {
    result = make("mov.u64", "b64", {integer(operand.value)});
  } else {
    const uint32_t bits = register_bits(base);
    result = bits != 0 ? widen(base, bits) : make("mov.u64", "b64", {base});
    if (operand.value != 0) out_.add("add.s64", {result, result, integer(operand.value)});
  }
  if (space == Space::kShared || space == Space::kLocal) {
    out_.add("and.b64", {result, result, integer(UINT32_MAX)});
  } else if (space == Space::kConst) {
    out_.add("cvta.const.u64", {result, result});
  }
  return result;
}

Operand SiteInputs::copy_size() {
  const Operand& size = site_.instruction->operands[*site_.size_operand()];
  const uint32_t bits = register_bits(size);
  if (bits == 0) return make("mov.u64", "b64", {size});
  if (bits > 1) return widen(size, bits);
  const Operand whole = integer(site_.copy->lane_bytes);
  return make(
      "selp.b64", "b64",
      {size.negated ? whole : integer(0), size.negated ? integer(0) : whole, name(size.name)});
}

Operand SiteInputs::element(const Port& port) {
  OperandElements& elements = elements_[{port.field, port.offset}];
  if (elements.empty()) {
    elements = operand_elements(context_.code.sites, site_, port.field, port.offset);
  }
  const auto& [own_holder, type, position, is_type_unknown] = elements.at(port.index);
  const uint32_t element_bits = probes::bit_width(type);
  const uint32_t bits = register_bits(own_holder);
  const Operand holder = context_.shadows.stand_in(own_holder, site_.statement);
  if (bits == 128) return half_of(holder, position);

  Operand result;
  if (bits != 0) {
    result = widen(holder, bits);  // The register may be wider than the element.
  } else if (holder.kind == OperandKind::kInteger) {
    result = make("mov.u64", "b64", {holder});
  } else {
    const uint32_t width = std::max(element_bits, 16U);
    const std::string size = std::to_string(width);
    const char* opcode = holder.kind == OperandKind::kFloat ? "mov.f" : "mov.u";
    result = widen(make(opcode + size, "b" + size, {holder}), width);
  }
  if (position != 0) {
    out_.add("shr.u64", {result, result, integer(int64_t{position} * element_bits)});
  }
  if (element_bits < 64 && element_bits != bits) {
    out_.add("and.b64", {result, result, integer((int64_t{1} << element_bits) - 1)});
  }
  return result;
}

}  // namespace ptxprobe::injector
