// Barriers in shared memory (mbarriers), and the stores to other blocks that signal them.
#include <fmt/format.h>

#include "lifter/rules/addresses.h"
#include "lifter/rules/lane_loops.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// The low word of a new barrier is `(0x100000 - count) << 1`. The high word repeats that.
void initialise(Step& step) {
  constexpr int64_t kCountLimit = 0x100000;
  const Ptx missing = step.out.b32("shr.u32", {step.word(step.operand(2)), integer(1)});
  const Ptx count = step.out.b32("sub.s32", {integer(kCountLimit), missing});
  issue_for_warp(step, "mbarrier.init.shared.b64", {shared_address(step, 1), count});
}

void invalidate(Step& step) { step.effect("mbarrier.inval.shared.b64", {shared_address(step, 0)}); }

/// `A1` arrives once and `AR` by the register. With neither, it arrives once and expects that many
/// bytes.
void arrive(Step& step) {
  const bool is_remote = step.has("RED");
  PtxList operands = {is_remote ? ptxparse::sink() : step.result(0), shared_address(step, 1)};
  if (!step.has("A1T0")) operands.push_back(step.i32(2));
  step.effect(fmt::format("mbarrier.arrive{}{}.shared{}.b64", step.pick({{"OPTOUT", "_drop"}}),
                          step.pick({{"A1T0", ""}, {"ART0", ""}}, ".expect_tx"),
                          is_remote ? "::cluster" : ""),
              std::move(operands));
}

void count_bytes(Step& step) {
  step.effect(step.has("A0TR") ? "mbarrier.expect_tx.relaxed.cluster.shared::cluster.b64"
                               : "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64",
              {shared_address(step, 1), step.i32(2)});
}

/// `cp.async.mbarrier.arrive` is two instructions: one raises the count, and one lowers it later.
void require_partner(const Step& step, int direction, std::string_view opcode) {
  for (NodeId id = step.node() + direction; id >= step.block().begin && id < step.block().end;
       id += direction) {
    const Instruction& other = step.lifting.program.instruction(id);
    if (other.opcode == opcode && step.lifting.values.guard_of(id) == step.lanes()) return;
    if (other.opcode == step.instruction().opcode) break;
  }
  throw Unliftable(fmt::format("has no {}", opcode));
}

void expect_copies(Step& step) { require_partner(step, 1, "ARRIVES.LDGSTSBAR.64.TRANSCNT"); }

void arrive_after_copies(Step& step) {
  if (step.has("TRANSCNT")) require_partner(step, -1, "SYNCS.ARRIVE.TRANS64.RED.A0T1");
  step.effect("cp.async.mbarrier.arrive" + step.pick({{"ARVCNT", ".noinc"}}) + ".shared.b64",
              {shared_address(step, 0)});
}

/// The register's top bit is the parity of the phase, also where it is part of an arrival's state.
void test_phase(Step& step) {
  const Ptx parity = step.out.b32("shr.u32", {step.i32(2), integer(31)});
  step.effect(step.has("TRYWAIT") ? "mbarrier.try_wait.parity.shared.b64"
                                  : "mbarrier.test_wait.parity.shared.b64",
              {step.result(0), shared_address(step, 1), parity});
}

/// A longer wait inside `try_wait`, which may always give up early.
void sleep_until_signalled(Step&) {}

/// The pair of registers holds the address and the barrier.
void store_and_signal(Step& step) {
  const Operand& place = step.operand(0);
  if (place.suffix != "64" || place.uniform != kZero || place.value != 0)
    throw Unliftable("has an offset");
  const Ptx addresses = step.out.in_register(step.read_register(place.reg), Width::B32);
  const Ptx barrier = step.out.in_register(
      step.word({.kind = Operand::Kind::Register, .reg = place.reg}, 1), Width::B32);
  const uint32_t words = access_bytes(step.instruction()) / 4;
  step.effect("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes" +
                  step.pick({{"64", ".v2"}, {"128", ".v4"}}) + ".b32",
              {ptxparse::address(addresses.name),
               words == 1 ? step.out.in_register(step.i32(1), Width::B32) : step.vector(1, words),
               ptxparse::address(barrier.name)});
}

// clang-format off
constexpr Form kMbarrierForms[] = {
    {"SYNCS.EXCH.64",                               "=z s 2", initialise},
    {"SYNCS.CCTL.IV",                               "s",      invalidate},
    {"SYNCS.ARRIVE.TRANS64[.OPTOUT][.ART0]",        "=l s r", arrive},
    {"SYNCS.ARRIVE.TRANS64[.OPTOUT].A1T0",          "=l s z", arrive},
    {"SYNCS.ARRIVE.TRANS64.RED[.ART0]",             "=z s r", arrive},
    {"SYNCS.ARRIVE.TRANS64.RED.A1T0",               "=z s z", arrive},
    {"SYNCS.ARRIVE.TRANS64.RED{.A0TR|.A0TX}",       "=z s r", count_bytes},
    {"SYNCS.ARRIVE.TRANS64.RED.A0T1",               "=z s z", expect_copies},
    {"ARRIVES.LDGSTSBAR.64{.TRANSCNT|.ARVCNT}",     "s",      arrive_after_copies},
    {"SYNCS.PHASECHK.TRANS64[.TRYWAIT]",            "=p s r", test_phase},
    {"NANOSLEEP.SYNCS",                             "i",      sleep_until_signalled},
    {"STAS[.64|.128]",                              "g v",    store_and_signal},
};
// clang-format on

}  // namespace

std::span<const Form> mbarrier_forms() { return kMbarrierForms; }

}  // namespace ptxprobe::lifter
