// Factories for tree nodes.
#include "ptxparse/builder.h"

#include <bit>
#include <utility>

namespace ptxparse {

Operand name(std::string_view text, int64_t offset) {
  const size_t dot = text.find('.');
  Operand operand{
      .kind = OperandKind::kName, .value = offset, .name = std::string(text.substr(0, dot))};
  if (dot != std::string_view::npos) operand.component = Component(text.substr(dot + 1));
  return operand;
}

Operand negated(std::string_view predicate) {
  Operand operand = name(predicate);
  operand.negated = true;
  return operand;
}

Operand integer(int64_t value) { return {.kind = OperandKind::kInteger, .value = value}; }

Operand unsigned_integer(uint64_t value) {
  return {.kind = OperandKind::kInteger, .is_unsigned = true, .value = static_cast<int64_t>(value)};
}

Operand float32(float value) {
  return {.kind = OperandKind::kFloat, .width = 32, .value = std::bit_cast<uint32_t>(value)};
}

Operand float64(double value) {
  return {.kind = OperandKind::kFloat, .width = 64, .value = std::bit_cast<int64_t>(value)};
}

Operand address(std::string_view base, int64_t offset) {
  Operand operand = name(base, offset);
  operand.kind = OperandKind::kAddress;
  return operand;
}

Operand vector_of(std::vector<Operand> elements) {
  return {.kind = OperandKind::kVector, .elements = std::move(elements)};
}

Operand list_of(std::vector<Operand> elements) {
  return {.kind = OperandKind::kList, .elements = std::move(elements)};
}

Operand pair_of(Operand first, Operand second) {
  return {.kind = OperandKind::kPair, .elements = {std::move(first), std::move(second)}};
}

Operand sink() { return {.kind = OperandKind::kSink}; }

Instruction make_instruction(std::string_view opcode, std::vector<Operand> operands) {
  size_t dot = opcode.find('.');
  Instruction instruction{.opcode = std::string(opcode.substr(0, dot)),
                          .operands = std::move(operands)};
  while (dot != std::string_view::npos) {
    opcode.remove_prefix(dot + 1);
    dot = opcode.find('.');
    instruction.modifiers.emplace_back(opcode.substr(0, dot));
  }
  return instruction;
}

Instruction guarded(std::string_view predicate, Instruction instruction, bool negate) {
  instruction.guard = Guard{std::string(predicate), negate};
  return instruction;
}

Instruction make_call(std::string_view callee, std::vector<Operand> returns,
                      std::vector<Operand> arguments) {
  Instruction call = make_instruction("call");
  if (!returns.empty()) call.operands.push_back(list_of(std::move(returns)));
  call.operands.push_back(name(callee));
  call.operands.push_back(list_of(std::move(arguments)));
  return call;
}

Label make_label(std::string_view label) { return {std::string(label), {}}; }

Variable make_variable(Space space, std::string_view type, std::string_view variable) {
  return {.space = space, .type = std::string(type), .name = std::string(variable)};
}

Variable make_register(std::string_view type, std::string_view variable) {
  return make_variable(Space::kReg, type, variable);
}

Variable make_registers(std::string_view type, std::string_view prefix, uint32_t count) {
  Variable result = make_register(type, prefix);
  result.count = count;
  return result;
}

Variable make_param(std::string_view type, std::string_view variable) {
  return make_variable(Space::kParam, type, variable);
}

Variable make_bytes(Space space, std::string_view variable, uint64_t size, uint32_t align) {
  Variable result = make_variable(space, "b8", variable);
  result.align = align;
  result.dimensions = {size};
  return result;
}

}  // namespace ptxparse
