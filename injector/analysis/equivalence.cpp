#include "injector/analysis/equivalence.h"

#include <algorithm>
#include <unordered_map>

#include "injector/analysis/async.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Bounds the search, so that the whole is linear.
constexpr size_t kMaxBlocksBetween = 32;

bool is_aligned_barrier(const Instruction* instruction) {
  return instruction != nullptr && !instruction->guard && instruction->opcode == "bar" &&
         instruction->has("sync") && !instruction->has("warp");
}

class EquivalenceFinder {
 public:
  explicit EquivalenceFinder(const FunctionView& view)
      : view_(view), blocks_(view.cfg.size()), result_(view.function.body.size()) {}

  std::vector<Equivalence> run() {
    for (BlockId id = 0; id < view_.cfg.size(); ++id) split(id);
    if (view_.loops.has_irreducible_flow()) return std::move(result_);
    for (const BlockId id : view_.cfg.reverse_post_order()) join_dominator(id);
    return std::move(result_);
  }

 private:
  struct Block {
    bool has_call = false;
    bool starts_whole = false;  ///< With every lane of the warp that has not ended.
  };

  void split(BlockId id) {
    const BasicBlock& block = view_.cfg.block(id);
    blocks_[id].starts_whole = is_aligned_barrier(view_.instruction(view_.start_of(id))) ||
                               (id == 0 && view_.function.is_kernel && block.predecessors.empty());
    Equivalence current{block.begin, block.begin, block.begin};
    bool is_whole = blocks_[id].starts_whole;
    for (size_t at = block.begin; at < block.end; ++at) {
      result_[at] = current;
      const Instruction* instruction = view_.instruction(at);
      if (instruction == nullptr) continue;
      if (reconverges_lanes(*instruction)) {
        current.mask = at + 1;
        if (!is_whole) current.warps = at + 1;
        is_whole = is_whole || is_aligned_barrier(instruction);
      }
      if (!is_call(*instruction)) continue;
      current = {at + 1, at + 1, at + 1};
      blocks_[id].has_call = true;
      is_whole = false;
    }
  }

  /// Whether a lane that leaves `from` comes to `to` with no loop, call or exit on its way.
  bool always_leads(BlockId from, BlockId to) const {
    std::vector<BlockId> seen = {from};
    for (size_t i = 0; i < seen.size(); ++i) {
      const BasicBlock& block = view_.cfg.block(seen[i]);
      if (block.exits || blocks_[seen[i]].has_call || i == kMaxBlocksBetween ||
          view_.loops.loop_of(seen[i]) != view_.loops.loop_of(to)) {
        return false;
      }
      for (const BlockId next : block.successors) {
        if (view_.loops.dominators().dominates(next, seen[i])) return false;
        if (next != to && std::ranges::count(seen, next) == 0) seen.push_back(next);
      }
    }
    return true;
  }

  void join_dominator(BlockId id) {
    const std::optional<BlockId> dominator = view_.loops.dominators().immediate(id);
    if (!dominator || !always_leads(*dominator, id)) return;
    const BasicBlock& earlier = view_.cfg.block(*dominator);
    if (earlier.begin == earlier.end) return;
    const Equivalence first = result_[earlier.begin];
    const bool joins_warps = blocks_[*dominator].starts_whole && blocks_[id].starts_whole;
    const BasicBlock& block = view_.cfg.block(id);
    for (size_t at = block.begin; at < block.end && result_[at].lanes == block.begin; ++at) {
      result_[at].lanes = first.lanes;
      if (joins_warps) result_[at].warps = first.warps;
    }
  }

  const FunctionView& view_;
  std::vector<Block> blocks_;
  std::vector<Equivalence> result_;
};

bool adds_constant(const Instruction& instruction) {
  if (instruction.opcode != "add" || instruction.guard || instruction.modifiers.size() != 1) {
    return false;
  }
  const std::string_view type = last_type(instruction);
  return (type == "s32" || type == "u32" || type == "s64" || type == "u64") &&
         instruction.operands.size() == 3 && instruction.operands[2].kind == OperandKind::kInteger;
}

/// What the registers hold, on a walk through one basic block.
class RegisterValues {
 public:
  explicit RegisterValues(const SymbolTable& symbols) : symbols_(symbols) {}

  std::optional<BaseOffset> of(const Operand& operand, size_t at) const {
    if (operand.kind == OperandKind::kInteger) return BaseOffset{.offset = operand.bits()};
    const bool is_plain =
        operand.kind == OperandKind::kName || operand.kind == OperandKind::kAddress;
    if (!is_plain || operand.negated || !operand.component.empty()) return std::nullopt;
    const RegisterId id = symbols_.register_id(operand.name, at);
    if (id == kNoRegister) return std::nullopt;
    const auto found = known_.find(id);
    BaseOffset value = found != known_.end() ? found->second : BaseOffset{id};
    value.offset += operand.bits();
    return value;
  }

  void pass(const Instruction& instruction, size_t at) {
    std::optional<BaseOffset> sum;
    if (adds_constant(instruction)) sum = of(instruction.operands[1], at);
    if (sum) sum->offset += instruction.operands[2].bits();
    for_each_write(instruction, [&](const Operand& written) {
      const RegisterId id = symbols_.register_id(written.name, at);
      known_[id] = sum && written.component.empty() ? *sum : BaseOffset{id, at};
    });
  }

 private:
  const SymbolTable& symbols_;
  std::unordered_map<RegisterId, BaseOffset> known_;
};

}  // namespace

std::vector<Equivalence> find_equivalence(const FunctionView& view) {
  return EquivalenceFinder(view).run();
}

Bases::Bases(const FunctionView& view) {
  for (const BasicBlock& block : view.cfg.blocks()) {
    RegisterValues values(view.symbols);
    for (const auto& [at, instruction] : view.instructions(block)) {
      const auto& operands = instruction.operands;
      if (std::ranges::count(operands, OperandKind::kAddress, &Operand::kind) != 0) {
        for (size_t i = 0; i < operands.size(); ++i) {
          if (const auto value = values.of(operands[i], at)) operands_[{at, i}] = *value;
        }
      }
      values.pass(instruction, at);
    }
  }
}

std::optional<BaseOffset> Bases::find(size_t statement, size_t operand) const {
  const auto found = operands_.find({statement, operand});
  return found == operands_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ptxprobe::injector
