// Scope-correct resolution of the names inside one function.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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
  bool is_visible(RegisterId id, size_t at) const;

  /// How many inner scopes are open just before the statement at `at`.
  uint32_t scope_depth(size_t at) const { return scopes_[scope_of_[at]].depth; }

 private:
  struct Scope {
    uint32_t parent = 0;
    uint32_t depth = 0;
    bool has_names = false;
  };
  struct Declaration {
    std::string_view name;
    uint32_t scope = 0;
    bool is_range = false;
    Symbol symbol;
  };

  /// A hash table of numbers, in one array. Several may have the same key.
  class Index {
   public:
    void add(uint64_t key, uint32_t value);
    /// A value under `key` that `is_wanted` accepts.
    template <typename Test>
    std::optional<uint32_t> find(uint64_t key, const Test& is_wanted) const;

   private:
    struct Slot {
      uint64_t key = 0;
      uint32_t value = UINT32_MAX;  ///< So in a free slot.
    };
    std::vector<Slot> slots_ = std::vector<Slot>(16);  ///< A power of two, at most half full.
    size_t size_ = 0;
  };

  /// Null if the scope has that name already.
  Symbol* add_declaration(std::string_view name, uint32_t scope, bool is_range);
  std::optional<uint32_t> find_declaration(std::string_view name, uint64_t hash, uint32_t scope,
                                           bool is_range) const;
  std::optional<RegisterId> find_member(uint32_t declaration, uint32_t member) const;
  void declare(const Variable& variable, uint32_t scope, size_t statement);
  void declare(std::string_view name, SymbolKind kind, uint32_t scope, size_t statement);
  void number_range_members(const Function& function);
  std::optional<uint32_t> find(std::string_view name, size_t at, uint32_t& range_index) const;

  std::vector<Scope> scopes_;
  std::vector<uint32_t> scope_of_;
  std::vector<Declaration> declarations_;
  Index names_;    ///< Of declarations_.
  Index members_;  ///< The ids of ranges' members.
  std::vector<Register> registers_;
};

}  // namespace ptxparse
