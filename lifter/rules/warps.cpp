// Shuffles, votes, barriers and special registers.
//
// The hardware acts on whichever lanes run together, and ptxas sees to it that those are the lanes
// of the source's member mask. The cubin lists that mask for each such instruction. Those that are
// not listed are ptxas's own, and act on the lanes that reached their stretch of straight code.
#include <algorithm>

#include "lifter/rules/lane_loops.h"
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

std::optional<Ptx> listed_mask(const Step& step) {
  constexpr uint32_t kRegisterClass = 0x05000000;
  const auto& masks = step.lifting.kernel.member_masks;
  const auto found = masks.find(step.instruction().offset);
  if (found == masks.end()) return std::nullopt;
  if (found->second == UINT32_MAX) {
    // ptxas also lists that where it has lost track of the mask.
    if (!is_immediate(step.lifting.gathered_lanes.value_or(integer(-1)), -1))
      throw Unliftable("has two member masks");
    return integer(-1);
  }
  const uint32_t reg = found->second - kRegisterClass;
  if (reg >= kZero || step.lifting.values.before(step.node(), reg) == kUndefined)
    throw Unliftable("has an unknown member mask");
  return step.read_register(reg);
}

bool asks_for_active_lanes(const Instruction& instruction) {
  return instruction.opcode.starts_with("VOTE") &&
         instruction.operands[0].kind == Operand::Kind::Register &&
         instruction.operands[2].is_true() && instruction.guard.is_true();
}

/// Whether the block is entered only after a test that all 32 lanes are active.
bool is_whole_warp(const Step& step) {
  const Program& program = step.lifting.program;
  const Block& block = step.block();
  if (block.predecessors.size() != 1) return false;
  const Block& before = program.blocks()[block.predecessors[0]];
  const Instruction& branch = program.instruction(before.end - 1);
  if (branch.opcode != "BRA" || !branch.operands[0].is_true() || branch.guard.reg == kTrue)
    return false;
  const auto maker =
      step.lifting.values.maker(step.earlier(before.end - 1).origin(branch.guard), {});
  if (!maker || (block.begin == before.end) != branch.guard.inverted) return false;
  const Step test = step.earlier(*maker);
  const std::optional<Step> vote =
      test.instruction().opcode == "ISETP.EQ.U32.AND" ? test.maker(2) : std::nullopt;
  return vote && asks_for_active_lanes(vote->instruction()) && test.operand(3).is_integer(-1);
}

/// A probe may split a warp between any two instructions. So those of ptxas's own that work
/// together, as in an atomic for the whole warp, must all name the same lanes.
Ptx implied_mask(const Step& step) {
  const std::string_view mnemonic = step.instruction().mnemonic();
  if (step.lanes().predicate) return step.unknown("has a guard and no member mask");
  if (mnemonic == "SHFL") {
    const std::optional<Step> leader = step.maker(3);
    const std::optional<Step> vote = leader && leader->instruction().mnemonic().ends_with("FLO")
                                         ? leader->maker(1)
                                         : std::nullopt;
    if (vote && asks_for_active_lanes(vote->instruction())) return leader->i32(1);
  }
  if (is_whole_warp(step)) return integer(-1);
  const Program& program = step.lifting.program;
  if (step.lifting.gathered_lanes && program.instruction(step.node() - 1).mnemonic() == "WARPSYNC")
    return *step.lifting.gathered_lanes;
  bool is_asked = step.lifting.active_lanes || mnemonic.starts_with("VOTE") || mnemonic == "ELECT";
  for (NodeId id = step.node(); id < step.block().end; ++id) {
    is_asked =
        is_asked || (mnemonic.ends_with("REDUX") && asks_for_active_lanes(program.instruction(id)));
  }
  if (is_asked) return active_lanes(step);
  for (NodeId id = step.node(); mnemonic.ends_with("REDUX") && id-- > step.block().begin;) {
    const Instruction& vote = program.instruction(id);
    if (asks_for_active_lanes(vote))
      return step.lifting.registers.read(step.lifting.values.after(id, vote.operands[0].reg), {});
  }
  return step.unknown("has no member mask");
}

/// The source's operations are kept even if unused, because they make lanes wait.
void collective(Step& step, const std::string& opcode, PtxList operands) {
  const std::optional<Ptx> mask = listed_mask(step);
  operands.push_back(mask ? *mask : implied_mask(step));
  mask ? step.effect(opcode, std::move(operands)) : step.emit(opcode, std::move(operands));
}

void shuffle(Step& step) {
  const Ptx value = step.result(1);
  collective(step, "shfl.sync" + step.modifier(1) + ".b32",
             {step.operand(0).is_true() ? value : ptxparse::pair_of(value, step.result(0)),
              step.out.in_register(step.i32(2), Width::B32), step.i32(3), step.i32(4)});
}

void vote(Step& step) {
  const bool has_ballot = step.operand(0).kind == Operand::Kind::Register;
  if (asks_for_active_lanes(step.instruction()) && !listed_mask(step)) {
    step.set(0, "mov.b32", {active_lanes(step)});
  } else if (has_ballot) {
    collective(step, "vote.sync.ballot.b32", {step.result(0), step.predicate_register(2)});
  }
  if (has_ballot && step.operand(1).is_true()) return;
  collective(step,
             step.pick({{"ALL", "vote.sync.all.pred"}, {"ANY", "vote.sync.any.pred"}},
                       "vote.sync.uni.pred"),
             {step.result(1), step.predicate_register(2)});
}

void match_lanes(Step& step) {
  const bool is_wide = step.has("U64");
  collective(step, is_wide ? "match.any.sync.b64" : "match.any.sync.b32",
             {step.result(0), step.out.in_register(is_wide ? step.i64(1) : step.i32(1),
                                                   is_wide ? Width::B64 : Width::B32)});
}

void reduce_lanes(Step& step) {
  const std::string type = step.has("S32") ? ".s32" : ".u32";
  const std::string operation = step.pick({{"SUM", ".add"}, {"MIN", ".min"}, {"MAX", ".max"}});
  collective(step,
             "redux.sync" + (operation.empty()
                                 ? step.pick({{"OR", ".or.b32"}, {"XOR", ".xor.b32"}}, ".and.b32")
                                 : operation + type),
             {step.result(0), step.out.in_register(step.i32(1), Width::B32)});
}

void elect(Step& step) {
  if (is_in_lane_loop(step) && step.operand(1).is_zero())
    return step.set(0, "mov.pred", {integer(1)});
  collective(step, "elect.sync", {ptxparse::pair_of(step.result(1), step.result(0))});
}

Ptx mask_operand(const Step& step, size_t index) {
  const std::optional<uint32_t> constant = step.origin(step.operand(index)).constant;
  return constant == (step.operand(index).inverted ? 0 : UINT32_MAX) ? integer(-1)
                                                                     : step.i32(index);
}

/// The `BRA.CONV` that is the only way here.
std::optional<Step> convergence_test(const Step& step) {
  const Block& block = step.block();
  if (block.begin != step.node() || block.predecessors.size() != 1) return std::nullopt;
  const Step last = step.earlier(step.lifting.program.blocks()[block.predecessors[0]].end - 1);
  return last.instruction().opcode == "BRA.CONV" ? std::optional(last) : std::nullopt;
}

/// All that is left of a `__syncwarp` where the lanes already run together. After a test of that,
/// the cubin lists the whole warp whatever the mask.
void nothing_or_syncwarp(Step& step) {
  if (const std::optional<Step> test = convergence_test(step)) {
    step.lifting.gathered_lanes = mask_operand(*test, 0);
    return step.effect("bar.warp.sync", {*step.lifting.gathered_lanes});
  }
  if (const std::optional<Ptx> mask = listed_mask(step)) step.effect("bar.warp.sync", {*mask});
}

void gather_lanes(Step& step) {
  step.lifting.forget_lanes();
  if (!step.lifting.kernel.member_masks.contains(step.instruction().offset)) step.hide();
  const Ptx mask = step.has("ALL") ? integer(-1) : mask_operand(step, 0);
  step.effect("bar.warp.sync", {mask});
  if (!step.lanes().predicate) step.lifting.gathered_lanes = mask;
}

/// It goes to another copy of the code that follows, for lanes that do not run together. PTX's
/// `.sync` instructions serve for both cases.
void branch_if_diverged(Step& step) { step.lifting.gathered_lanes = mask_operand(step, 0); }

/// The reverse: it skips that copy. Under other masks than the whole warp's, the cubin's list is
/// wrong, so only a lone `__syncwarp` may follow. Its copy is a move and a call.
void branch_if_converged(Step& step) {
  const NodeId target = step.lifting.program.node(step.node()).targets.at(0);
  const Step next = step.earlier(target);
  const bool is_syncwarp =
      next.instruction().opcode == "NOP" && convergence_test(next) &&
      next.instruction().offset == step.instruction().offset + 3 * kInstructionBytes;
  if (!is_syncwarp && !is_immediate(mask_operand(step, 0), -1))
    throw Unliftable("is for part of a warp");
  step.out.add({ptxparse::make_instruction("bra", {ptxparse::name(label_of(target))}), true});
}

/// ptxas decides anew where lanes meet.
void reconverge(Step& step) { step.lifting.forget_lanes(); }
void plan_meeting(Step&) {}

/// Copies the state of such a meeting point, around a call.
void save_meeting_point(Step& step) { step.set(0, "mov.b32", {integer(0)}); }

void barrier(Step& step) {
  step.lifting.forget_lanes();
  const std::vector<Operand>& all = step.instruction().operands;
  PtxList operands;
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].kind != Operand::Kind::Predicate) operands.push_back(step.i32(i));
  }
  // A barrier that lanes may reach apart is listed with the shuffles.
  const std::string opcode = listed_mask(step) ? "barrier" : "bar";
  if (!step.has("RED"))
    return step.effect(opcode + (step.has("ARV") ? ".arrive" : ".sync"), std::move(operands));
  operands.push_back(step.predicate_register(all.size() - 1));
  operands.insert(operands.begin(),
                  step.has("POPC") ? step.lifting.registers.write(kBarrierCount, Width::B32)
                                   : step.lifting.registers.write(kBarrierFlag, Width::Predicate));
  step.effect(
      opcode + step.pick({{"AND", ".red.and.pred"}, {"OR", ".red.or.pred"}}, ".red.popc.u32"),
      std::move(operands));
}

void barrier_result(Step& step) {
  const bool is_flag = step.operand(0).is_zero();
  const RegisterId source = is_flag ? kBarrierFlag : kBarrierCount;
  if (step.lifting.values.before(step.node(), source) == kUndefined)
    throw Unliftable("follows no barrier of its kind");
  step.set(is_flag ? 1 : 0, is_flag ? "mov.pred" : "mov.b32", {step.read_register(source)});
}

/// A fence precedes it if it releases. The one for new mbarriers leaves no trace in machine code.
void arrive_in_cluster(Step& step) {
  step.lifting.forget_lanes();
  step.out.add({ptxparse::make_instruction("fence.mbarrier_init.release.cluster", {}), true});
  step.effect("barrier.cluster.arrive.relaxed");
}

void wait_for_cluster(Step& step) {
  step.lifting.forget_lanes();
  step.effect("barrier.cluster.wait");
}

void special_register(Step& step) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"SR_TID.X", "%tid.x"},
      {"SR_TID.Y", "%tid.y"},
      {"SR_TID.Z", "%tid.z"},
      {"SR_CTAID.X", "%ctaid.x"},
      {"SR_CTAID.Y", "%ctaid.y"},
      {"SR_CTAID.Z", "%ctaid.z"},
      {"SR_LANEID", "%laneid"},
      {"SR_VIRTUALSMID", "%smid"},
      {"SR_EQMASK", "%lanemask_eq"},
      {"SR_LTMASK", "%lanemask_lt"},
      {"SR_LEMASK", "%lanemask_le"},
      {"SR_GTMASK", "%lanemask_gt"},
      {"SR_GEMASK", "%lanemask_ge"},
      {"SR_CLOCKLO", "%clock"},
      {"SR_GLOBALTIMERLO", "%globaltimer_lo"}};
  const std::string& name = step.operand(1).suffix;
  KernelData& data = step.lifting.data;
  if (name == "SR_CgaCtaId") return step.set(0, "mov.b32", {data.cluster_rank()});
  if (name == "SR_SWINHI")
    return step.set(0, "mov.b32", {step.out.word_of(data.shared_window(), true)});
  const auto* found =
      std::ranges::find(kNames, name, &std::pair<std::string_view, std::string_view>::first);
  step.set(0, "mov.u32",
           {found != std::end(kNames) ? ptxparse::name(found->second)
                                      : step.unknown("reads a register that PTX lacks")});
}

void wide_special_register(Step& step) {
  const std::string& name = step.operand(1).suffix;
  if (name == "SRZ") {
    const Ptx words = step.result(0);
    for (const Ptx& word : words.elements) step.emit("mov.b32", {word, integer(0)});
    return;
  }
  if (name != "SR_CLOCKLO" && name != "SR_GLOBALTIMERLO")
    throw Unliftable("reads a register that PTX lacks");
  step.emit("mov.u64", {step.lifting.registers.write(step.operand(0).reg, Width::B64),
                        ptxparse::name(name == "SR_CLOCKLO" ? "%clock64" : "%globaltimer")});
}

void sleep_for(Step& step) { step.effect("nanosleep.u32", {step.i32(0)}); }

void control_grids(Step& step) {
  step.effect(step.instruction().opcode == "ACQBULK" ? "griddepcontrol.wait"
                                                     : "griddepcontrol.launch_dependents");
}

// clang-format off
constexpr Form kWarpForms[] = {
    {"SHFL{.IDX|.UP|.DOWN|.BFLY}",               "=p =r r i i", shuffle},
    {"VOTE[U]{.ALL|.ANY|.EQ}",                   "=r? =p p",    vote},
    {"MATCH.ANY",                                "=r r",        match_lanes},
    {"MATCH.ANY.U64",                            "=r 2",        match_lanes},
    {"REDUX[.OR|.XOR]",                          "=r r",        reduce_lanes},
    {"REDUX{.SUM|.MIN|.MAX}[.S32]",              "=r r",        reduce_lanes},
    {"CREDUX{.MIN|.MAX}[.S32]",                  "=r r",        reduce_lanes},
    {"ELECT",                                    "=p =r T",     elect},
    {"NOP",                                      "",            nothing_or_syncwarp},
    {"WARPSYNC.ALL",                             "",            gather_lanes},
    {"WARPSYNC[.EXCLUSIVE]",                     "i",           gather_lanes},
    {"BRA.DIV",                                  "~r #",        branch_if_diverged},
    {"BRA.CONV",                                 "~r #",        branch_if_converged, Flow::Jump},
    {"BSYNC[.RECONVERGENT|.RELIABLE]",           "'B",          reconverge},
    {"BSSY[.RECONVERGENT|.RELIABLE]",            "'B #",        plan_meeting},
    {"BREAK[.RELIABLE]",                         "p? 'B",       plan_meeting},
    {"YIELD",                                    "",            plan_meeting},
    {"BMOV.32",                                  "'B r",        plan_meeting},
    {"BMOV.32.CLEAR",                            "=r 'B",       save_meeting_point},
    {"BAR.SYNC[.DEFER_BLOCKING]",                "i #?",        barrier},
    {"BAR.ARV",                                  "i #",         barrier},
    {"BAR.RED{.AND|.OR|.POPC}.DEFER_BLOCKING",   "i #? p",      barrier},
    {"B2R.RESULT",                               "=r",          barrier_result},
    {"B2R.RESULT",                               "=z =p",       barrier_result},
    {"{S2R|S2UR|CS2R.32}",                       "=r 'SR_",     special_register},
    {"{CS2R|CS2UR}",                             "=2 'SR",      wide_special_register},
    {"NANOSLEEP",                                "i",           sleep_for},
    {"UCGABAR_ARV",                              "",            arrive_in_cluster},
    {"UCGABAR_WAIT",                             "",            wait_for_cluster},
    {"{ACQBULK|PREEXIT}",                        "",            control_grids},
};
// clang-format on

}  // namespace

std::span<const Form> warp_forms() { return kWarpForms; }

}  // namespace ptxprobe::lifter
