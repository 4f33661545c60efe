// The symbol table of one function: what a name refers to at a given statement.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxparse {

/// Dense, from 0 to SymbolTable::register_count() - 1.
using RegisterId = uint32_t;
inline constexpr RegisterId kNoRegister = UINT32_MAX;

enum class SymbolKind : uint8_t {
  kUnresolved,  ///< Not declared in the function: a module-scope name or a special register.
  kRegister,    ///< In `.reg` space, a `.reg` parameter or result too.
  kParameter,   ///< A `.param` parameter or result of the function itself.
  kVariable,    ///< Declared in the body, in any space but `.reg` (a call's `.param` too).
  kLabel,
  kPrototype,
  kTargetList,
};

struct Symbol {
  /// `statement` of a name that the signature declares.
  static constexpr size_t kSignature = SIZE_MAX;

  SymbolKind kind = SymbolKind::kUnresolved;
  const Variable* variable = nullptr;  ///< Of a register, parameter or variable.
  size_t statement = kSignature;       ///< Index of the declaring statement.
  uint32_t range_index = 0;            ///< 7 for `r7` of `r<200>`.
  RegisterId id = kNoRegister;         ///< Of a register; see SymbolTable::register_count().

  explicit operator bool() const { return kind != SymbolKind::kUnresolved; }
};

/// A register. A vector register (`.reg .v4 .f32 v`) is one, with one id.
struct Register {
  std::string name;                    ///< "%r7".
  const Variable* variable = nullptr;  ///< Gives its type and vector width.
  size_t statement = Symbol::kSignature;
};

/// Variables are visible from their declaration to the end of their scope; labels, prototypes and
/// target lists in the whole of theirs. The function must outlive the table, unchanged.
class SymbolTable {
 public:
  explicit SymbolTable(const Function& function);

  /// What `name` means in the statement at index `at`; body.size() stands for the function's end.
  Symbol resolve(std::string_view name, size_t at) const;
  /// resolve(name, at).id.
  RegisterId register_id(std::string_view name, size_t at) const { return resolve(name, at).id; }

  /// Every singly declared register has an id, and so has each member of a `<N>` range that an
  /// instruction mentions. Other members resolve with kNoRegister, so `r<1000000>` costs nothing.
  size_t register_count() const { return registers_.size(); }
  const Register& register_info(RegisterId id) const { return registers_[id]; }
  /// Whether the register's name means that register at `at`: in scope and not shadowed.
  bool is_visible(RegisterId id, size_t at) const {
    return register_id(registers_[id].name, at) == id;
  }

  /// How many inner scopes are open just before the statement at `at`.
  uint32_t scope_depth(size_t at) const { return scopes_[scope_of_[at]].depth; }

 private:
  struct Scope {
    uint32_t parent = 0;
    uint32_t depth = 0;
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, Symbol> ranges;  ///< By prefix: the `r` of `r<200>`.
  };

  /// A range, and an index in it.
  using Member = std::pair<const Variable*, uint32_t>;
  struct MemberHash {
    size_t operator()(const Member& member) const noexcept {
      return std::hash<const Variable*>()(member.first) * 1'000'003 + member.second;
    }
  };

  void declare(const Variable& variable, uint32_t scope, size_t statement);
  void number_range_members(const Function& function);

  std::vector<Scope> scopes_;
  std::vector<uint32_t> scope_of_;
  std::unordered_map<Member, RegisterId, MemberHash> member_ids_;
  std::vector<Register> registers_;
};

}  // namespace ptxparse
