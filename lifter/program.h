// A kernel's control flow. Each call of a subroutine gets a copy of it, since subroutines share
// their caller's registers and follow no calling convention.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lifter/forms.h"
#include "ptxparse/cubin_kernel.h"

namespace ptxprobe::lifter {

using NodeId = uint32_t;
using BlockId = uint32_t;

/// After copying subroutines. ptxas would take many minutes for more.
inline constexpr size_t kMaxNodes = 400'000;

/// One copy of an instruction.
struct Node {
  const Instruction* instruction = nullptr;
  std::vector<NodeId> targets;  ///< Of a branch, a call or a return.
  bool can_go_on = true;        ///< To the next node.
  std::string_view callee;      ///< The subroutine that it calls, if any.
  /// Set for a branch that is always or never taken, because a slow path has been removed.
  std::optional<bool> is_taken;
  BlockId block = 0;
};

struct Block {
  NodeId begin = 0;
  NodeId end = 0;
  std::vector<BlockId> successors;
  std::vector<BlockId> predecessors;  ///< Only those that can be reached.
  BlockId dominator = 0;              ///< The immediate one.
  bool is_reachable = false;
};

class Program {
 public:
  /// The arguments must outlive it. Throws Unliftable for recursion and for stray branches.
  Program(const ptxparse::CubinKernel& kernel, const std::vector<Instruction>& instructions);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  const Instruction& instruction(NodeId id) const { return *nodes_[id].instruction; }
  const std::vector<Block>& blocks() const { return blocks_; }
  /// The blocks that can be reached, each after its dominator.
  const std::vector<BlockId>& order() const { return order_; }

  bool block_dominates(BlockId first, BlockId second) const;
  /// Whether every path to `second` passes `first`, which may be the same.
  bool dominates(NodeId first, NodeId second) const;

  /// Makes conditional branches go one way. That invalidates all analyses of the program.
  void fix_branches(const std::vector<std::pair<NodeId, bool>>& taken);

 private:
  void find_blocks();
  void find_order();
  void find_dominators();

  std::vector<Node> nodes_;
  std::vector<Block> blocks_;
  std::vector<BlockId> order_;
  /// By block: its interval in a walk of the dominator tree.
  std::vector<std::pair<uint32_t, uint32_t>> intervals_;
};

}  // namespace ptxprobe::lifter
