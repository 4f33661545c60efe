// Static single assignment (SSA) form: which write of a register each read sees. Machine code
// reuses its registers, and the lifted PTX has one for each value.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "lifter/program.h"

namespace ptxprobe::lifter {

using ValueId = uint32_t;
inline constexpr ValueId kUndefined = 0;

struct Definition {
  RegisterId reg = kZero;
  bool is_phi = false;  ///< It merges the values that reach the block that `node` starts.
  NodeId node = 0;
};

/// The lanes in which an instruction runs. The default is all.
struct Condition {
  std::optional<ValueId> predicate;
  bool is_negated = false;

  Condition opposite() const { return {predicate, predicate && !is_negated}; }
  auto operator<=>(const Condition&) const = default;
};

/// What 32 bits were copied from: a constant, or a value that was computed or merged.
struct Origin {
  ValueId value = kUndefined;
  std::optional<uint32_t> constant;

  bool operator==(const Origin&) const = default;
};

class Values {
 public:
  /// `program` must outlive it, unchanged.
  explicit Values(const Program& program);

  size_t size() const { return definitions_.size(); }
  const Definition& operator[](ValueId value) const { return definitions_[value]; }

  ValueId before(NodeId node, RegisterId reg) const;
  ValueId after(NodeId node, RegisterId reg) const;
  ValueId at_end(BlockId block, RegisterId reg) const {
    return after(program_.blocks()[block].end - 1, reg);
  }

  Condition guard_of(NodeId node) const;
  /// What `value` is in the lanes where `lanes` holds: writes under the opposite guard are skipped.
  ValueId seen_under(ValueId value, Condition lanes) const;
  /// Whether the instruction that defines `value` wrote it in all those lanes. Otherwise some keep
  /// the register's earlier value.
  bool is_written_under(ValueId value, Condition lanes) const;

  /// Follows moves back, in those lanes.
  Origin origin(ValueId value, Condition lanes) const;
  /// The same for one word of an operand, without its sign.
  Origin origin(NodeId node, const Operand& operand, uint32_t word, Condition lanes) const;
  /// The instruction that computed the origin in all those lanes, if there is one.
  std::optional<NodeId> maker(const Origin& origin, Condition lanes) const;

 private:
  void place_phis();

  const Program& program_;
  std::vector<Definition> definitions_ = {{}};
  std::array<std::vector<ValueId>, kRegisterCount> writes_;    ///< In the order of their nodes.
  std::vector<std::array<ValueId, kRegisterCount>> at_start_;  ///< By block.
};

/// If the instruction only copies 32 bits, the operand that it copies. Else null.
const Operand* copied_operand(const Instruction& instruction);

}  // namespace ptxprobe::lifter
