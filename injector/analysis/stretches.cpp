#include "injector/analysis/stretches.h"

#include <algorithm>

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

class StretchFinder {
 public:
  explicit StretchFinder(const FunctionView& view)
      : view_(view), blocks_(view.cfg.size()), result_(view.function.body.size()) {}

  std::vector<Stretches> run() {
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
    Stretches current{block.begin, block.begin, block.begin};
    bool is_whole = blocks_[id].starts_whole;
    for (size_t at = block.begin; at < block.end; ++at) {
      result_[at] = current;
      const Instruction* instruction = view_.instruction(at);
      if (instruction == nullptr) continue;
      if (gathers_lanes(*instruction)) {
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
    const Stretches first = result_[earlier.begin];
    const bool joins_warps = blocks_[*dominator].starts_whole && blocks_[id].starts_whole;
    const BasicBlock& block = view_.cfg.block(id);
    for (size_t at = block.begin; at < block.end && result_[at].lanes == block.begin; ++at) {
      result_[at].lanes = first.lanes;
      if (joins_warps) result_[at].warps = first.warps;
    }
  }

  const FunctionView& view_;
  std::vector<Block> blocks_;
  std::vector<Stretches> result_;
};

}  // namespace

bool gathers_lanes(const Instruction& instruction) {
  return instruction.opcode.starts_with("bar") || instruction.opcode == "mbarrier" ||
         (instruction.has("sync") && !memory_access(instruction));
}

std::vector<Stretches> find_stretches(const FunctionView& view) {
  return StretchFinder(view).run();
}

}  // namespace ptxprobe::injector
