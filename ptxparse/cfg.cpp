// Splitting a body into basic blocks and joining them.
#include "ptxparse/cfg.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ptxparse/diagnostic.h"
#include "ptxparse/facts.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

size_t declaration_of(const SymbolTable& symbols, std::string_view name, SymbolKind kind, size_t at,
                      Position position) {
  const Symbol symbol = symbols.resolve(name, at);
  if (symbol.kind != kind) {
    const char* wanted = kind == SymbolKind::kLabel ? "label" : "target list";
    fail(position, fmt::format("'{}' is not a {} in scope", name, wanted));
  }
  return symbol.statement;
}

const Instruction* as_terminator(const Statement& statement) {
  const auto* instruction = std::get_if<Instruction>(&statement);
  return instruction != nullptr && is_terminator(*instruction) ? instruction : nullptr;
}

std::vector<bool> find_leaders(const Function& function, const SymbolTable& symbols) {
  std::vector<bool> leaders(function.body.size() + 1);
  size_t targets = 0;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const Instruction* terminator = as_terminator(function.body[i]);
    if (terminator == nullptr) continue;
    leaders[i + 1] = true;
    const std::vector<size_t> labels = branch_destinations(function, symbols, i);
    for (const size_t label : labels) leaders[label] = true;
    targets += labels.size();
    if (targets > kMaxBranchTargets) {
      fail(terminator->position,
           fmt::format("the function's branches have more than {} targets", kMaxBranchTargets));
    }
  }
  return leaders;
}

}  // namespace

std::vector<size_t> branch_destinations(const Function& function, const SymbolTable& symbols,
                                        size_t at) {
  const auto* branch = std::get_if<Instruction>(&function.body[at]);
  if (branch == nullptr || !is_branch(*branch)) return {};
  const std::string_view target = branch_target(*branch);
  if (!is_indirect_branch(*branch)) {
    return {declaration_of(symbols, target, SymbolKind::kLabel, at, branch->position)};
  }
  const size_t list_at =
      declaration_of(symbols, target, SymbolKind::kTargetList, at, branch->position);
  const auto& list = std::get<TargetList>(function.body[list_at]);
  std::vector<size_t> labels;
  labels.reserve(list.targets.size());
  for (const std::string& label : list.targets) {
    labels.push_back(declaration_of(symbols, label, SymbolKind::kLabel, list_at, list.position));
  }
  return labels;
}

Cfg::Cfg(const Function& function, const SymbolTable& symbols) : blocks_(1) {
  const std::vector<Statement>& body = function.body;
  const std::vector<bool> leaders = find_leaders(function, symbols);
  block_of_.reserve(body.size());
  for (size_t i = 0; i < body.size(); ++i) {
    if (leaders[i] && i > 0) blocks_.emplace_back().begin = i;
    blocks_.back().end = i + 1;
    block_of_.push_back(static_cast<BlockId>(blocks_.size() - 1));
  }

  for (BlockId id = 0; id < blocks_.size(); ++id) {
    BasicBlock& block = blocks_[id];
    const auto link = [&](BlockId to) {
      std::vector<BlockId>& predecessors = blocks_[to].predecessors;
      if (!predecessors.empty() && predecessors.back() == id) return;
      predecessors.push_back(id);
      block.successors.push_back(to);
    };
    const Instruction* last = body.empty() ? nullptr : as_terminator(body[block.end - 1]);
    if (last != nullptr) {
      block.terminator = block.end - 1;
      for (const size_t label : branch_destinations(function, symbols, block.end - 1)) {
        link(block_of_[label]);
      }
    }
    block.falls_through = last == nullptr || last->guard.has_value();
    block.falls_off_end = block.falls_through && block.end == body.size();
    block.exits = block.falls_off_end || (last != nullptr && !is_branch(*last));
    if (block.falls_through && !block.falls_off_end) link(id + 1);
  }
  order_blocks();
}

void Cfg::order_blocks() {
  reachable_.assign(blocks_.size(), false);
  reachable_[0] = true;
  std::vector<std::pair<BlockId, size_t>> stack = {{0, 0}};  // A block and its next successor.
  while (!stack.empty()) {
    auto& [id, next] = stack.back();
    if (next == blocks_[id].successors.size()) {
      order_.push_back(id);
      stack.pop_back();
    } else if (const BlockId successor = blocks_[id].successors[next++]; !reachable_[successor]) {
      reachable_[successor] = true;
      stack.emplace_back(successor, 0);
    }
  }
  std::ranges::reverse(order_);
}

}  // namespace ptxparse
