// Atomics and reductions in memory.
#include "lifter/rules/addresses.h"

namespace ptxprobe::lifter {
namespace {

/// ".relaxed.gpu.global.add.u32" and the like.
std::string atomic_operation(const Step& step) {
  const std::string scope = space_of(step) == ".shared" ? ".cta" : scope_of(step);
  const std::string operation = step.pick({{"ADD", ".add"},
                                           {"POPC", ".add"},
                                           {"MIN", ".min"},
                                           {"MAX", ".max"},
                                           {"INC", ".inc"},
                                           {"DEC", ".dec"},
                                           {"AND", ".and"},
                                           {"OR", ".or"},
                                           {"XOR", ".xor"},
                                           {"EXCH", ".exch"}},
                                          ".cas");
  const bool is_arithmetic = operation == ".add" || operation == ".min" || operation == ".max" ||
                             operation == ".inc" || operation == ".dec";
  const std::string bits =
      std::string(is_arithmetic ? ".u" : ".b") + (step.has("64") ? "64" : "32");
  return ".relaxed" + scope + space_of(step) + operation +
         step.pick({{"S32", ".s32"},
                    {"S64", ".s64"},
                    {"F32", ".f32"},
                    {"F64", ".f64"},
                    {"F16x2", ".noftz.f16x2"},
                    {"BF16x2", ".noftz.bf16x2"}},
                   bits);
}

Width atomic_width(const Step& step) {
  return access_bytes(step.instruction()) == 8 ? Width::B64 : Width::B32;
}

/// The address at `index`, and the values that follow it.
PtxList atomic_operands(const Step& step, size_t index) {
  PtxList operands = {access_address(step, index)};
  while (++index < step.instruction().operands.size()) {
    const Operand& value = step.operand(index);
    operands.push_back(
        step.out.in_register(atomic_width(step) == Width::B64 ? step.wide(value) : step.word(value),
                             atomic_width(step)));
  }
  if (step.has("POPC")) operands.push_back(integer(1));
  return operands;
}

void reduce_memory(Step& step) {
  step.effect("red" + atomic_operation(step), atomic_operands(step, 0));
}

void atomic(Step& step) {
  const size_t result = step.operand(0).kind == Operand::Kind::Predicate ? 1 : 0;
  PtxList operands = atomic_operands(step, result + 1);
  operands.insert(operands.begin(),
                  step.lifting.registers.write(step.operand(result).reg, atomic_width(step)));
  step.effect("atom" + atomic_operation(step), std::move(operands));
  // The predicate says whether the hardware could do it. In PTX it always can.
  if (result == 1) step.set(0, "mov.pred", {integer(1)});
}

/// A compare-and-swap that gives 1 if it stored.
void try_to_swap(Step& step) {
  PtxList operands = atomic_operands(step, 1);
  const Ptx expected = operands[1];
  const Ptx old = step.out.variable(atomic_width(step)).written_lanes();
  operands.insert(operands.begin(), old);
  step.effect("atom" + atomic_operation(step), std::move(operands));
  const Ptx stored = step.out.test(step.has("64") ? "setp.eq.b64" : "setp.eq.b32", {old, expected});
  if (step.operand(0).kind == Operand::Kind::Predicate) return step.set(0, "mov.pred", {stored});
  step.emit(step.has("64") ? "selp.b64" : "selp.b32",
            {step.lifting.registers.write(step.operand(0).reg, atomic_width(step)), integer(1),
             integer(0), stored});
}

#define ATOMIC_ORDER "{.STRONG.SM|.STRONG.GPU|.STRONG.SYS}"
#define INTEGER_ATOMIC "{.ADD|.MIN|.MAX|.AND|.OR|.XOR}[.S32|.64|.S64]"
#define FLOAT_ATOMIC ".ADD{.F32.FTZ|.F64|.F16x2|.BF16x2}.RN"

// clang-format off
constexpr Form kAtomicForms[] = {
    {"{RED|REDG}.E" INTEGER_ATOMIC ATOMIC_ORDER,          "g v",         reduce_memory},
    {"{RED|REDG}.E{.INC|.DEC}" ATOMIC_ORDER,              "g v",         reduce_memory},
    {"{RED|REDG}.E" FLOAT_ATOMIC ATOMIC_ORDER,            "g v",         reduce_memory},
    {"{ATOM|ATOMG}.E" INTEGER_ATOMIC ATOMIC_ORDER,        "=p =v g v",   atomic},
    {"{ATOM|ATOMG}.E{.INC|.DEC|.EXCH|.EXCH.64}" ATOMIC_ORDER, "=p =v g v", atomic},
    {"{ATOM|ATOMG}.E" FLOAT_ATOMIC ATOMIC_ORDER,          "=p =v g v",   atomic},
    {"{ATOM|ATOMG}.E.CAS[.64]" ATOMIC_ORDER,              "=p =v g v v", atomic},
    {"ATOMS{.ADD|.MIN|.MAX|.MIN.S32|.MAX.S32|.AND|.OR|.XOR|.INC|.DEC|.EXCH|.EXCH.64}", "=v s v", atomic},
    {"ATOMS.CAS[.64]",                                    "=v s v v",    atomic},
    {"ATOMS.POPC.INC.32",                                 "=z s",        atomic},
    {"ATOMS.CAST.SPIN[.64]",                              "=v s v v",    try_to_swap},
    {"ATOMS.CAST.SPIN[.64]",                              "=p s v v",    try_to_swap},
};
// clang-format on

}  // namespace

std::span<const Form> atomic_forms() { return kAtomicForms; }

}  // namespace ptxprobe::lifter
