// The part of a module that one kernel can reach.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "injector/analysis/module_index.h"
#include "ptxparse/ast.h"
#include "ptxparse/cfg.h"
#include "ptxparse/liveness.h"
#include "ptxparse/loops.h"
#include "ptxparse/source_map.h"
#include "ptxparse/symbols.h"
#include "runtime/abi/launch_facts.h"

namespace ptxprobe::injector {

/// The instructions among the function's statements from `begin` to `end`, each with its index.
template <class Function>
auto instructions_of(Function& function, size_t begin = 0, size_t end = SIZE_MAX) {
  using Reference = decltype(std::get<ptxparse::Instruction>(function.body.front()));
  std::vector<std::pair<size_t, Reference>> found;
  for (size_t at = begin; at < std::min(end, function.body.size()); ++at) {
    if (auto* instruction = std::get_if<ptxparse::Instruction>(&function.body[at])) {
      found.emplace_back(at, *instruction);
    }
  }
  return found;
}

/// Whether `test` holds for one of the function's instructions.
template <class Test>
bool has_instruction(const ptxparse::Function& function, const Test& test) {
  return std::ranges::any_of(function.body, [&](const ptxparse::Statement& statement) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    return instruction != nullptr && test(*instruction);
  });
}

/// A function with the analyses that every stage needs.
struct FunctionView {
  FunctionView(const ptxparse::Module& module, const ptxparse::Function& definition)
      : function(definition),
        symbols(definition),
        cfg(definition, symbols),
        loops(cfg),
        source(module, definition) {}

  /// Null if the statement is something else, or lies past the end.
  const ptxparse::Instruction* instruction(size_t statement) const {
    return statement < function.body.size()
               ? std::get_if<ptxparse::Instruction>(&function.body[statement])
               : nullptr;
  }

  auto instructions() const { return instructions_of(function); }
  auto instructions(const ptxparse::BasicBlock& block) const {
    return instructions_of(function, block.begin, block.end);
  }

  /// Where code goes that is to run first in the block: before its first instruction, or at its
  /// end.
  size_t start_of(ptxparse::BlockId block) const {
    size_t at = cfg.block(block).begin;
    while (at < cfg.block(block).end && instruction(at) == nullptr) ++at;
    return at;
  }

  const ptxparse::Liveness& liveness() const {
    if (!liveness_) liveness_ = std::make_unique<ptxparse::Liveness>(function, symbols, cfg);
    return *liveness_;
  }

  const ptxparse::Function& function;
  ptxparse::SymbolTable symbols;
  ptxparse::Cfg cfg;
  ptxparse::LoopInfo loops;
  ptxparse::SourceMap source;
  /// For each direct call of a function with a body: its statement, and its index in the slice.
  std::unordered_map<size_t, size_t> calls;

 private:
  mutable std::unique_ptr<ptxparse::Liveness> liveness_;
};

/// Refers into the module, which must not change while it is in use.
struct Slice {
  /// Throws Refusal if the kernel is missing or its PTX is too old.
  Slice(const ModuleIndex& index, std::string_view kernel_name);
  Slice(const ptxparse::Module& whole, std::string_view kernel_name)
      : Slice(ModuleIndex(whole), kernel_name) {}

  const ptxparse::Function& kernel() const { return functions.front().function; }
  /// Whether `test` holds for an instruction of any of the functions.
  bool has(bool (*test)(const ptxparse::Instruction&)) const {
    return std::ranges::any_of(
        functions, [&](const FunctionView& view) { return has_instruction(view.function, test); });
  }

  /// The declaration that `name` means in a statement of `view`; null for anything but a variable.
  const ptxparse::Variable* find_variable(const FunctionView& view, const std::string& name,
                                          size_t statement) const;

  const ptxparse::Module& module;
  std::vector<FunctionView> functions;               ///< The kernel first.
  std::vector<const ptxparse::Function*> externals;  ///< Called, but not defined here.
  std::unordered_map<std::string, const ptxparse::Variable*> variables;  ///< Of module scope.
  // As in ModuleIndex, whether the kernel reaches them or not.
  std::vector<const ptxparse::Variable*> dynamic_shared;
  const ptxparse::Variable* bank_offset = nullptr;
  /// The first place that takes a function's address or calls through one.
  std::optional<ptxparse::Position> function_pointer;
  bool synchronises = false;    ///< Lanes wait for one another somewhere.
  bool has_setmaxnreg = false;  ///< It has `setmaxnreg`.
  bool exits_in_callee = false;
  /// No name in the slice starts with this, with or without a `%`.
  std::string fresh_stem = "__pp";
};

/// Whether its initialiser names a variable or a function.
bool holds_addresses(const ptxparse::Variable& variable);

/// Starts the name of everything that the injector adds at module scope.
inline constexpr std::string_view kGeneratedPrefix = "__ptxprobe_";

// ---- The global memory that a kernel can reach although no call of the program's has allocated
// it.

/// Sets `variables`, `uses_heap` and `uses_driver_memory`.
void note_reached_memory(const Slice& slice, abi::LaunchNeeds& needs);

}  // namespace ptxprobe::injector
