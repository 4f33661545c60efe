// The part of a module that one kernel can reach, and helpers for walking it.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/cfg.h"
#include "ptxparse/liveness.h"
#include "ptxparse/loops.h"
#include "ptxparse/source_map.h"
#include "ptxparse/symbols.h"
#include "runtime/abi/launch_facts.h"

namespace ptxprobe::injector {

/// Every node reachable from `starts`, those included. `successors` gives a range of nodes.
template <class Node>
std::set<Node> reachable(std::vector<Node> starts, const auto& successors) {
  std::set<Node> seen(starts.begin(), starts.end());
  for (size_t i = 0; i < starts.size(); ++i) {
    for (const Node& next : successors(Node(starts[i]))) {
      if (seen.insert(next).second) starts.push_back(next);
    }
  }
  return seen;
}

/// The module's items of one type, in order.
template <class T>
std::vector<const T*> items_of(const ptxparse::Module& module) {
  std::vector<const T*> found;
  for (const ptxparse::Item& item : module.items) {
    if (const T* own = std::get_if<T>(&item)) found.push_back(own);
  }
  return found;
}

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

/// Whether it is a barrier or a `.sync` instruction.
bool is_synchronising(const ptxparse::Instruction& instruction);

/// Finds a module's items by name, so that the work on one kernel does not grow with the module. It
/// stores indexes: items may be appended to the module, but none may move.
class ModuleIndex {
 public:
  /// `module` must outlive it.
  explicit ModuleIndex(const ptxparse::Module& module) : module_(module) { catch_up(); }

  /// Indexes the items that have been appended since the last call.
  void catch_up();

  const ptxparse::Module& module() const { return module_; }
  /// The number of items indexed.
  size_t size() const { return seen_; }
  /// The definition, else a declaration, else null. An alias gives what it stands for.
  const ptxparse::Function* find_function(std::string_view name) const {
    return find<ptxparse::Function>(functions_, name);
  }
  const ptxparse::Variable* find_variable(std::string_view name) const {
    return find<ptxparse::Variable>(variables_, name);
  }
  /// A quick filter, which is false for most register names.
  bool may_have(std::string_view name) const { return has_percent_ || !name.starts_with('%'); }

 private:
  friend struct Slice;
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Places = std::unordered_map<std::string, size_t, Hash, std::equal_to<>>;

  template <class T>
  const T* find(const Places& places, std::string_view name) const {
    const auto found = places.find(name);
    return found == places.end() ? nullptr : &std::get<T>(module_.items[found->second]);
  }

  void add(Places& places, const std::string& name, size_t place, bool replaces);
  bool names_constant(const ptxparse::Operand& initializer) const;

  const ptxparse::Module& module_;
  size_t seen_ = 0;
  Places functions_;
  Places variables_;
  std::vector<size_t> dynamic_shared_;
  std::optional<size_t> bank_offset_;
  bool has_percent_ = false;
  ptxparse::Module files_;  ///< Only the `.file` directives.
};

/// A function with the analyses that every stage needs.
struct FunctionView {
  FunctionView(const ptxparse::Module& module, const ptxparse::Function& definition)
      : function(definition),
        symbols(definition),
        cfg(definition, symbols),
        loops(cfg),
        source(module, definition) {}

  /// Of the register's declared type; 0 for anything but a register.
  uint32_t register_bits(const ptxparse::Operand& operand, size_t statement) const {
    const ptxparse::Symbol symbol = symbols.resolve(operand.name, statement);
    return symbol.kind == ptxparse::SymbolKind::kRegister
               ? ptxparse::type_bits(symbol.variable->type)
               : 0;
  }
  /// Null if the statement is no instruction, or lies past the end.
  const ptxparse::Instruction* instruction(size_t statement) const {
    return statement < function.body.size()
               ? std::get_if<ptxparse::Instruction>(&function.body[statement])
               : nullptr;
  }

  auto instructions() const { return instructions_of(function); }
  auto instructions(const ptxparse::BasicBlock& block) const {
    return instructions_of(function, block.begin, block.end);
  }

  /// The block's first instruction, after any labels; its end if it has none.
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

/// A kernel and the functions and variables that it reaches. The module must not change meanwhile.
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
  // These two are the whole module's, whether the kernel reaches them or not.
  std::vector<const ptxparse::Variable*> dynamic_shared;  ///< The `.extern .shared` arrays.
  const ptxparse::Variable* bank_offset =
      nullptr;  ///< One that holds an offset in constant memory.
  /// The first place that takes a function's address or calls through one.
  std::optional<ptxparse::Position> function_pointer;
  bool synchronises = false;  ///< It has an instruction that is_synchronising().
  bool has_setmaxnreg = false;
  bool exits_in_callee = false;
  /// A prefix for new local names. No name in the slice starts with it, with or without a `%`.
  std::string fresh_stem = "pp";
};

/// The registers that the instruction at statement `at` reads, and those that it writes.
struct RegisterUses {
  RegisterUses(const ptxparse::SymbolTable& symbols, const ptxparse::Instruction& instruction,
               size_t at);
  std::vector<ptxparse::RegisterId> read;
  std::vector<ptxparse::RegisterId> written;
};

/// For a vote in a diverged warp, ptxas 13.0 needs a spare predicate. If a block's votes keep all
/// seven live it fails or, in a kernel with calls, silently overwrites one. This finds the seventh
/// vote of a block, or gives null.
const ptxparse::Instruction* find_crowded_vote(const Slice& slice);

/// Whether its initialiser names a variable or a function.
bool holds_addresses(const ptxparse::Variable& variable);

/// Starts the name of everything that the injector adds at module scope.
inline constexpr std::string_view kGeneratedPrefix = "__ptxprobe_";
/// Is in the name of each function that runs only once a check has failed.
inline constexpr std::string_view kColdFunctionWord = "cold_path_";
/// After the fresh stem, the name of the local array that such a function is given.
inline constexpr std::string_view kColdFrame = "cold_frame";

/// For `bounds`: notes the global memory that the kernel may reach although the program never
/// allocated it. Sets `variables`, `uses_heap` and `uses_driver_memory`.
void note_reached_memory(const Slice& slice, abi::LaunchNeeds& needs);

}  // namespace ptxprobe::injector
