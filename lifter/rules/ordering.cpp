// `cp.async`, the waits for it, and fences.
#include <algorithm>

#include "lifter/rules/addresses.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// Where the predicate is false, it writes zeros. With `.ZFILL`, so it does for as many bytes at
/// the end as the global address lies above its alignment.
void copy_async(Step& step) {
  PtxBuffer& out = step.out;
  const int64_t bytes = access_bytes(step.instruction());
  PtxList operands = {shared_address(step, 0), wide_address(step, 1), integer(bytes)};
  if (step.has("ZFILL")) {
    const Ptx source =
        out.b64("add.s64", {ptxparse::name(operands[1].name), integer(operands[1].value)});
    const Ptx zeros = out.b32("and.b32", {out.word_of(source, false), integer(bytes - 1)});
    operands[1] = ptxparse::address(out.b64("and.b64", {source, integer(-bytes)}).name);
    operands.push_back(out.b32("selp.b32", {out.b32("sub.s32", {integer(bytes), zeros}), integer(0),
                                            step.predicate_register(2)}));
  } else if (!step.operand(2).is_true()) {
    operands.push_back(out.in_register(out.negation(step.predicate(2)), Width::Predicate));
  }
  step.effect((step.has("BYPASS") ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global") +
                  prefetch_size(step),
              std::move(operands));
}

void commit_copies(Step& step) {
  const uint64_t scoreboard = step.instruction().high >> 46 & 7;
  if (scoreboard != 0) throw Unliftable("counts its copies on another scoreboard than SB0");
  step.effect("cp.async.commit_group");
}

/// Both kinds of copy count on SB0. Other waits are scheduling, which ptxas does anew.
void wait_for_scoreboard(Step& step) {
  if (step.operand(0).suffix != "SB0") return;
  const Ptx groups = integer(step.operand(1).value);
  if (step.lifting.has("LDGDEPBAR")) step.effect("cp.async.wait_group", {groups});
  if (!step.lifting.has("UTMACMDFLUSH")) return;
  const bool sees_writes = step.next() != nullptr && step.next()->opcode == "CCTL.IVALL";
  step.effect(sees_writes ? "cp.async.bulk.wait_group" : "cp.async.bulk.wait_group.read", {groups});
}

/// It also waits until the listed scoreboards are empty.
void wait_for_scoreboards(Step& step) {
  if (step.operand(2).suffix.find('0') != std::string::npos) throw Unliftable("lists SB0");
  wait_for_scoreboard(step);
}

void fence(Step& step) {
  step.effect((step.has("SC") ? "fence.sc" : "fence.acq_rel") + scope_of(step));
}

/// Whether its PTX ends by emptying the L1 cache.
bool acquires(const Step& step) {
  const Instruction& instruction = step.instruction();
  const bool awaits_bulk_copies =
      instruction.opcode == "DEPBAR.LE" && step.operand(0).suffix == "SB0" &&
      step.lifting.has("UTMACMDFLUSH") && step.next()->opcode == "CCTL.IVALL";
  return awaits_bulk_copies || instruction.opcode == "UCGABAR_WAIT" ||
         (instruction.opcode.starts_with("MEMBAR") && !instruction.has("CTA"));
}

/// Empties the L1 cache, as the end of an acquire.
void invalidate_cache(Step& step) {
  for (NodeId id = step.node(); id-- > step.block().begin;) {
    const Instruction& earlier = step.lifting.program.instruction(id);
    if (acquires(step.earlier(id)) && step.lifting.values.guard_of(id) == step.lanes()) return;
    if (std::ranges::count(earlier.operands, Operand::Kind::Address, &Operand::kind) != 0) break;
  }
  step.effect("fence.acq_rel.gpu");
}

void part_of_fence(Step&) {}

// clang-format off
constexpr Form kOrderingForms[] = {
    {"LDGSTS.E[.BYPASS][.LTC64B|.LTC128B|.LTC256B][.64|.128][.ZFILL]", "s g p?", copy_async},
    {"LDGDEPBAR",                           "",       commit_copies},
    {"DEPBAR.LE",                           "'SB #",  wait_for_scoreboard},
    {"DEPBAR.LE",                           "'SB # '{", wait_for_scoreboards},
    {"DEPBAR",                              "'{",     part_of_fence},
    {"MEMBAR{.SC|.ALL}{.CTA|.GPU|.SYS}",    "",       fence},
    {"CCTL.IVALL",                          "",       invalidate_cache},
    {"{ERRBAR|CGAERRBAR}",                  "",       part_of_fence},
};
// clang-format on

}  // namespace

std::span<const Form> ordering_forms() { return kOrderingForms; }

}  // namespace ptxprobe::lifter
