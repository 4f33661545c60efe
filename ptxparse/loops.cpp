// Dominators by Lengauer and Tarjan's algorithm, and natural loops from the back edges.
// Nothing recurses: a generated kernel can be tens of thousands of blocks deep.
#include "ptxparse/loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ptxparse/diagnostic.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

constexpr uint32_t kNone = UINT32_MAX;

/// Lengauer-Tarjan. Nodes are depth-first numbers rather than block ids.
class DominatorSolver {
 public:
  explicit DominatorSolver(const Cfg& cfg) : cfg_(cfg), number_(cfg.size(), kNone) {}

  /// Each block's immediate dominator, or kNone.
  std::vector<BlockId> solve() {
    number_blocks();
    const auto count = static_cast<uint32_t>(block_.size());
    semi_.resize(count);
    std::iota(semi_.begin(), semi_.end(), 0);
    best_ = semi_;
    ancestor_.assign(count, kNone);
    std::vector<uint32_t> dominator(count);
    std::vector<std::vector<uint32_t>> waiting(count);
    for (uint32_t node = count - 1; node > 0; --node) {
      for (const BlockId from : cfg_.block(block_[node]).predecessors) {
        if (number_[from] == kNone) continue;
        semi_[node] = std::min(semi_[node], semi_[evaluate(number_[from])]);
      }
      waiting[semi_[node]].push_back(node);
      const uint32_t parent = ancestor_[node] = parent_[node];
      for (const uint32_t other : std::exchange(waiting[parent], {})) {
        const uint32_t lowest = evaluate(other);
        dominator[other] = semi_[lowest] < semi_[other] ? lowest : parent;
      }
    }
    std::vector<BlockId> result(cfg_.size(), kNone);
    for (uint32_t node = 1; node < count; ++node) {
      if (dominator[node] != semi_[node]) dominator[node] = dominator[dominator[node]];
      result[block_[node]] = block_[dominator[node]];
    }
    return result;
  }

 private:
  void number_blocks() {
    std::vector<std::pair<BlockId, uint32_t>> stack = {{0, kNone}};
    while (!stack.empty()) {
      const auto [id, parent] = stack.back();
      stack.pop_back();
      if (number_[id] != kNone) continue;
      number_[id] = static_cast<uint32_t>(block_.size());
      block_.push_back(id);
      parent_.push_back(parent);
      for (const BlockId next : cfg_.block(id).successors) stack.emplace_back(next, number_[id]);
    }
  }

  /// The node of least semidominator on the linked path above `node`; shortens that path.
  uint32_t evaluate(uint32_t node) {
    for (uint32_t at = node; ancestor_[at] != kNone && ancestor_[ancestor_[at]] != kNone;
         at = ancestor_[at]) {
      path_.push_back(at);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const uint32_t at = path_.back();
      const uint32_t above = ancestor_[at];
      if (semi_[best_[above]] < semi_[best_[at]]) best_[at] = best_[above];
      ancestor_[at] = ancestor_[above];
    }
    return best_[node];
  }

  const Cfg& cfg_;
  std::vector<uint32_t> number_;
  std::vector<BlockId> block_;
  std::vector<uint32_t> parent_;
  std::vector<uint32_t> semi_;
  std::vector<uint32_t> best_;
  std::vector<uint32_t> ancestor_;
  std::vector<uint32_t> path_;
};

/// Walks back from the latches, giving loop `id` the blocks that no inner loop has, and making it
/// the parent of the inner loops met. Inner loops must be processed first. `heights` has the
/// depth of nesting inside each loop.
void claim_blocks(const Cfg& cfg, LoopId id, std::vector<Loop>& loops,
                  std::vector<std::optional<LoopId>>& loop_of, std::vector<uint32_t>& heights) {
  loop_of[loops[id].header] = id;
  std::vector<BlockId> pending = loops[id].latches;
  while (!pending.empty()) {
    BlockId block = pending.back();
    pending.pop_back();
    if (!cfg.is_reachable(block)) continue;
    if (loop_of[block]) {
      LoopId outermost = *loop_of[block];
      while (loops[outermost].parent) outermost = *loops[outermost].parent;
      if (outermost == id) continue;
      loops[outermost].parent = id;
      heights[id] = std::max(heights[id], heights[outermost] + 1);
      block = loops[outermost].header;
    } else {
      loop_of[block] = id;
    }
    const std::vector<BlockId>& predecessors = cfg.block(block).predecessors;
    pending.insert(pending.end(), predecessors.begin(), predecessors.end());
  }
}

}  // namespace

Dominators::Dominators(const Cfg& cfg)
    : parent_(DominatorSolver(cfg).solve()), first_(cfg.size()), size_(cfg.size()) {
  // Reverse post-order puts a dominator before all that it dominates.
  const std::vector<BlockId>& order = cfg.reverse_post_order();
  for (size_t i = order.size(); i-- > 0;) {
    const BlockId id = order[i];
    ++size_[id];
    if (id != 0) size_[parent_[id]] += size_[id];
  }
  std::vector<uint32_t> next_free(cfg.size());
  for (const BlockId id : order) {
    if (id != 0) {
      first_[id] = next_free[parent_[id]];
      next_free[parent_[id]] += size_[id];
    }
    next_free[id] = first_[id] + 1;
  }
}

std::optional<BlockId> Dominators::immediate(BlockId block) const {
  if (parent_[block] == kNone) return std::nullopt;
  return parent_[block];
}

bool Dominators::dominates(BlockId dominator, BlockId block) const {
  return size_[block] != 0 && first_[dominator] <= first_[block] &&
         first_[block] < first_[dominator] + size_[dominator];
}

LoopInfo::LoopInfo(const Cfg& cfg) : dominators_(cfg), loop_of_(cfg.size()) {
  std::vector<bool> seen(cfg.size());
  for (const BlockId id : cfg.reverse_post_order()) {
    Loop loop;
    loop.header = id;
    for (const BlockId from : cfg.block(id).predecessors) {
      if (dominators_.dominates(id, from)) {
        loop.latches.push_back(from);
      } else if (cfg.is_reachable(from) && !seen[from]) {
        irreducible_ = true;
      }
    }
    seen[id] = true;
    if (!loop.latches.empty()) loops_.push_back(std::move(loop));
  }
  std::vector<uint32_t> heights(loops_.size());
  for (auto id = static_cast<LoopId>(loops_.size()); id-- > 0;) {
    claim_blocks(cfg, id, loops_, loop_of_, heights);
    if (heights[id] == kMaxLoopDepth) {
      fail({}, fmt::format("a function's loops are nested more than {} deep", kMaxLoopDepth));
    }
  }
  for (Loop& loop : loops_) {
    if (loop.parent) loop.depth = loops_[*loop.parent].depth + 1;
  }
  for (BlockId block = 0; block < cfg.size(); ++block) {
    for (auto id = loop_of_[block]; id; id = loops_[*id].parent)
      loops_[*id].blocks.push_back(block);
  }
  for (BlockId block = 0; block < cfg.size(); ++block) {
    for (const BlockId to : cfg.block(block).successors) {
      for (auto id = loop_of_[block]; id && !contains(*id, to); id = loops_[*id].parent) {
        loops_[*id].exits.push_back({block, to});
      }
    }
  }
}

bool LoopInfo::contains(LoopId loop, BlockId block) const {
  return std::ranges::binary_search(loops_[loop].blocks, block);
}

}  // namespace ptxparse
