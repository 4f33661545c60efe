// Arithmetic on pairs of f16 or bf16.
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

std::string halves_type(const Step& step) { return step.has("BF16_V2") ? ".bf16x2" : ".f16x2"; }

Ptx halves(const Step& step, size_t index) {
  constexpr uint32_t kSigns = 0x80008000;
  PtxBuffer& out = step.out;
  const Operand& operand = step.operand(index);
  Ptx value = step.word(operand);
  if (is_immediate(value)) {
    auto bits = static_cast<uint32_t>(value.value);
    if (!operand.suffix.empty())
      bits = 0x10001 * (operand.suffix == "H1_H1" ? bits >> 16 : bits & 0xFFFF);
    if (operand.absolute) bits &= ~kSigns;
    return out.in_register(integer(operand.minus ? bits ^ kSigns : bits), Width::B32);
  }
  if (!operand.suffix.empty()) {
    const Ptx half = out.half_of(value, operand.suffix == "H1_H1");
    value = out.b32("mov.b32", {ptxparse::vector_of({half, half})});
  }
  if (operand.absolute) value = out.b32("abs" + halves_type(step), {value});
  return operand.minus ? out.b32("neg" + halves_type(step), {value}) : value;
}

void half_arithmetic(Step& step) {
  if (const Operand* constant = copied_operand(step.instruction()))
    return step.set(0, "mov.b32", {step.word(*constant)});
  PtxList sources;
  for (size_t i = 1; i < step.instruction().operands.size(); ++i)
    sources.push_back(halves(step, i));
  const std::string_view mnemonic = step.instruction().mnemonic();
  const std::string opcode = mnemonic == "HADD2"   ? "add.rn"
                             : mnemonic == "HMUL2" ? "mul.rn"
                                                   : "fma.rn";
  step.set(
      0, opcode + step.ftz() + step.pick({{"SAT", ".sat"}, {"RELU", ".relu"}}) + halves_type(step),
      std::move(sources));
}

/// `HADD2.F32 d, -RZ, x.H0_H0` converts a half.
void widen_half(Step& step) {
  const Operand& source = step.operand(2);
  if (!step.operand(1).is_zero() || !step.operand(1).minus || source.suffix.empty())
    throw Unliftable("is no conversion");
  Ptx half = step.out.half_of(step.word(source), source.suffix == "H1_H1");
  if (source.absolute) half = step.out.b16("abs.f16", {half});
  if (source.minus) half = step.out.b16("neg.f16", {half});
  step.set(0, "cvt.f32.f16", {half});
}

void half_least_or_greatest(Step& step) {
  step.set(0,
           (step.operand(3).is_true() ? "min" : "max") + step.pick({{"NAN", ".NaN"}}) +
               halves_type(step),
           {halves(step, 1), halves(step, 2)});
}

std::string half_relation(const Step& step) {
  return step.modifier(1 + int{step.has("BF16_V2")} + int{step.has("BF")});
}

/// The first result is for the low halves.
void compare_halves(Step& step) {
  step.emit("setp" + half_relation(step) + step.pick({{"OR", ".or"}}, ".and") + halves_type(step),
            {ptxparse::pair_of(step.result(0), step.result(1)), halves(step, 2), halves(step, 3),
             step.predicate_register(4)});
}

/// Each half becomes 1.0 with `.BF`, and otherwise all ones.
void compare_to_halves(Step& step) {
  step.set(0,
           "set" + half_relation(step) + (step.has("BF") ? halves_type(step) : ".u32") +
               halves_type(step),
           {halves(step, 1), halves(step, 2)});
}

// clang-format off
constexpr Form kHalfForms[] = {
    {"{HADD2|HMUL2}[.BF16_V2|.FTZ|.SAT]",        "=r h h",       half_arithmetic},
    {"HFMA2[.MMA][.BF16_V2|.FTZ|.SAT]",          "=r h h h",     half_arithmetic},
    {"HFMA2[.MMA][.BF16_V2].RELU",               "=r h h h",     half_arithmetic},
    {"HADD2.F32",                                "=r h h",       widen_half},
    {"HMNMX2[.BF16_V2][.NAN]",                   "=r h h t",     half_least_or_greatest},
    {"HSETP2[.BF16_V2]{.EQ|.NE|.LT|.LE|.GT|.GE|.EQU|.NEU|.LTU|.LEU|.GTU|.GEU|.NAN}{.AND|.OR}",
                                                 "=p =p h h p",  compare_halves},
    {"HSET2[.BF16_V2][.BF]{.EQ|.NE|.LT|.LE|.GT|.GE|.EQU|.NEU|.LTU|.LEU|.GTU|.GEU}.AND",
                                                 "=r h h T",     compare_to_halves},
};
// clang-format on

}  // namespace

std::span<const Form> half_forms() { return kHalfForms; }

}  // namespace ptxprobe::lifter
