// Visiting every name that a node mentions, for renaming and reachability.
#pragma once

#include <functional>
#include <string>
#include <type_traits>

#include "ptxparse/ast.h"

namespace ptxparse {

enum class NameRole {
  kUse,
  kDeclaration,  ///< Of a variable, label, prototype, target list or function.
  kRange,        ///< The `r` of `r<200>`, whose uses are spelt `r7`.
};

using NameVisitor = std::function<void(const std::string& name, NameRole role)>;
using NameMutator = std::function<void(std::string& name, NameRole role)>;

/// Implements for_each_name() and mutate_names().
template <typename Visitor>
class NameWalker {
  template <typename Node>
  using Ref = std::conditional_t<std::is_same_v<Visitor, NameMutator>, Node&, const Node&>;

 public:
  explicit NameWalker(const Visitor& visit) : visit_(visit) {}

  void operator()(Ref<Operand> operand) const {
    if (operand.kind == OperandKind::kField) return;
    use(operand.name);
    each(operand.elements);
  }

  void operator()(Ref<Instruction> instruction) const {
    if (instruction.guard) use(instruction.guard->predicate);
    each(instruction.operands);
  }

  void operator()(Ref<Variable> variable) const {
    visit_(variable.name, variable.count ? NameRole::kRange : NameRole::kDeclaration);
    each(variable.initializer);
  }

  void operator()(Ref<Label> label) const { declare(label.name); }
  void operator()(Ref<Loc> loc) const { use(loc.function_name); }
  void operator()(Ref<CallPrototype> prototype) const { declare(prototype.label); }

  void operator()(Ref<TargetList> list) const {
    declare(list.label);
    for (auto& target : list.targets) use(target);
  }

  void operator()(Ref<Function> function) const {
    each(function.returns);
    declare(function.name);
    each(function.params);
    each(function.body);
  }

  void operator()(Ref<Section> section) const {
    for (auto& entry : section.entries) {
      if (!entry.label.empty()) declare(entry.label);
      for (auto& value : entry.values) {
        use(value.symbol);
        use(value.minus_symbol);
      }
    }
  }

  void operator()(Ref<Alias> alias) const {
    use(alias.name);  // A prototype before it is the declaration.
    use(alias.target);
  }

  void operator()(Ref<ScopeBegin>) const {}
  void operator()(Ref<ScopeEnd>) const {}
  void operator()(Ref<Pragma>) const {}
  void operator()(Ref<FileDirective>) const {}
  void operator()(Ref<UnknownDirective>) const {}
  void operator()(Ref<Statement> statement) const { std::visit(*this, statement); }
  void operator()(Ref<Item> item) const { std::visit(*this, item); }

 private:
  void each(auto& nodes) const {
    for (auto& node : nodes) (*this)(node);
  }

  void declare(Ref<std::string> name) const { visit_(name, NameRole::kDeclaration); }

  // A name with a leading dot is a section's.
  void use(Ref<std::string> name) const {
    if (!name.empty() && name[0] != '.') visit_(name, NameRole::kUse);
  }

  const Visitor& visit_;
};

/// Calls `visit` on each name, in source order: guards, special registers (without component),
/// labels, callees, initialisers, a `.loc`'s function name, symbols in debug sections. Not visited:
/// `_`, placeholders in prototypes, texture fields, and the text of unknown directives.
/// `node` is an Operand, a Statement, an Item, or one of their alternatives.
void for_each_name(const auto& node, const NameVisitor& visit) { NameWalker{visit}(node); }

/// The same walk, where `visit` may change each name.
void mutate_names(auto& node, const NameMutator& visit) { NameWalker{visit}(node); }

}  // namespace ptxparse
