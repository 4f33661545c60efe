// Gives each value of the machine code a PTX register. Two neighbours that hold one 64-bit number
// share a 64-bit register, so that probes see the number and ptxas need not find the pair again.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "lifter/accumulators.h"
#include "lifter/ptx_buffer.h"
#include "lifter/values.h"

namespace ptxprobe::lifter {

/// The low words of the loads and phis that are read as 64-bit numbers. That shows only after they
/// have been lifted, so a kernel is lifted twice, the first time to fill this.
using WideValues = std::set<ValueId>;

/// Code goes to the buffer's current place, and reads are valid in the lanes that they name.
class Registers {
 public:
  Registers(const Program& program, const Values& values, const WideValues& wide, PtxBuffer& out);

  /// A register, or the integer 0 for a value that is undefined.
  Ptx read(ValueId value, Condition lanes);
  /// As one 64-bit number.
  Ptx read_pair(const Origin& low, const Origin& high, Condition lanes);
  /// The register that holds both already, if there is one.
  std::optional<Ptx> find_pair(const Origin& low, const Origin& high, Condition lanes);
  /// Whether it seems to be half of a 64-bit number, even if it has been selected or merged since.
  bool is_half(ValueId value) const;

  /// The register to which the current node writes `reg`. With Width::B64, that and the next.
  Ptx write(RegisterId reg, Width width);
  /// For the high half of a sum: a 64-bit register that also holds `low`, which is older.
  Ptx write_high(RegisterId reg, ValueId low);
  bool is_wide(ValueId low) const { return wide_.contains(low); }

  /// Passes values along the edges into the phis that were read, and into accumulators.
  void finish();
  const WideValues& wide_values_seen() const { return seen_wide_; }

 private:
  struct Binding {
    Variable variable;
    enum : uint8_t { All, Low, High } part = All;
    ValueId low = kUndefined;  ///< For a high part, the value of the low one.
  };
  struct Phi {
    ValueId value;
    Variable carrier;  ///< Each predecessor writes it last, and the block reads it first.
    Width width;
  };

  const Binding& binding(ValueId value);
  bool is_in_place(ValueId value) const { return roles_[value] == AccumulatorRole::InPlace; }
  Ptx accumulator(RegisterId reg);
  Ptx read_accumulator(ValueId value);
  /// The value of the next register, if the same instruction or phi defines it.
  ValueId partner_of(ValueId low) const;
  void note_pair(ValueId low, ValueId high);
  Ptx read_origin(const Origin& origin, Condition lanes);
  /// A value, or for Width::B64 two. Nothing if they are undefined.
  std::optional<Ptx> read_defined(Width width, ValueId low, ValueId high, Condition lanes);
  /// Whether an earlier branch to the phi's block, on the only way to `from`, passed the same
  /// value.
  bool is_passed_before(const Phi& phi, BlockId from) const;
  void keep_old_value(Variable variable, Width width, ValueId low, ValueId high);

  const Program& program_;
  const Values& values_;
  const WideValues& wide_;
  PtxBuffer& out_;
  std::vector<std::optional<Binding>> bindings_;
  /// By a sum's low half: the node that computes the whole sum, and its register.
  std::map<ValueId, std::pair<NodeId, Variable>> sums_;
  /// Pairs that the current block has packed. Sharing them shows that addresses have one base.
  std::map<std::tuple<BlockId, ValueId, ValueId, Condition>, Ptx> packed_;
  const std::vector<AccumulatorRole> roles_;
  std::map<RegisterId, Variable> accumulators_;
  std::map<ValueId, std::vector<NodeId>> accumulator_readers_;
  std::vector<Phi> pending_phis_;
  WideValues seen_wide_;
};

}  // namespace ptxprobe::lifter
