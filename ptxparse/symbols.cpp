// Building and searching a function's scopes.
#include "ptxparse/symbols.h"

#include <charconv>

#include "ptxparse/names.h"

namespace ptxparse {
namespace {

// The body's outermost scope lies inside the signature's.
constexpr uint32_t kSignatureScope = 0;
constexpr uint32_t kBodyScope = 1;

constexpr size_t kMaxIndexDigits = 9;

}  // namespace

SymbolTable::SymbolTable(const Function& function) : scopes_(2) {
  for (const auto* list : {&function.returns, &function.params}) {
    for (const Variable& variable : *list) declare(variable, kSignatureScope, Symbol::kSignature);
  }
  uint32_t scope = kBodyScope;
  scope_of_.reserve(function.body.size() + 1);
  for (size_t i = 0; i < function.body.size(); ++i) {
    scope_of_.push_back(scope);
    const Statement& statement = function.body[i];
    const auto declare_label = [&](std::string_view name, SymbolKind kind) {
      scopes_[scope].names.emplace(name, Symbol{.kind = kind, .statement = i});
    };
    if (const auto* variable = std::get_if<Variable>(&statement)) {
      declare(*variable, scope, i);
    } else if (const auto* label = std::get_if<Label>(&statement)) {
      declare_label(label->name, SymbolKind::kLabel);
    } else if (const auto* prototype = std::get_if<CallPrototype>(&statement)) {
      declare_label(prototype->label, SymbolKind::kPrototype);
    } else if (const auto* list = std::get_if<TargetList>(&statement)) {
      declare_label(list->label, SymbolKind::kTargetList);
    } else if (std::holds_alternative<ScopeBegin>(statement)) {
      scopes_.push_back({scope, scopes_[scope].depth + 1});
      scope = static_cast<uint32_t>(scopes_.size() - 1);
    } else if (std::holds_alternative<ScopeEnd>(statement) && scope != kBodyScope) {
      scope = scopes_[scope].parent;
    }
  }
  scope_of_.push_back(scope);
  number_range_members(function);
}

// If a scope declares a name twice, the first declaration wins.
void SymbolTable::declare(const Variable& variable, uint32_t scope, size_t statement) {
  const SymbolKind kind = variable.space == Space::kReg ? SymbolKind::kRegister
                          : scope == kSignatureScope    ? SymbolKind::kParameter
                                                        : SymbolKind::kVariable;
  auto& table = variable.count ? scopes_[scope].ranges : scopes_[scope].names;
  const auto [entry, is_new] = table.emplace(variable.name, Symbol{kind, &variable, statement});
  if (!is_new || kind != SymbolKind::kRegister || variable.count) return;
  entry->second.id = static_cast<RegisterId>(registers_.size());
  registers_.push_back({variable.name, &variable, statement});
}

void SymbolTable::number_range_members(const Function& function) {
  size_t at = 0;
  const NameVisitor number = [&](const std::string& name, NameRole) {
    const Symbol symbol = resolve(name, at);
    if (symbol.kind != SymbolKind::kRegister || symbol.id != kNoRegister) return;
    member_ids_[{symbol.variable, symbol.range_index}] = static_cast<RegisterId>(registers_.size());
    registers_.push_back({name, symbol.variable, symbol.statement});
  };
  for (; at < function.body.size(); ++at) {
    if (const auto* instruction = std::get_if<Instruction>(&function.body[at])) {
      for_each_name(*instruction, number);
    }
  }
}

Symbol SymbolTable::resolve(std::string_view name, size_t at) const {
  // A member of a range is its prefix and then all the digits that end the name.
  size_t prefix = name.size();
  while (prefix > 0 && name[prefix - 1] >= '0' && name[prefix - 1] <= '9') --prefix;
  uint32_t index = 0;
  const bool is_numbered =
      name.size() - prefix <= kMaxIndexDigits &&
      std::from_chars(name.begin() + prefix, name.end(), index).ec == std::errc();
  for (uint32_t scope = scope_of_[at];; scope = scopes_[scope].parent) {
    const auto find = [&](const auto& table, std::string_view key) -> const Symbol* {
      const auto found = table.find(key);
      if (found == table.end()) return nullptr;
      const Symbol& symbol = found->second;
      return symbol.variable == nullptr || scope == kSignatureScope || symbol.statement <= at
                 ? &symbol
                 : nullptr;
    };
    if (const Symbol* single = find(scopes_[scope].names, name)) return *single;
    const Symbol* range =
        is_numbered ? find(scopes_[scope].ranges, name.substr(0, prefix)) : nullptr;
    if (range != nullptr && index < *range->variable->count) {
      const auto member = member_ids_.find({range->variable, index});
      return {range->kind, range->variable, range->statement, index,
              member == member_ids_.end() ? kNoRegister : member->second};
    }
    if (scope == kSignatureScope) return {};
  }
}

}  // namespace ptxparse
