#include "injector/analysis/bases.h"

#include <algorithm>
#include <unordered_map>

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

/// What the registers hold, on a walk through one basic block.
class Values {
 public:
  explicit Values(const SymbolTable& symbols) : symbols_(symbols) {}

  std::optional<Based> of(const Operand& operand, size_t at) const {
    if (operand.kind == OperandKind::kInteger) return Based{.offset = operand.bits()};
    const bool is_plain =
        operand.kind == OperandKind::kName || operand.kind == OperandKind::kAddress;
    if (!is_plain || operand.negated || !operand.component.empty()) return std::nullopt;
    const RegisterId id = symbols_.register_id(operand.name, at);
    if (id == kNoRegister) return std::nullopt;
    const auto found = known_.find(id);
    Based value = found != known_.end() ? found->second : Based{id};
    value.offset += operand.bits();
    return value;
  }

  void pass(const Instruction& instruction, size_t at) {
    std::optional<Based> sum;
    if (adds_constant(instruction)) sum = of(instruction.operands[1], at);
    if (sum) sum->offset += instruction.operands[2].bits();
    for_each_write(instruction, [&](const Operand& written) {
      const RegisterId id = symbols_.register_id(written.name, at);
      known_[id] = sum && written.component.empty() ? *sum : Based{id, at};
    });
  }

 private:
  const SymbolTable& symbols_;
  std::unordered_map<RegisterId, Based> known_;
};

}  // namespace

Bases::Bases(const FunctionView& view) {
  for (const BasicBlock& block : view.cfg.blocks()) {
    Values values(view.symbols);
    for (size_t at = block.begin; at < block.end; ++at) {
      const Instruction* instruction = view.instruction(at);
      if (instruction == nullptr) continue;
      const auto& operands = instruction->operands;
      if (std::ranges::count(operands, OperandKind::kAddress, &Operand::kind) != 0) {
        for (size_t i = 0; i < operands.size(); ++i) {
          if (const auto value = values.of(operands[i], at)) operands_[{at, i}] = *value;
        }
      }
      values.pass(*instruction, at);
    }
  }
}

std::optional<Based> Bases::find(size_t statement, size_t operand) const {
  const auto found = operands_.find({statement, operand});
  return found == operands_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ptxprobe::injector
