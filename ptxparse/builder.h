// Short factories for tree nodes: `make_instruction("mov.b64", {name("%a"), integer(1)})`.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/names.h"

namespace ptxparse {

/// A register, variable, label or function. "%tid.x" is split into name and component.
inline Operand name(std::string_view text, int64_t offset = 0) {
  const size_t dot = text.find('.');
  Operand operand{
      .kind = OperandKind::kName, .value = offset, .name = std::string(text.substr(0, dot))};
  if (dot != std::string_view::npos) operand.component = Component(text.substr(dot + 1));
  return operand;
}

/// `!predicate`.
inline Operand negated(std::string_view predicate) {
  Operand operand = name(predicate);
  operand.negated = true;
  return operand;
}

inline Operand integer(int64_t value) { return {.kind = OperandKind::kInteger, .value = value}; }
inline Operand unsigned_integer(uint64_t value) {
  return {.kind = OperandKind::kInteger, .is_unsigned = true, .value = static_cast<int64_t>(value)};
}

inline Operand float32(float value) {
  return {.kind = OperandKind::kFloat, .width = 32, .value = std::bit_cast<uint32_t>(value)};
}

inline Operand float64(double value) {
  return {.kind = OperandKind::kFloat, .width = 64, .value = std::bit_cast<int64_t>(value)};
}

/// `[base+offset]`; an empty base gives an absolute address.
inline Operand address(std::string_view base, int64_t offset = 0) {
  Operand operand = name(base, offset);
  operand.kind = OperandKind::kAddress;
  return operand;
}

/// `{a, b}`.
inline Operand vector_of(std::vector<Operand> elements) {
  return {.kind = OperandKind::kVector, .elements = std::move(elements)};
}

/// `(a, b)`.
inline Operand list_of(std::vector<Operand> elements) {
  return {.kind = OperandKind::kList, .elements = std::move(elements)};
}

/// `first|second`.
inline Operand pair_of(Operand first, Operand second) {
  return {.kind = OperandKind::kPair, .elements = {std::move(first), std::move(second)}};
}

/// `_`.
inline Operand sink() { return {.kind = OperandKind::kSink}; }

/// `opcode` carries its modifiers: "ld.global.f32".
inline Instruction make_instruction(std::string_view opcode, std::vector<Operand> operands = {}) {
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

/// `instruction` under `@predicate` or `@!predicate`.
inline Instruction guarded(std::string_view predicate, Instruction instruction,
                           bool negate = false) {
  instruction.guard = Guard{std::string(predicate), negate};
  return instruction;
}

/// `call (returns), callee, (arguments);`
inline Instruction make_call(std::string_view callee, std::vector<Operand> returns,
                             std::vector<Operand> arguments) {
  Instruction call = make_instruction("call");
  if (!returns.empty()) call.operands.push_back(list_of(std::move(returns)));
  call.operands.push_back(name(callee));
  call.operands.push_back(list_of(std::move(arguments)));
  return call;
}

inline Label make_label(std::string_view label) { return {std::string(label), {}}; }

/// `.space .type name`.
inline Variable make_variable(Space space, std::string_view type, std::string_view variable) {
  return {.space = space, .type = std::string(type), .name = std::string(variable)};
}

/// `.reg .type name`.
inline Variable make_register(std::string_view type, std::string_view variable) {
  return make_variable(Space::kReg, type, variable);
}

/// `.reg .type prefix<count>`.
inline Variable make_registers(std::string_view type, std::string_view prefix, uint32_t count) {
  Variable result = make_register(type, prefix);
  result.count = count;
  return result;
}

/// `.param .type name`.
inline Variable make_param(std::string_view type, std::string_view variable) {
  return make_variable(Space::kParam, type, variable);
}

/// `.space .align align .b8 name[size]`.
inline Variable make_bytes(Space space, std::string_view variable, uint64_t size, uint32_t align) {
  Variable result = make_variable(space, "b8", variable);
  result.align = align;
  result.dimensions = {size};
  return result;
}

}  // namespace ptxparse
