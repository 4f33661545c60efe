#include "injector/analysis/base_offsets.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

bool adds_constant(const Instruction& instruction) {
  if (instruction.opcode != "add" || instruction.guard || instruction.modifiers.size() != 1) {
    return false;
  }
  const std::string_view type = last_type(instruction);
  return (type == "s32" || type == "u32" || type == "s64" || type == "u64") &&
         instruction.operands.size() == 3 && instruction.operands[2].kind == OperandKind::kInteger;
}

void add_bases(const FunctionView& view, const BasicBlock& block, Bases& bases) {
  std::unordered_map<RegisterId, BaseOffset> known;
  const auto value_of = [&](const Operand& operand, size_t at) -> std::optional<BaseOffset> {
    if (operand.kind == OperandKind::kInteger) return BaseOffset{.offset = operand.bits()};
    const bool is_plain =
        operand.kind == OperandKind::kName || operand.kind == OperandKind::kAddress;
    if (!is_plain || operand.negated || !operand.component.empty()) return std::nullopt;
    const RegisterId id = view.symbols.register_id(operand.name, at);
    if (id == kNoRegister) return std::nullopt;
    BaseOffset value = known.try_emplace(id, BaseOffset{id}).first->second;
    value.offset += operand.bits();
    return value;
  };
  for (const auto& [at, instruction] : view.instructions(block)) {
    const std::vector<Operand>& operands = instruction.operands;
    const bool has_address =
        std::ranges::count(operands, OperandKind::kAddress, &Operand::kind) != 0;
    for (size_t i = 0; has_address && i < operands.size(); ++i) {
      if (const auto value = value_of(operands[i], at)) bases[{at, i}] = *value;
    }
    if (instruction.guard) {
      if (const auto value = value_of(name(instruction.guard->predicate), at))
        bases[{at, kGuardOperand}] = *value;
    }
    auto sum = adds_constant(instruction) ? value_of(operands[1], at) : std::nullopt;
    if (sum) sum->offset += operands[2].bits();
    for_each_write(instruction, [&](const Operand& written) {
      const RegisterId id = view.symbols.register_id(written.name, at);
      known[id] = sum && written.component.empty() ? *sum : BaseOffset{id, at};
    });
  }
}

}  // namespace

Bases find_bases(const FunctionView& view) {
  Bases bases;
  for (const BasicBlock& block : view.cfg.blocks()) add_bases(view, block, bases);
  return bases;
}

}  // namespace ptxprobe::injector
