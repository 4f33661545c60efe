// What four warps do together on Hopper: asynchronous matrix products, and changes of their
// register count.
#include <fmt/format.h>

#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

void commit_products(Step& step) { step.effect("wgmma.commit_group.sync.aligned"); }

/// The shape and the types, as PTX spells them.
std::string product_suffix(const Step& step) {
  const std::string shape = step.modifier(1);  // ".64x128x16"
  const std::string_view mnemonic = step.instruction().mnemonic();
  std::string types;
  if (mnemonic == "IGMMA") {
    types = step.pick({{"SAT", ".satfinite"}}) + ".s32" + step.modifier(2) + step.modifier(3);
  } else if (mnemonic == "QGMMA") {
    types = step.modifier(2) + step.modifier(3) + step.modifier(4);
  } else {
    types = fmt::format("{0}{1}{1}", step.modifier(2),
                        step.pick({{"BF16", ".bf16"}, {"TF32", ".tf32"}}, ".f16"));
  }
  return fmt::format(".m64n{}k{}{}", step.instruction().columns(),
                     shape.substr(shape.rfind('x') + 1), types);
}

/// The operands after `scale-d`: the signs of A and B, and whether they are transposed.
void add_options(const Step& step, size_t descriptors, PtxList& operands) {
  const bool has_fragment = descriptors == 2;
  std::string_view rest = step.operand(descriptors).suffix;
  const auto take = [&](std::string_view option) {
    const bool is_set = rest.starts_with(option);
    if (is_set) rest.remove_prefix(option.size());
    return is_set;
  };
  if (step.instruction().mnemonic() != "IGMMA") {
    operands.push_back(integer((has_fragment ? step.operand(1).minus : take(".negA")) ? -1 : 1));
    operands.push_back(integer(take(".negB") ? -1 : 1));
  }
  if (step.modifier(1).ends_with("x16")) {
    if (!has_fragment) operands.push_back(integer(take(".tnspA") ? 1 : 0));
    operands.push_back(integer(take(".tnspB") ? 1 : 0));
  }
  if (!rest.empty()) throw Unliftable("has an unknown option");
}

/// `D, [A,] gdesc[UR], C [, whether to add C] [, gsb0]`. The last ends a group.
void multiply_async(Step& step) {
  if (step.lanes().predicate) throw Unliftable("has a guard");
  const size_t descriptors = step.operand(1).kind == Operand::Kind::Matrices ? 1 : 2;
  const bool commits = !step.instruction().operands.back().is_true();
  const Ptx adds = step.predicate(descriptors + 2);
  // A group with no product gets one that does nothing.
  if (step.operand(0).is_zero() && commits) return commit_products(step);

  const auto descriptor = [&](RegisterId offset) {
    const RegisterId first = step.operand(descriptors).reg;
    const Operand pair{.kind = Operand::Kind::Register,
                       .reg = static_cast<RegisterId>(first == kZero ? kZero : first + offset)};
    return step.out.in_register(step.wide(pair), Width::B64);
  };
  PtxList operands = {step.result(0), descriptors == 1 ? descriptor(0) : step.vector(1, 4),
                      descriptor(2), adds};
  add_options(step, descriptors, operands);
  if (!is_immediate(adds, 0) && step.operand(descriptors + 1).reg != step.operand(0).reg)
    throw Unliftable("does not add in place");
  step.effect("wgmma.mma_async.sync.aligned" + product_suffix(step), std::move(operands));
  if (commits) commit_products(step);
}

void start_products(Step& step) { step.effect("wgmma.fence.sync.aligned"); }

void wait_for_products(Step& step) {
  step.effect("wgmma.wait_group.sync.aligned", {integer(step.operand(1).value)});
}

void release_registers(Step& step) {
  step.effect("setmaxnreg.dec.sync.aligned.u32", {integer(step.operand(0).value)});
}

/// Machine code tries in a loop until they are free. PTX waits.
void take_registers(Step& step) {
  step.effect("setmaxnreg.inc.sync.aligned.u32", {integer(step.operand(1).value)});
  step.set(0, "mov.pred", {integer(1)});
}

constexpr std::string_view kFloatProducts =
    "HGMMA{.64xNx16.F32|.64xNx16.F32.BF16|.64xNx16.F16|.64xNx8.F32.TF32}";
constexpr std::string_view kFp8Products = "QGMMA.64xNx32{.F32|.F16}{.E4M3|.E5M2}{.E4M3|.E5M2}";
constexpr std::string_view kIntegerProducts = "IGMMA.64xNx32{.S8|.U8}{.S8|.U8}[.SAT]";

// clang-format off
constexpr Form kWarpgroupForms[] = {
    {kFloatProducts,                 "=a m a p? 'gsb0?",    multiply_async},
    {kFloatProducts,                 "=a -4 m a p? 'gsb0?", multiply_async},
    {kFp8Products,                   "=a m a p? 'gsb0?",    multiply_async},
    {kFp8Products,                   "=a -4 m a p? 'gsb0?", multiply_async},
    {kIntegerProducts,               "=a m a p? 'gsb0?",    multiply_async},
    {kIntegerProducts,               "=a 4 m a p? 'gsb0?",  multiply_async},
    {"WARPGROUP.ARRIVE",             "",                    start_products},
    {"WARPGROUP.DEPBAR.LE",          "'gsb0 #",             wait_for_products},
    {"USETMAXREG.DEALLOC.CTAPOOL",   "#",                   release_registers},
    {"USETMAXREG.TRY_ALLOC.CTAPOOL", "=p #",                take_registers},
};
// clang-format on

}  // namespace

std::span<const Form> warpgroup_forms() { return kWarpgroupForms; }

}  // namespace ptxprobe::lifter
