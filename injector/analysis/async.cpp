#include "injector/analysis/async.h"

#include <algorithm>
#include <utility>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

bool is_work(const Instruction& instruction) {
  if (polls_mbarrier(instruction)) return false;
  const auto access = memory_access(instruction);
  return (access && access->space != Space::kParam) || is_call(instruction) ||
         is_wait(instruction) || is_matrix_multiply(instruction) || instruction.opcode == "cp" ||
         instruction.opcode == "mbarrier";
}

/// What a loop contains. `polls` and `sleeps` leave out its inner loops.
struct Contents {
  bool polls = false;
  bool sleeps = false;
  bool works = false;
};

}  // namespace

bool polls_mbarrier(const Instruction& instruction) {
  return instruction.opcode == "mbarrier" && !instruction.operands.empty() &&
         (instruction.has("try_wait") || instruction.has("test_wait"));
}

bool is_wait(const Instruction& instruction) {
  return instruction.opcode == "bar" || instruction.opcode == "barrier" ||
         (instruction.opcode == "wgmma" && instruction.has("wait_group")) ||
         polls_mbarrier(instruction);
}

bool reconverges_lanes(const Instruction& instruction) {
  return instruction.opcode.starts_with("bar") || instruction.opcode == "mbarrier" ||
         (instruction.has("sync") && !memory_access(instruction));
}

bool converges_warp(const Instruction& instruction) {
  if (instruction.guard || !instruction.has("sync")) return false;
  if (instruction.has("aligned") || is_aligned_barrier(instruction)) return true;
  if (instruction.opcode != "shfl" && instruction.opcode != "bar") return false;
  const Operand& mask = instruction.operands.back();
  return mask.kind == OperandKind::kInteger && static_cast<uint32_t>(mask.bits()) == UINT32_MAX;
}

bool is_aligned_barrier(const Instruction& instruction) {
  return !instruction.guard && instruction.opcode == "bar" && instruction.has("sync") &&
         !instruction.has("warp");
}

bool is_matrix_multiply(const Instruction& instruction) {
  return instruction.opcode == "mma" || instruction.has("mma") || instruction.has("mma_async");
}

SpinLoops::SpinLoops(const FunctionView& view) : view_(view), is_spin_(view.loops.loops().size()) {
  const std::vector<Loop>& loops = view.loops.loops();
  std::vector<Contents> contents(loops.size());
  for (const auto& [at, instruction] : view.instructions()) {
    const std::optional<LoopId> loop = view.loops.loop_of(view.cfg.block_of(at));
    if (!loop) continue;
    Contents& own = contents[*loop];
    own.polls |= polls_mbarrier(instruction);
    own.sleeps |= instruction.opcode == "nanosleep";
    own.works = own.works || is_work(instruction);
  }
  for (size_t id = loops.size(); id-- > 0;) {
    is_spin_[id] = contents[id].polls && !contents[id].works;
    if (!loops[id].parent) continue;
    Contents& outer = contents[*loops[id].parent];
    outer.works |= contents[id].works;
    outer.polls |= is_spin_[id] && outer.sleeps;  // It spins, then backs off.
  }
  for (size_t id = 0; id < loops.size(); ++id) {
    if (loops[id].parent && is_spin_[*loops[id].parent]) is_spin_[id] = true;
  }
}

bool SpinLoops::contains(BlockId block) const {
  const std::optional<LoopId> loop = view_.loops.loop_of(block);
  return loop && is_spin_[*loop];
}

bool SpinLoops::retries(BlockId block) const {
  const auto leads_in = [&](BlockId next) {
    const std::vector<BlockId>& after = view_.cfg.block(next).successors;
    return contains(next) || (after.size() == 1 && contains(after[0]));
  };
  return contains(block) || std::ranges::any_of(view_.cfg.block(block).successors, leads_in);
}

std::optional<LoopId> SpinLoops::work_loop(BlockId block) const {
  std::optional<LoopId> loop = view_.loops.loop_of(block);
  while (loop && is_spin_[*loop]) loop = view_.loops.loops()[*loop].parent;
  return loop;
}

std::optional<AsyncCopy> async_copy(const Instruction& instruction) {
  if (instruction.opcode != "cp") return std::nullopt;
  std::vector<Space> spaces;  // The destination's, then the source's, as the operands are.
  for (const std::string& modifier : instruction.modifiers) {
    if (const std::optional<Space> space = space_from(modifier)) spaces.push_back(*space);
  }
  const std::vector<Operand>& operands = instruction.operands;
  const bool is_tensor = instruction.has("tensor");
  if (spaces.size() != 2 || operands.size() < (is_tensor ? 2 : 3)) return std::nullopt;

  const size_t main_side = spaces[0] == Space::kGlobal ? 0 : 1;
  AsyncCopy copy{.space = spaces[main_side], .shared_address = 1 - main_side};
  if (main_side == 0)
    copy.kind = instruction.has("reduce") ? AccessKind::kAtomic : AccessKind::kStore;
  if (is_tensor) return copy;
  copy.address = main_side;
  copy.size = 2;
  if (instruction.has("bulk")) return copy;
  copy.lane_bytes = operands[2].value;
  if (operands.size() > (instruction.has("L2::cache_hint") ? 4 : 3)) copy.size = 3;
  return copy;
}

bool waits_for_all_wgmma(const Instruction& instruction) {
  return instruction.opcode == "wgmma" && instruction.has("wait_group") &&
         !instruction.operands.empty() && instruction.operands[0].value == 0;
}

WgmmaRegisters::WgmmaRegisters(const FunctionView& view) : view_(view) {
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

WgmmaRegisters::Shared WgmmaRegisters::after(size_t statement, Shared state) const {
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
  // For ptxas, the group starts here.
  if (instruction->opcode == "wgmma" && instruction->has("fence")) {
    const size_t end = view_.cfg.block(view_.cfg.block_of(statement)).end;
    for (const auto& [at, next] : instructions_of(view_.function, statement + 1, end)) {
      if (next.opcode != "wgmma") continue;
      if (!next.has("mma_async")) break;
      for_each_write(next, [&](const Operand& operand) { set(operand.name, at); });
    }
  }
  if (instruction->has("mma_async")) {
    writer = statement;
  } else if (instruction->opcode == "mov" && instruction->operands.size() == 2) {
    const auto source =
        state->find(view_.symbols.register_id(instruction->operands[1].name, statement));
    if (source != state->end()) writer = source->second;
  } else {  // A register that the program computes with is no longer in flight.
    for_each_read(*instruction, [&](const std::string& name) { set(name, std::nullopt); });
  }
  for_each_write(*instruction, [&](const Operand& operand) { set(operand.name, writer); });
  return changed ? changed : state;
}

}  // namespace ptxprobe::injector
