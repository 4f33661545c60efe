// Hopper's bulk and tensor copies (TMA). An operand such as `[UR8]` names the first of several
// registers: a shared address, then the barrier if the copy goes there, then any coordinates.
#include "lifter/rules/lane_loops.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

constexpr std::string_view kSignals = ".mbarrier::complete_tx::bytes";

Operand registers_of(const Step& step, size_t index) {
  return {.kind = Operand::Kind::Register, .reg = step.operand(index).uniform};
}

Ptx shared_place(const Step& step, size_t index, uint32_t word = 0) {
  return ptxparse::address(
      step.out.in_register(step.word(registers_of(step, index), word), Width::B32).name);
}

Ptx global_place(const Step& step, size_t index) {
  return ptxparse::address(
      step.out.in_register(step.wide(registers_of(step, index)), Width::B64).name);
}

/// ".2d".
std::string dimensions(const Step& step) { return step.modifier(step.has("L2") ? 2 : 1); }

/// `[map, {x, y}]`.
Ptx tensor_place(const Step& step, uint32_t first_word) {
  PtxList coordinates;
  for (uint32_t i = 0; i < static_cast<uint32_t>(dimensions(step)[1] - '0'); ++i)
    coordinates.push_back(
        step.out.in_register(step.word(registers_of(step, 0), first_word + i), Width::B32));
  Ptx place = global_place(step, 1);
  place.elements.push_back(ptxparse::vector_of(std::move(coordinates)));
  return place;
}

/// The low half of the register counts units of 16 bytes.
Ptx byte_count(const Step& step, size_t index) {
  return step.out.b32("shl.b32",
                      {step.out.b32("and.b32", {step.i32(index), integer(0xffff)}), integer(4)});
}

/// Adds the blocks that receive it, which are the high half of the third operand, and the policy.
void issue_copy(Step& step, std::string opcode, PtxList operands, std::string_view operation = "") {
  if (step.has("MULTICAST")) {
    opcode += ".multicast::cluster";
    operands.push_back(step.out.half_of(step.i32(2), true));
  }
  if (const Operand& policy = step.instruction().operands.back();
      policy.kind == Operand::Kind::Policy) {
    opcode += ".L2::cache_hint";
    operands.push_back(step.out.in_register(
        step.wide({.kind = Operand::Kind::Register, .reg = policy.reg}), Width::B64));
  }
  issue_for_warp(step, opcode.append(operation), std::move(operands));
}

void load_tensor(Step& step) {
  issue_copy(
      step,
      ("cp.async.bulk.tensor" + dimensions(step) + ".shared::cluster.global").append(kSignals),
      {shared_place(step, 0), tensor_place(step, 2), shared_place(step, 0, 1)});
}

void store_tensor(Step& step) {
  const bool reduces = step.instruction().mnemonic() == "UTMAREDG";
  issue_copy(step,
             (reduces ? "cp.reduce.async.bulk.tensor" : "cp.async.bulk.tensor") + dimensions(step) +
                 ".global.shared::cta" + (reduces ? step.modifier(2) : "") + ".bulk_group",
             {tensor_place(step, 1), shared_place(step, 0)});
}

void prefetch_tensor(Step& step) {
  issue_copy(step, "cp.async.bulk.prefetch.tensor" + dimensions(step) + ".L2.global",
             {tensor_place(step, 0)});
}

void load_bytes(Step& step) {
  const bool is_global = step.has("G");
  issue_copy(step,
             std::string(is_global ? "cp.async.bulk.shared::cluster.global"
                                   : "cp.async.bulk.shared::cluster.shared::cta")
                 .append(kSignals),
             {shared_place(step, 0), is_global ? global_place(step, 1) : shared_place(step, 1),
              byte_count(step, 2), shared_place(step, 0, 1)});
}

void store_bytes(Step& step) {
  const bool adds = step.has("ADD");
  issue_copy(step,
             adds ? "cp.reduce.async.bulk.global.shared::cta.bulk_group"
                  : "cp.async.bulk.global.shared::cta.bulk_group",
             {global_place(step, 0), shared_place(step, 1), byte_count(step, 2)},
             step.pick({{"F32", ".add.f32"},
                        {"F16", ".add.noftz.f16"},
                        {"BF16", ".add.noftz.bf16"},
                        {"ADD", ".add.u32"}}));
}

void prefetch_bytes(Step& step) {
  issue_copy(step, "cp.async.bulk.prefetch.L2.global",
             {global_place(step, 0), byte_count(step, 1)});
}

void fetch_tensor_map(Step& step) {
  if (step.has("PF")) return issue_for_warp(step, "prefetch.tensormap", {global_place(step, 0)});
  issue_for_warp(step, "fence.proxy.tensormap::generic.acquire.gpu",
                 {global_place(step, 0), integer(128)});
}

void commit_bulk_copies(Step& step) {
  const uint64_t scoreboard = step.instruction().high >> 49 & 7;
  if (scoreboard != 0) throw Unliftable("counts its copies on another scoreboard than SB0");
  step.effect("cp.async.bulk.commit_group");
}

void order_with_copies(Step& step) {
  step.effect(step.has("S") ? "fence.proxy.async.shared::cta" : "fence.proxy.async.global");
}

// clang-format off
constexpr Form kBulkCopyForms[] = {
    {"UTMALDG{.1D|.2D|.3D|.4D|.5D}",                "u u e?",   load_tensor},
    {"UTMALDG{.1D|.2D|.3D|.4D|.5D}.MULTICAST",      "u u r e?", load_tensor},
    {"UTMASTG{.1D|.2D|.3D|.4D|.5D}",                "u u e?",   store_tensor},
    {"UTMAREDG{.1D|.2D|.3D|.4D|.5D}{.ADD|.MIN|.MAX|.AND|.OR|.XOR}", "u u e?", store_tensor},
    {"UTMAPF.L2{.1D|.2D|.3D|.4D|.5D}",              "u u e?",   prefetch_tensor},
    {"UBLKCP{.S.G|.S.G.MULTICAST|.S.S}",            "u u r e?", load_bytes},
    {"UBLKCP.G.S",                                  "u u r e?", store_bytes},
    {"UBLKRED.G.S.ADD[.F32.RN|.F16.RN|.BF16.RN]",   "u u r e?", store_bytes},
    {"UBLKPF.L2",                                   "u r e?",   prefetch_bytes},
    {"UTMACCTL{.IV|.PF}",                           "u",        fetch_tensor_map},
    {"UTMACMDFLUSH",                                "",         commit_bulk_copies},
    {"FENCE.VIEW.ASYNC{.S|.G}",                     "",         order_with_copies},
};
// clang-format on

}  // namespace

std::span<const Form> bulk_copy_forms() { return kBulkCopyForms; }

}  // namespace ptxprobe::lifter
