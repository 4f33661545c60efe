#include "lifter/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

class Expander {
 public:
  Expander(const ptxparse::CubinKernel& kernel, const std::vector<Instruction>& instructions)
      : kernel_(kernel), instructions_(instructions) {}

  std::vector<Node> run() {
    copy(0, std::nullopt);
    return std::move(nodes_);
  }

 private:
  /// ptxas also uses `CALL` as a plain branch.
  Flow flow(const Instruction& instruction) const {
    if (instruction.form == nullptr || instruction.guard.is_false()) return Flow::Next;
    return instruction.form->flow == Flow::Call && !returns(instruction) ? Flow::Branch
                                                                         : instruction.form->flow;
  }

  /// Where the subroutine's symbol has been stripped, a move of the return address shows it.
  bool returns(const Instruction& call) const {
    constexpr int64_t kReach = int64_t{32} * kInstructionBytes;
    if (kernel_.subroutines.contains(call.operands.back().value)) return true;
    for (int64_t offset = std::max<int64_t>(call.offset - kReach, 0); offset < call.offset;
         offset += kInstructionBytes) {
      const Instruction& move = at(offset);
      if (move.opcode == "MOV" && move.form != nullptr &&
          move.operands[1].is_integer(call.offset + kInstructionBytes))
        return true;
    }
    return false;
  }

  bool can_go_on(const Instruction& instruction) const {
    if (flow(instruction) == Flow::Jump) return false;
    return flow(instruction) == Flow::Next || !instruction.guard.is_true() ||
           std::ranges::any_of(instruction.operands, [](const Operand& operand) {
             return operand.kind == Operand::Kind::Predicate && !operand.is_true();
           });
  }

  /// The offsets that it can jump to within its own function.
  std::vector<int64_t> jumps(const Instruction& instruction) const {
    if (flow(instruction) == Flow::Branch || flow(instruction) == Flow::Jump)
      return {instruction.operands.back().value};
    if (flow(instruction) != Flow::JumpTable) return {};
    const auto table = kernel_.jump_tables.find(instruction.offset);
    if (table == kernel_.jump_tables.end()) {
      throw Unliftable(instruction.describe() + " has no list of targets");
    }
    return {table->second.begin(), table->second.end()};
  }

  const Instruction& at(int64_t offset) const { return instructions_[offset / kInstructionBytes]; }

  std::set<int64_t> reachable_from(int64_t entry) const {
    std::set<int64_t> seen;
    std::vector<int64_t> work = {entry};
    while (!work.empty()) {
      const int64_t offset = work.back();
      work.pop_back();
      if (offset % kInstructionBytes != 0 || static_cast<uint64_t>(offset) >= kernel_.code.size()) {
        throw Unliftable(
            fmt::format("control reaches {:#x}, where there is no instruction", offset));
      }
      if (!seen.insert(offset).second) continue;
      const Instruction& instruction = at(offset);
      for (const int64_t target : jumps(instruction)) work.push_back(target);
      if (can_go_on(instruction) || flow(instruction) == Flow::Call)
        work.push_back(offset + kInstructionBytes);
    }
    return seen;
  }

  /// Appends the function at `entry`, and then those that it calls. Returns its first node.
  NodeId copy(int64_t entry, std::optional<NodeId> returns_to) {
    constexpr size_t kMaxDepth = 64;
    if (!callers_.insert(entry).second || callers_.size() > kMaxDepth)
      throw Unliftable("it is recursive");
    std::map<int64_t, NodeId> ids;
    for (const int64_t offset : reachable_from(entry)) {
      ids[offset] = nodes_.size();
      nodes_.push_back({.instruction = &at(offset), .can_go_on = can_go_on(at(offset))});
    }
    if (nodes_.size() > kMaxNodes) {
      throw Unliftable(fmt::format("with its subroutines it has over {} instructions", kMaxNodes));
    }
    for (const auto& [offset, id] : ids) {
      const Instruction& instruction = at(offset);
      std::vector<NodeId> targets;
      for (const int64_t target : jumps(instruction)) targets.push_back(ids.at(target));
      if (flow(instruction) == Flow::Call) {
        const int64_t callee = instruction.operands.back().value;
        if (kernel_.subroutines.contains(callee))
          nodes_[id].callee = kernel_.subroutines.at(callee);
        targets = {copy(callee, id + 1)};
      } else if (flow(instruction) == Flow::Return) {
        if (!returns_to) throw Unliftable(instruction.describe() + " has no caller");
        targets = {*returns_to};
      }
      if (std::ranges::count(targets, 0) != 0)
        throw Unliftable(instruction.describe() + " restarts the kernel");
      nodes_[id].targets = std::move(targets);
    }
    callers_.erase(entry);
    return ids.at(entry);
  }

  const ptxparse::CubinKernel& kernel_;
  const std::vector<Instruction>& instructions_;
  std::vector<Node> nodes_;
  std::set<int64_t> callers_;
};

}  // namespace

Program::Program(const ptxparse::CubinKernel& kernel, const std::vector<Instruction>& instructions)
    : nodes_(Expander(kernel, instructions).run()) {
  fix_branches({});
}

void Program::fix_branches(const std::vector<std::pair<NodeId, bool>>& taken) {
  for (const auto& [id, is_taken] : taken) {
    Node& branch = nodes_[id];
    branch.is_taken = is_taken;
    branch.can_go_on = !is_taken;
    if (!is_taken) branch.targets.clear();
  }
  find_blocks();
  find_order();
  find_dominators();
}

void Program::find_blocks() {
  std::vector<bool> starts(nodes_.size() + 1);
  starts[0] = true;
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    for (const NodeId target : nodes_[id].targets) starts[target] = true;
    const Form* form = instruction(id).form;
    if (form != nullptr && form->flow != Flow::Next) starts[id + 1] = true;
  }
  blocks_.clear();
  for (NodeId id = 0; id < nodes_.size(); ++id) {
    if (starts[id]) blocks_.push_back({.begin = id});
    blocks_.back().end = id + 1;
    nodes_[id].block = blocks_.size() - 1;
  }
  for (Block& block : blocks_) {
    const Node& last = nodes_[block.end - 1];
    std::set<BlockId> successors;
    for (const NodeId target : last.targets) successors.insert(nodes_[target].block);
    if (last.can_go_on) successors.insert(nodes_[block.end].block);
    block.successors.assign(successors.rbegin(), successors.rend());
  }
}

/// Reverse post-order.
void Program::find_order() {
  order_.clear();
  std::vector<std::pair<BlockId, size_t>> path = {{0, 0}};
  blocks_[0].is_reachable = true;
  while (!path.empty()) {
    const BlockId id = path.back().first;
    const size_t next = path.back().second++;
    if (next == blocks_[id].successors.size()) {
      order_.push_back(id);
      path.pop_back();
      continue;
    }
    const BlockId successor = blocks_[id].successors[next];
    blocks_[successor].predecessors.push_back(id);
    if (!std::exchange(blocks_[successor].is_reachable, true)) path.emplace_back(successor, 0);
  }
  std::ranges::reverse(order_);
}

/// Cooper, Harvey and Kennedy, "A Simple, Fast Dominance Algorithm".
void Program::find_dominators() {
  std::vector<uint32_t> rank(blocks_.size());
  for (uint32_t i = 0; i < order_.size(); ++i) rank[order_[i]] = i;
  // The first predecessor is the parent in the walk, which comes earlier in the order.
  for (const BlockId id : order_) blocks_[id].dominator = id == 0 ? 0 : blocks_[id].predecessors[0];
  for (bool changed = true; std::exchange(changed, false);) {
    for (const BlockId id : order_) {
      BlockId common = blocks_[id].dominator;
      for (BlockId other : blocks_[id].predecessors) {
        while (other != common) {
          BlockId& later = rank[other] > rank[common] ? other : common;
          later = blocks_[later].dominator;
        }
      }
      changed = std::exchange(blocks_[id].dominator, common) != common || changed;
    }
  }
  std::vector<uint32_t> sizes(blocks_.size(), 1);
  for (size_t i = order_.size(); i-- > 1;) sizes[blocks_[order_[i]].dominator] += sizes[order_[i]];
  intervals_.assign(blocks_.size(), {0, 1});
  for (const BlockId id : order_) {
    if (id == 0) continue;
    uint32_t& free = intervals_[blocks_[id].dominator].second;
    intervals_[id] = {free, free + 1};
    free += sizes[id];
  }
}

bool Program::block_dominates(BlockId first, BlockId second) const {
  return intervals_[first].first <= intervals_[second].first &&
         intervals_[second].first < intervals_[first].second;
}

bool Program::dominates(NodeId first, NodeId second) const {
  const BlockId block = nodes_[first].block;
  return block == nodes_[second].block ? first <= second
                                       : block_dominates(block, nodes_[second].block);
}

}  // namespace ptxprobe::lifter
