// Dominators and natural loops.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ptxparse/cfg.h"

namespace ptxparse {

class Dominators {
 public:
  explicit Dominators(const Cfg& cfg);

  /// Absent for the entry and for unreachable blocks.
  std::optional<BlockId> immediate(BlockId block) const;
  /// Whether every path to `block` passes `dominator`. A reachable block dominates itself; false
  /// if either is unreachable. Constant time.
  bool dominates(BlockId dominator, BlockId block) const;

 private:
  std::vector<BlockId> parent_;
  std::vector<uint32_t> first_;  ///< Pre-order number in the dominator tree.
  std::vector<uint32_t> size_;   ///< Blocks in the subtree; 0 if unreachable.
};

using LoopId = uint32_t;

struct Edge {
  BlockId from = 0;
  BlockId to = 0;
  auto operator<=>(const Edge&) const = default;
};

/// All back edges to one header make one loop.
struct Loop {
  BlockId header = 0;
  std::vector<BlockId> blocks;   ///< Sorted; the header and inner loops' blocks included.
  std::vector<BlockId> latches;  ///< Sources of the back edges.
  std::vector<Edge> exits;       ///< Edges that leave the loop.
  std::optional<LoopId> parent;
  uint32_t depth = 1;  ///< 1 for an outermost loop.
};

/// A cycle with several ways in (irreducible flow) is no natural loop, and is left out.
class LoopInfo {
 public:
  /// Throws ParseError past kMaxLoopDepth.
  explicit LoopInfo(const Cfg& cfg);

  /// A loop comes before the loops inside it.
  const std::vector<Loop>& loops() const { return loops_; }
  /// The innermost loop that holds the block.
  std::optional<LoopId> loop_of(BlockId block) const { return loop_of_[block]; }
  /// 0 outside any loop.
  uint32_t depth(BlockId block) const {
    return loop_of_[block] ? loops_[*loop_of_[block]].depth : 0;
  }
  bool contains(LoopId loop, BlockId block) const;
  bool has_irreducible_flow() const { return irreducible_; }
  const Dominators& dominators() const { return dominators_; }

 private:
  Dominators dominators_;
  std::vector<Loop> loops_;
  std::vector<std::optional<LoopId>> loop_of_;
  bool irreducible_ = false;
};

}  // namespace ptxparse
