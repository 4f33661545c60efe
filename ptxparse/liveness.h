// Liveness analysis: which registers, and whether the carry flag, may be read later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/cfg.h"
#include "ptxparse/symbols.h"

namespace ptxparse {

/// A guarded write, a write to one component and a write by an unknown opcode kill no value. A
/// function's `.reg` results are read where it returns. A live register may be out of scope or
/// shadowed: see SymbolTable::is_visible. The arguments need not outlive the analysis.
class Liveness {
 public:
  /// Throws ParseError past kMaxLiveRanges.
  Liveness(const Function& function, const SymbolTable& symbols, const Cfg& cfg);

  /// Sorted ids; takes time about linear in the answer's size. "After" a branch covers all of its
  /// successors.
  std::vector<RegisterId> live_before(size_t at) const { return live_at(2 * at); }
  std::vector<RegisterId> live_after(size_t at) const { return live_at(2 * at + 1); }

  /// Logarithmic time.
  bool is_live_before(RegisterId id, size_t at) const { return is_live(id, 2 * at); }
  bool is_live_after(RegisterId id, size_t at) const { return is_live(id, 2 * at + 1); }
  bool carry_live_before(size_t statement) const { return is_live_before(carry_, statement); }
  bool carry_live_after(size_t statement) const { return is_live_after(carry_, statement); }

 private:
  /// A live range, with both ends included. Point 2i lies before statement i, and 2i+1 after it.
  struct Range {
    uint32_t first = 0;
    uint32_t last = 0;
    RegisterId id = 0;
  };

  bool is_live(RegisterId id, size_t point) const;
  std::vector<RegisterId> live_at(size_t point) const;
  void build_index();

  RegisterId carry_ = 0;            ///< The flag is tracked as one more register.
  std::vector<Range> ranges_;       ///< By register, then by point.
  std::vector<uint32_t> offsets_;   ///< Where each register's ranges start.
  std::vector<Range> by_first_;     ///< The same, by first point, without the carry flag's.
  std::vector<uint32_t> max_last_;  ///< Segment tree over by_first_: the greatest `last`.
};

}  // namespace ptxparse
