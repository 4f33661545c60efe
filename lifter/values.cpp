#include "lifter/values.h"

#include <algorithm>

namespace ptxprobe::lifter {

Values::Values(const Program& program) : program_(program), at_start_(program.blocks().size()) {
  for (NodeId id = 0; id < program.nodes().size(); ++id) {
    const bool is_reachable = program.blocks()[program.node(id).block].is_reachable;
    if (!is_reachable || program.instruction(id).guard.is_false()) continue;
    for (const RegisterId reg : written_registers(program.instruction(id))) {
      writes_[reg].push_back(definitions_.size());
      definitions_.push_back({.reg = reg, .node = id});
    }
  }
  place_phis();
  for (const BlockId id : program.order()) {
    if (id == 0) continue;
    for (RegisterId reg = 0; reg < kRegisterCount; ++reg) {
      ValueId& value = at_start_[id][reg];
      if (value == kUndefined && !writes_[reg].empty())
        value = at_end(program.blocks()[id].dominator, reg);
    }
  }
}

/// At the iterated dominance frontier of each register's writes.
void Values::place_phis() {
  const std::vector<Block>& blocks = program_.blocks();
  std::vector<std::vector<BlockId>> frontiers(blocks.size());
  for (const BlockId join : program_.order()) {
    for (BlockId id : blocks[join].predecessors) {
      for (; id != blocks[join].dominator; id = blocks[id].dominator) {
        if (!frontiers[id].empty() && frontiers[id].back() == join) break;
        frontiers[id].push_back(join);
      }
    }
  }
  for (RegisterId reg = 0; reg < kRegisterCount; ++reg) {
    std::vector<BlockId> work;
    for (const ValueId write : writes_[reg]) {
      const BlockId block = program_.node(definitions_[write].node).block;
      if (work.empty() || work.back() != block) work.push_back(block);
    }
    while (!work.empty()) {
      const BlockId id = work.back();
      work.pop_back();
      for (const BlockId join : frontiers[id]) {
        if (at_start_[join][reg] != kUndefined) continue;
        at_start_[join][reg] = definitions_.size();
        definitions_.push_back({.reg = reg, .is_phi = true, .node = blocks[join].begin});
        work.push_back(join);
      }
    }
  }
}

ValueId Values::before(NodeId node, RegisterId reg) const {
  const BlockId block = program_.node(node).block;
  return node == program_.blocks()[block].begin ? at_start_[block][reg] : after(node - 1, reg);
}

ValueId Values::after(NodeId node, RegisterId reg) const {
  const BlockId block = program_.node(node).block;
  const std::vector<ValueId>& writes = writes_[reg];
  const auto later = std::ranges::upper_bound(
      writes, node, {}, [&](ValueId each) { return definitions_[each].node; });
  const bool is_here =
      later != writes.begin() && program_.node(definitions_[later[-1]].node).block == block;
  return is_here ? later[-1] : at_start_[block][reg];
}

Condition Values::guard_of(NodeId node) const {
  const Operand& guard = program_.instruction(node).guard;
  if (guard.reg == kTrue) return {};
  return {before(node, guard.reg), guard.inverted};
}

ValueId Values::seen_under(ValueId value, Condition lanes) const {
  while (lanes.predicate && value != kUndefined && !definitions_[value].is_phi &&
         guard_of(definitions_[value].node) == lanes.opposite()) {
    value = before(definitions_[value].node, definitions_[value].reg);
  }
  return value;
}

bool Values::is_written_under(ValueId value, Condition lanes) const {
  if (value == kUndefined || definitions_[value].is_phi) return false;
  const Condition guard = guard_of(definitions_[value].node);
  return !guard.predicate || guard == lanes;
}

Origin Values::origin(ValueId value, Condition lanes) const {
  for (;;) {
    value = seen_under(value, lanes);
    if (!is_written_under(value, lanes) || is_predicate(definitions_[value].reg)) return {value};
    const NodeId node = definitions_[value].node;
    const Instruction& instruction = program_.instruction(node);
    if (instruction.mnemonic() == "CS2R" && instruction.operands[1].suffix == "SRZ")
      return {.constant = 0};
    const Operand* source = instruction.opcode.ends_with("MOV.64") ? &instruction.operands[1]
                                                                   : copied_operand(instruction);
    if (source == nullptr || source->kind == Operand::Kind::Constant) return {value};
    const uint32_t word =
        instruction.has("64") ? definitions_[value].reg - instruction.operands[0].reg : 0;
    if (source->kind != Operand::Kind::Register || source->is_zero())
      return {.constant = source->value >> 32 * word};
    value = before(node, source->reg + word);
  }
}

Origin Values::origin(NodeId node, const Operand& operand, uint32_t word, Condition lanes) const {
  if (operand.kind == Operand::Kind::Integer) return {.constant = operand.value >> 32 * word};
  if (operand.is_zero()) return {.constant = 0};
  if (operand.kind != Operand::Kind::Register && operand.kind != Operand::Kind::Predicate)
    return {};
  return origin(before(node, operand.reg + word), lanes);
}

std::optional<NodeId> Values::maker(const Origin& origin, Condition lanes) const {
  if (!is_written_under(origin.value, lanes)) return std::nullopt;
  return definitions_[origin.value].node;
}

const Operand* copied_operand(const Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const std::vector<Operand>& operands = instruction.operands;
  if (opcode == "MOV" || opcode == "UMOV" || opcode == "R2UR") return &operands.back();
  // ptxas also moves with a multiply-add of zeros, to use a pipe that is idle.
  const bool is_integer = opcode == "IMAD.MOV" || opcode == "IMAD.MOV.U32" || opcode == "IMAD.U32";
  const bool is_half = (opcode == "HFMA2" || opcode == "HFMA2.MMA") && operands[1].minus &&
                       !operands[2].minus && operands[3].kind == Operand::Kind::Float;
  if (!is_integer && !is_half) return nullptr;
  return operands[1].is_zero() && operands[2].is_zero() && !operands[3].minus ? &operands[3]
                                                                              : nullptr;
}

}  // namespace ptxprobe::lifter
