#include "injector/analysis/equivalence.h"

#include <algorithm>
#include <optional>

#include "injector/analysis/async.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Bounds each search, which keeps the analysis linear.
constexpr size_t kMaxBlocksBetween = 32;

}  // namespace

ControlEquivalence::ControlEquivalence(const FunctionView& view)
    : view_(view), blocks_(view.cfg.size()), classes_(view.function.body.size()) {
  for (BlockId id = 0; id < view_.cfg.size(); ++id) split(id);
  if (view_.loops.has_irreducible_flow()) return;
  for (const BlockId id : view_.cfg.reverse_post_order()) join_dominator(id);
}

void ControlEquivalence::split(BlockId id) {
  const BasicBlock& block = view_.cfg.block(id);
  const Instruction* first = view_.instruction(view_.start_of(id));
  blocks_[id].starts_converged =
      (first != nullptr && is_aligned_barrier(*first)) ||
      (id == 0 && view_.function.is_kernel && block.predecessors.empty());
  Equivalence current{block.begin, block.begin, block.begin};
  bool is_converged = blocks_[id].starts_converged;
  // A matrix multiply is undefined unless the warp is whole, and no lane ends within a block.
  const bool is_whole = std::ranges::any_of(view_.instructions(block), [](const auto& entry) {
    return !entry.second.guard && entry.second.has("aligned") && is_matrix_multiply(entry.second);
  });
  for (size_t at = block.begin; at < block.end; ++at) {
    current.has_all_lanes = is_whole && is_converged;
    classes_[at] = current;
    const Instruction* instruction = view_.instruction(at);
    if (instruction == nullptr) continue;
    if (!is_converged && reconverges_lanes(*instruction)) {
      current.mask = current.warps = at + 1;
      is_converged = converges_warp(*instruction);
    }
    if (!is_call(*instruction)) continue;
    current = {at + 1, at + 1, at + 1};
    blocks_[id].has_call = true;
    is_converged = false;
  }
  blocks_[id].last_mask = current.mask;
}

bool ControlEquivalence::always_leads(BlockId from, BlockId to) const {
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

void ControlEquivalence::join_dominator(BlockId id) {
  const std::optional<BlockId> dominator = view_.loops.dominators().immediate(id);
  if (!dominator || !always_leads(*dominator, id)) return;
  const BasicBlock& earlier = view_.cfg.block(*dominator);
  if (earlier.begin == earlier.end) return;
  const Equivalence first = classes_[earlier.begin];
  const bool joins_warps = blocks_[*dominator].starts_converged && blocks_[id].starts_converged;
  const BasicBlock& block = view_.cfg.block(id);
  for (size_t at = block.begin; at < block.end && classes_[at].lanes == block.begin; ++at) {
    classes_[at].lanes = first.lanes;
    if (joins_warps) classes_[at].warps = first.warps;
  }
}

}  // namespace ptxprobe::injector
