// Collects the PTX of one kernel in any order, and drops what no effect depends on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lifter/program.h"
#include "ptxparse/builder.h"

namespace ptxprobe::lifter {

using Ptx = ptxparse::Operand;
using PtxList = std::vector<Ptx>;
using ptxparse::integer;

enum class Width : uint8_t { Predicate, B16, B32, B64 };

std::string move_opcode(Width width);

/// A PTX register. An instruction with a guard writes only some lanes, and the others must get the
/// old value first. That move is kept only if something reads the register `whole`.
struct Variable {
  uint32_t id = 0;

  Ptx whole() const;
  Ptx written_lanes() const;
};

/// Where code goes, in relation to a node.
enum class Slot : uint8_t { BlockStart, Before, Own, After };

class PtxBuffer {
 public:
  struct Entry {
    ptxparse::Statement statement;
    /// It is kept in any case. Otherwise it is kept if its first operand is read.
    bool has_effect = false;
    bool is_main = false;  ///< It stands for its node's machine instruction.
    std::string failure;   ///< If set, the kernel is unliftable unless this is dropped.
    NodeId node = 0;
    Slot slot = Slot::Own;
  };

  void move_to(NodeId node, Slot slot) { place_ = {node, slot}; }
  std::pair<NodeId, Slot> place() const { return place_; }

  Variable variable(Width width);
  void add(Entry entry);
  /// Makes helper code of what was just added for the current node.
  void hide_node();
  /// Comes before a write with a guard.
  void keep_old_value(Variable variable, Ptx old);

  // Helper code with no guard. Each returns a new register for the result.
  Ptx compute(Width width, std::string_view opcode, PtxList sources);
  Ptx b16(std::string_view opcode, PtxList sources) {
    return compute(Width::B16, opcode, std::move(sources));
  }
  Ptx b32(std::string_view opcode, PtxList sources) {
    return compute(Width::B32, opcode, std::move(sources));
  }
  Ptx b64(std::string_view opcode, PtxList sources) {
    return compute(Width::B64, opcode, std::move(sources));
  }
  Ptx test(std::string_view opcode, PtxList sources) {
    return compute(Width::Predicate, opcode, std::move(sources));
  }
  Ptx pack(Ptx low, Ptx high);
  /// The low or the high 32 bits.
  Ptx word_of(const Ptx& wide, bool is_high);
  /// The low or the high 16 bits, in a 16-bit register.
  Ptx half_of(const Ptx& word, bool is_high);
  /// For the places where PTX takes no immediate.
  Ptx in_register(Ptx value, Width width);
  /// A value that cannot be lifted.
  Ptx unknown(std::string failure);

  // A constant predicate is the integer 0 or 1, which these fold.
  Ptx negation(const Ptx& predicate);
  Ptx both(const Ptx& first, const Ptx& second);
  Ptx either(const Ptx& first, const Ptx& second);

  /// The live entries in program order, after the declarations of their registers. A node with no
  /// live main instruction gets a placeholder. Empties the buffer.
  std::vector<Entry> finish(const Program& program);

 private:
  std::vector<bool> find_live_names() const;
  void forget_unread_halves();
  bool keeps_old_value(Variable variable, const std::vector<bool>& live) const {
    return has_old_value_[variable.id] && live[size_t{2} * variable.id];
  }
  void settle_guards(const std::vector<bool>& live);
  void add_without_guard(Entry entry, const std::vector<bool>& live);
  void add_with_guard(Entry entry, const std::vector<bool>& live);

  std::vector<Width> widths_;
  std::vector<bool> has_old_value_;
  std::vector<Entry> entries_;
  std::pair<NodeId, Slot> place_ = {0, Slot::BlockStart};
};

inline bool is_immediate(const Ptx& value) { return value.kind != ptxparse::OperandKind::kName; }
inline bool is_immediate(const Ptx& value, int64_t number) {
  return is_immediate(value) && value.value == number;
}

}  // namespace ptxprobe::lifter
