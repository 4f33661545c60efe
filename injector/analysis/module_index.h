// Finds a module's items by name, so that work on one kernel does not grow with the module.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// Knows items by their place. So the module may grow at its end, but no item may move.
class ModuleIndex {
 public:
  /// `module` must outlive it.
  explicit ModuleIndex(const ptxparse::Module& module) : module_(module) { catch_up(); }

  /// Takes in the items that have been appended.
  void catch_up();

  const ptxparse::Module& module() const { return module_; }
  /// How many of its items are known.
  size_t size() const { return seen_; }
  /// The definition, else a declaration, else null. An alias gives what it stands for.
  const ptxparse::Function* find_function(std::string_view name) const;
  const ptxparse::Variable* find_variable(std::string_view name) const;
  /// False is quick to tell for most registers.
  bool may_have(std::string_view name) const { return has_percent_ || !name.starts_with('%'); }
  /// The `.extern .shared` arrays.
  std::vector<const ptxparse::Variable*> dynamic_shared() const;
  /// A variable whose initialiser holds an offset in the constant bank, or null.
  const ptxparse::Variable* bank_offset() const;
  /// A module of only the `.file` directives.
  const ptxparse::Module& files() const { return files_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Places = std::unordered_map<std::string, size_t, Hash, std::equal_to<>>;

  void add(Places& places, const std::string& name, size_t place, bool replaces);
  bool names_constant(const ptxparse::Operand& initializer) const;

  const ptxparse::Module& module_;
  size_t seen_ = 0;
  Places functions_;
  Places variables_;
  std::vector<size_t> dynamic_shared_;
  std::optional<size_t> bank_offset_;
  bool has_percent_ = false;
  ptxparse::Module files_;
};

}  // namespace ptxprobe::injector
