// What a rule works with: one machine instruction's operands as PTX values, and ways to emit its
// PTX.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "lifter/kernel_data.h"
#include "lifter/registers.h"
#include "lifter/restore.h"

namespace ptxprobe::lifter {

/// What all steps of one kernel share.
struct Lifting {
  Lifting(const ptxparse::CubinKernel& kernel_in, const Program& program_in,
          const Values& values_in, const WideValues& wide)
      : kernel(kernel_in),
        program(program_in),
        values(values_in),
        data(kernel, out),
        registers(program, values, wide, out) {}

  const ptxparse::CubinKernel& kernel;
  const Program& program;
  const Values& values;
  PtxBuffer out;
  KernelData data;
  Registers registers;
  /// The lanes that run the current stretch of straight code, once an instruction has asked.
  std::optional<Ptx> active_lanes;
  /// The mask of the last `WARPSYNC` or `BRA.DIV` in that stretch; the integer -1 for all lanes.
  std::optional<Ptx> gathered_lanes;
  void forget_lanes() { active_lanes = gathered_lanes = std::nullopt; }

  /// The results of the `fmin`s and `fmax`s of doubles, by the nodes of their tests.
  std::map<NodeId, Ptx> chosen_doubles;

  /// Whether the kernel has an instruction with that mnemonic.
  bool has(std::string_view mnemonic) const { return mnemonics.contains(mnemonic); }
  std::set<std::string_view> mnemonics;
};

/// The first instruction that a rule emits with set(), main(), emit() or effect() stands for the
/// machine instruction, and is where probes attach. These four apply its guard.
class Step {
 public:
  Step(Lifting& lifting, NodeId node);

  Lifting& lifting;
  PtxBuffer& out;

  NodeId node() const { return node_; }
  const Instruction& instruction() const { return lifting.program.instruction(node_); }
  const Operand& operand(size_t index) const { return instruction().operands.at(index); }
  bool has(std::string_view modifier) const { return instruction().has(modifier); }
  /// The PTX that goes with the first of these modifiers that the instruction has.
  std::string pick(std::initializer_list<std::pair<std::string_view, std::string_view>> choices,
                   std::string_view otherwise = "") const;
  /// The modifier at that place, from 1, in lower case and with its dot.
  std::string modifier(size_t place) const;
  std::string ftz() const { return has("FTZ") ? ".ftz" : ""; }
  std::string rounding() const {
    return pick({{"RM", ".rm"}, {"RP", ".rp"}, {"RZ", ".rz"}}, ".rn");
  }
  std::string sign() const { return has("U32") ? ".u32" : ".s32"; }

  /// Another instruction, whose operands can be read here because it dominates this one.
  Step earlier(NodeId node) const;
  /// The next instruction of the block, or null.
  const Instruction* next() const;
  const Block& block() const { return lifting.program.blocks()[lifting.program.node(node_).block]; }
  /// The one that computed an operand.
  std::optional<Step> maker(size_t index) const;
  Origin origin(const Operand& operand, uint32_t word = 0) const;
  Condition lanes() const { return lanes_; }

  // Operands without their signs.
  Ptx word(const Operand& operand, uint32_t index = 0) const;

  Ptx wide(const Operand& operand) const;
  Ptx read_register(RegisterId reg) const;
  /// `count` registers as a vector.
  Ptx vector(size_t index, uint32_t count) const;

  // Operands with their signs.
  Ptx i32(size_t index) const;
  Ptx i64(size_t index) const;
  Ptx f32(const Operand& operand) const;
  Ptx f64(const Operand& operand) const;
  Ptx f32(size_t index) const { return f32(operand(index)); }
  Ptx f64(size_t index) const { return f64(operand(index)); }
  /// The integer 0 or 1 if it is constant.
  Ptx predicate(size_t index) const;
  Ptx predicate_register(size_t index) const {
    return out.in_register(predicate(index), Width::Predicate);
  }

  /// The register for a result: a predicate, a 32-bit or 64-bit register, or a vector.
  Ptx result(size_t index);
  /// Writes a result.
  void set(size_t index, std::string_view opcode, PtxList sources);
  /// Writes a temporary, for a result that needs more work.
  Ptx main(Width width, std::string_view opcode, PtxList sources);
  /// The first operand is what it writes. It is dropped if nothing reads that.
  void emit(std::string_view opcode, PtxList operands);
  /// It is always kept. `condition` narrows the guard.
  void effect(std::string_view opcode, PtxList operands = {}, const Ptx& condition = integer(1));
  /// Nothing that follows is a place for probes.
  void hide() { has_main_ = true; }
  /// Makes the kernel unliftable if the value is used.
  Ptx unknown(std::string_view reason) const;

 private:
  void add(ptxparse::Instruction instruction, bool has_effect, const Ptx& condition);

  NodeId node_;
  Condition lanes_;
  bool has_main_ = false;
};

/// Two operands, perhaps of two instructions, as one 64-bit number without their signs.
Ptx join_words(const Step& low_step, const Operand& low, const Step& high_step,
               const Operand& high);

/// The label at which a node's block starts.
std::string label_of(NodeId node);

}  // namespace ptxprobe::lifter
