#include "injector/analysis/accumulators.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ptxparse/facts.h"

namespace ptxprobe::injector {

using namespace ptxparse;

bool waits_for_all_wgmma(const Instruction& instruction) {
  return instruction.opcode == "wgmma" && instruction.has("wait_group") &&
         !instruction.operands.empty() && instruction.operands[0].value == 0;
}

Accumulators::Accumulators(const FunctionView& view) : view_(view) {
  const bool has_wgmma = has_instruction(
      view.function, [](const Instruction& instruction) { return instruction.opcode == "wgmma"; });
  if (!has_wgmma) return;

  before_.assign(view.function.body.size(), none_);
  std::vector<InFlight> entering(view.cfg.size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (const BlockId id : view.cfg.reverse_post_order()) {
      const BasicBlock& block = view.cfg.block(id);
      Shared state = std::make_shared<InFlight>(entering[id]);
      for (size_t at = block.begin; at < block.end; ++at) {
        before_[at] = state;
        state = after(at, std::move(state));
      }
      for (const BlockId next : block.successors) {
        for (const auto& entry : *state) grew |= entering[next].insert(entry).second;
      }
    }
  }
}

const Accumulators::InFlight& Accumulators::before(size_t statement) const {
  return statement < before_.size() ? *before_[statement] : *none_;
}

Accumulators::Shared Accumulators::after(size_t statement, Shared state) const {
  const Instruction* instruction = view_.instruction(statement);
  if (instruction == nullptr) return state;
  if (waits_for_all_wgmma(*instruction)) return none_;

  std::shared_ptr<InFlight> changed;
  const auto set = [&](const std::string& name, std::optional<size_t> writer) {
    const RegisterId id = view_.symbols.register_id(name, statement);
    if (id == kNoRegister || (!writer && !state->contains(id))) return;
    if (!changed) changed = std::make_shared<InFlight>(*state);
    changed->erase(id);
    if (writer) changed->emplace(id, *writer);
  };
  std::optional<size_t> writer;
  if (instruction->opcode == "wgmma" && instruction->has("fence")) {  // ptxas counts from here.
    const size_t end = view_.cfg.block(view_.cfg.block_of(statement)).end;
    for (size_t at = statement + 1; at < end; ++at) {
      const Instruction* next = view_.instruction(at);
      if (next == nullptr || next->opcode != "wgmma") continue;
      if (!next->has("mma_async")) break;
      for_each_write(*next, [&](const Operand& operand) { set(operand.name, at); });
    }
  }
  if (instruction->has("mma_async")) {
    writer = statement;
  } else if (instruction->opcode == "mov" && instruction->operands.size() == 2) {
    const auto source =
        state->find(view_.symbols.register_id(instruction->operands[1].name, statement));
    if (source != state->end()) writer = source->second;
  } else {  // What the program computes with has arrived.
    for_each_read(*instruction, [&](const std::string& name) { set(name, std::nullopt); });
  }
  for_each_write(*instruction, [&](const Operand& operand) { set(operand.name, writer); });
  return changed ? changed : state;
}

}  // namespace ptxprobe::injector
