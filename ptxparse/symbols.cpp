// Building and searching a function's scopes.
#include "ptxparse/symbols.h"

#include <utility>

#include "ptxparse/characters.h"
#include "ptxparse/names.h"

namespace ptxparse {
namespace {

// The body's outermost scope lies inside the signature's.
constexpr uint32_t kSignatureScope = 0;
constexpr uint32_t kBodyScope = 1;

constexpr size_t kMaxIndexDigits = 9;

/// A range's members are its prefix and all the digits that end the name.
struct SplitName {
  explicit SplitName(std::string_view name) : prefix(name) {
    size_t length = name.size();
    while (length > 0 && is_digit(name[length - 1])) --length;
    numbered = length < name.size() && name.size() - length <= kMaxIndexDigits;
    if (numbered) prefix = name.substr(0, length);
    for (const char digit : name.substr(prefix.size())) member = member * 10 + (digit - '0');
    prefix_hash = hash_word(prefix);
    hash = prefix_hash + (uint64_t{member} << 32) + name.size() - prefix.size();
  }

  std::string_view prefix;  ///< The whole name, unless it is numbered.
  bool numbered = false;
  uint32_t member = 0;
  uint64_t prefix_hash = 0;
  uint64_t hash = 0;
};

uint64_t name_key(uint64_t hash, uint32_t scope) { return mix(hash, scope); }

/// No two members have the same.
uint64_t member_key(uint32_t declaration, uint32_t member) {
  return mix(uint64_t{declaration} << 32, member);
}

}  // namespace

void SymbolTable::Index::add(uint64_t key, uint32_t value) {
  const auto place = [&](const Slot& slot) {
    size_t at = slot.key & (slots_.size() - 1);
    while (slots_[at].value != UINT32_MAX) at = (at + 1) & (slots_.size() - 1);
    slots_[at] = slot;
  };
  if (2 * ++size_ > slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.value != UINT32_MAX) place(slot);
    }
  }
  place({key, value});
}

// The searches are inlined by force: g++ returns an optional number through memory, which stalls.
template <typename Test>
[[gnu::always_inline]] inline std::optional<uint32_t> SymbolTable::Index::find(
    uint64_t key, const Test& is_wanted) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = key & mask; slots_[at].value != UINT32_MAX; at = (at + 1) & mask) {
    if (slots_[at].key == key && is_wanted(slots_[at].value)) return slots_[at].value;
  }
  return std::nullopt;
}

[[gnu::always_inline]] inline std::optional<uint32_t> SymbolTable::find_declaration(
    std::string_view name, uint64_t hash, uint32_t scope, bool is_range) const {
  return names_.find(name_key(hash, scope), [&](uint32_t index) {
    const Declaration& found = declarations_[index];
    return found.scope == scope && found.is_range == is_range && found.name == name;
  });
}

[[gnu::always_inline]] inline std::optional<RegisterId> SymbolTable::find_member(
    uint32_t declaration, uint32_t member) const {
  return members_.find(member_key(declaration, member), [](RegisterId) { return true; });
}

SymbolTable::SymbolTable(const Function& function) : scopes_(2) {
  for (const auto* list : {&function.returns, &function.params}) {
    for (const Variable& variable : *list) declare(variable, kSignatureScope, Symbol::kSignature);
  }
  uint32_t scope = kBodyScope;
  scope_of_.reserve(function.body.size() + 1);
  for (size_t i = 0; i < function.body.size(); ++i) {
    scope_of_.push_back(scope);
    const Statement& statement = function.body[i];
    if (const auto* variable = std::get_if<Variable>(&statement)) {
      declare(*variable, scope, i);
    } else if (const auto* label = std::get_if<Label>(&statement)) {
      declare(label->name, SymbolKind::kLabel, scope, i);
    } else if (const auto* prototype = std::get_if<CallPrototype>(&statement)) {
      declare(prototype->label, SymbolKind::kPrototype, scope, i);
    } else if (const auto* list = std::get_if<TargetList>(&statement)) {
      declare(list->label, SymbolKind::kTargetList, scope, i);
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

Symbol* SymbolTable::add_declaration(std::string_view name, uint32_t scope, bool is_range) {
  const uint64_t hash = SplitName(name).hash;
  if (find_declaration(name, hash, scope, is_range)) return nullptr;
  names_.add(name_key(hash, scope), static_cast<uint32_t>(declarations_.size()));
  scopes_[scope].has_names = true;
  declarations_.push_back({name, scope, is_range, {}});
  return &declarations_.back().symbol;
}

void SymbolTable::declare(const Variable& variable, uint32_t scope, size_t statement) {
  Symbol* added = add_declaration(variable.name, scope, variable.count.has_value());
  if (added == nullptr) return;
  Symbol& symbol = *added;
  symbol.variable = &variable;
  symbol.statement = statement;
  if (variable.space != Space::kReg) {
    symbol.kind = scope == kSignatureScope ? SymbolKind::kParameter : SymbolKind::kVariable;
    return;
  }
  symbol.kind = SymbolKind::kRegister;
  if (variable.count) return;
  symbol.id = static_cast<RegisterId>(registers_.size());
  registers_.push_back({variable.name, &variable, statement});
}

void SymbolTable::declare(std::string_view name, SymbolKind kind, uint32_t scope,
                          size_t statement) {
  if (Symbol* symbol = add_declaration(name, scope, false)) {
    symbol->kind = kind;
    symbol->statement = statement;
  }
}

void SymbolTable::number_range_members(const Function& function) {
  size_t at = 0;
  const NameVisitor number = [&](const std::string& name, NameRole) {
    uint32_t member = 0;
    const std::optional<uint32_t> found = find(name, at, member);
    if (!found) return;
    const auto& [prefix, scope, is_range, symbol] = declarations_[*found];
    if (symbol.kind != SymbolKind::kRegister || !is_range || find_member(*found, member)) return;
    members_.add(member_key(*found, member), static_cast<RegisterId>(registers_.size()));
    registers_.push_back({name, symbol.variable, symbol.statement});
  };
  for (; at < function.body.size(); ++at) {
    if (const auto* instruction = std::get_if<Instruction>(&function.body[at])) {
      for_each_name(*instruction, number);
    }
  }
}

[[gnu::always_inline]] inline std::optional<uint32_t> SymbolTable::find(
    std::string_view name, size_t at, uint32_t& range_index) const {
  const SplitName split(name);
  const auto is_declared = [&](const Declaration& declaration) {
    return declaration.symbol.variable == nullptr || declaration.scope == kSignatureScope ||
           declaration.symbol.statement <= at;
  };
  for (uint32_t scope = scope_of_[at];; scope = scopes_[scope].parent) {
    if (scopes_[scope].has_names) {
      const auto single = find_declaration(name, split.hash, scope, false);
      if (single && is_declared(declarations_[*single])) return single;
      const auto range = split.numbered
                             ? find_declaration(split.prefix, split.prefix_hash, scope, true)
                             : std::nullopt;
      if (range && is_declared(declarations_[*range]) &&
          split.member < *declarations_[*range].symbol.variable->count) {
        range_index = split.member;
        return range;
      }
    }
    if (scope == kSignatureScope) return std::nullopt;
  }
}

Symbol SymbolTable::resolve(std::string_view name, size_t at) const {
  uint32_t member = 0;
  const std::optional<uint32_t> found = find(name, at, member);
  if (!found) return {};
  const Declaration& declaration = declarations_[*found];
  Symbol symbol = declaration.symbol;
  symbol.range_index = member;
  if (declaration.is_range) symbol.id = find_member(*found, member).value_or(kNoRegister);
  return symbol;
}

bool SymbolTable::is_visible(RegisterId id, size_t at) const {
  return register_id(registers_[id].name, at) == id;
}

}  // namespace ptxparse
