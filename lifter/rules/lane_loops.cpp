#include "lifter/rules/lane_loops.h"

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

const Operand& waiting_lanes(const Step& step) {
  return step.lifting.program.instruction(step.block().end - 1).guard;
}

/// A uniform guard is often a vote on whether any lane wants the instruction. Gives those lanes.
Ptx asking_lanes(const Step& step) {
  const Operand& guard = step.instruction().guard;
  const std::optional<NodeId> node =
      guard.reg == kTrue ? std::nullopt : step.lifting.values.maker(step.origin(guard), {});
  if (!node) return integer(1);
  const Step vote = step.earlier(*node);
  if (vote.instruction().opcode != (guard.inverted ? "VOTEU.ALL" : "VOTEU.ANY")) return integer(1);
  const Operand& voted = vote.operand(2);
  if (voted.reg == kTrue) return integer(1);
  const Ptx value = step.lifting.registers.read(step.lifting.values.before(*node, voted.reg), {});
  return voted.inverted != guard.inverted ? step.out.negation(value) : value;
}

Ptx first_of(const Step& step, const Ptx& asks) {
  PtxBuffer& out = step.out;
  const Ptx all = is_immediate(asks) ? active_lanes(step)
                                     : out.b32("vote.sync.ballot.b32", {asks, active_lanes(step)});
  const Ptx below = out.b32("and.b32", {all, out.b32("mov.u32", {ptxparse::name("%lanemask_lt")})});
  return out.both(asks, out.test("setp.eq.u32", {below, integer(0)}));
}

/// The predicate says which lanes have another value. Outside a lane loop, it is for `BRA.DIV`.
void copy_from_lane(Step& step) {
  step.set(1, "mov.b32", {step.i32(2)});
  if (!is_in_lane_loop(step)) {
    step.set(0, "setp.ne.u32", {step.unknown("compares lanes"), integer(0)});
  } else {
    step.set(0, "mov.pred",
             {step.has("OR") ? step.read_register(step.operand(0).reg) : integer(0)});
  }
}

void serve_next_lane(Step& step) {
  if (!is_in_lane_loop(step)) throw Unliftable("ends no loop over lanes");
  step.effect("bra", {ptxparse::name(label_of(step.block().begin))});
}

// clang-format off
constexpr Form kLaneLoopForms[] = {
    {"R2UR[.OR]", "=p =r r", copy_from_lane},
    {"BRA.U.ANY", "#",       serve_next_lane, Flow::Branch},
};
// clang-format on

}  // namespace

std::span<const Form> lane_loop_forms() { return kLaneLoopForms; }

Ptx active_lanes(const Step& step) {
  std::optional<Ptx>& lanes = step.lifting.active_lanes;
  if (!lanes) lanes = step.out.b32("activemask.b32", {});
  return *lanes;
}

bool is_in_lane_loop(const Step& step) {
  const Node& last = step.lifting.program.node(step.block().end - 1);
  return last.instruction->opcode == "BRA.U.ANY" &&
         last.targets == std::vector{step.block().begin} && waiting_lanes(step).reg < kTrue &&
         !waiting_lanes(step).inverted;
}

void issue_for_warp(Step& step, std::string_view opcode, PtxList operands) {
  const Operand& guard = step.instruction().guard;
  if (guard.reg < kTrue) throw Unliftable("has a guard that differs by lane");
  const Ptx lanes =
      is_in_lane_loop(step)
          ? step.lifting.registers.read(
                step.lifting.values.before(step.block().begin, waiting_lanes(step).reg), {})
          : first_of(step, asking_lanes(step));
  step.effect(opcode, std::move(operands), lanes);
}

}  // namespace ptxprobe::lifter
