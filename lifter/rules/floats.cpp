// Arithmetic on f32 and f64. Every operation gets its rounding mode, so that ptxas fuses nothing
// more.
#include "lifter/rules/comparison.h"
#include "lifter/step.h"

namespace ptxprobe::lifter {
namespace {

void float_arithmetic(Step& step) {
  const std::string_view mnemonic = step.instruction().mnemonic();
  const bool is_double = mnemonic[0] == 'D';
  PtxList sources;
  for (size_t i = 1; i < step.instruction().operands.size(); ++i)
    sources.push_back(is_double ? step.f64(i) : step.f32(i));
  const std::string opcode = mnemonic.ends_with("ADD")   ? "add"
                             : mnemonic.ends_with("MUL") ? "mul"
                                                         : "fma";
  step.set(0,
           opcode + step.rounding() + step.ftz() + (step.has("SAT") ? ".sat" : "") +
               (is_double ? ".f64" : ".f32"),
           std::move(sources));
}

/// A product times a power of two, rounded once. A double holds it exactly.
void scaled_product(Step& step) {
  PtxBuffer& out = step.out;
  const std::string scale = step.modifier(step.has("FTZ") ? 2 : 1);
  const double factor = scale[1] == 'm' ? scale[2] - '0' : 1.0 / (scale[2] - '0');
  const auto widen = [&](size_t index) {
    return out.b64("cvt" + step.ftz() + ".f64.f32", {out.in_register(step.f32(index), Width::B32)});
  };
  const Ptx product = out.b64(
      "mul.rn.f64", {out.b64("mul.rn.f64", {widen(1), ptxparse::float64(factor)}), widen(2)});
  const Ptx rounded = out.b32("cvt.rn" + step.ftz() + ".f32.f64", {product});
  // It makes every NaN the usual one, and probes see a multiplication.
  step.set(0, "mul.rn.f32", {rounded, ptxparse::float32(1)});
}

void float_least_or_greatest(Step& step) {
  const size_t last = step.instruction().operands.size() - 1;
  const std::string opcode = (step.operand(last).is_true() ? "min" : "max") + step.ftz() +
                             (step.has("NAN") ? ".NaN.f32" : ".f32");
  const Ptx first = last == 4 ? step.out.b32(opcode, {step.f32(1), step.f32(2)}) : step.f32(1);
  step.set(0, opcode, {first, step.f32(last - 1)});
}

/// If it selects half of the result of an `fmin` or `fmax`, that half.
std::optional<Ptx> half_of_chosen_double(const Step& step) {
  const std::optional<Step> test = step.maker(3);
  if (!test || !step.lifting.chosen_doubles.contains(test->node()) || step.operand(3).inverted ||
      step.operand(3).reg != test->operand(0).reg)
    return std::nullopt;
  for (const uint32_t word : {0, 1}) {
    const auto is_same = [&](const Operand& half, const Operand& whole) {
      return !half.minus && !half.absolute && !whole.minus && !whole.absolute &&
             step.origin(half) != Origin() && step.origin(half) == test->origin(whole, word);
    };
    if (is_same(step.operand(1), test->operand(2)) && is_same(step.operand(2), test->operand(3))) {
      return step.out.word_of(step.lifting.chosen_doubles[test->node()], word == 1);
    }
  }
  return std::nullopt;
}

/// It also selects the halves of doubles, so signs must change no other bit.
void select_word(Step& step) {
  if (const std::optional<Ptx> half = half_of_chosen_double(step))
    return step.set(0, "mov.b32", {*half});
  const auto source = [&](size_t index) {
    const Operand& operand = step.operand(index);
    Ptx value = step.word(operand);
    if (is_immediate(value)) return integer(static_cast<int32_t>(step.f32(operand).value));
    if (operand.absolute) value = step.out.b32("and.b32", {value, integer(INT32_MAX)});
    return operand.minus ? step.out.b32("xor.b32", {value, integer(INT32_MIN)}) : value;
  };
  step.set(0, "selp.b32", {source(1), source(2), step.predicate_register(3)});
}

void compare_singles(Step& step) {
  set_comparison(step, 0, step.modifier(1) + step.ftz() + ".f32", step.f32(2), step.f32(3), 4);
}
void compare_doubles(Step& step) {
  set_comparison(step, 0, step.modifier(1) + ".f64", step.f64(2), step.f64(3), 4);
}

void compare_to_float(Step& step) {
  step.set(0, "set" + step.modifier(2) + ".f32.f32", {step.f32(1), step.f32(2)});
}

/// The test in `fmin` and `fmax`: whether the first is the result, and whether both are NaNs.
void choose_double(Step& step) {
  PtxBuffer& out = step.out;
  const Ptx a = out.in_register(step.f64(2), Width::B64);
  const Ptx b = step.f64(3);
  const Ptx chosen = step.main(Width::B64, step.has("MIN") ? "min.f64" : "max.f64", {a, b});
  step.lifting.chosen_doubles[step.node()] = chosen;
  step.set(0, "setp.eq.b64", {chosen, a});
  step.set(1, "setp.nan.f64", {chosen, chosen});
}

void approximate(Step& step) {
  step.set(0,
           step.pick(
               {{"RCP", "rcp"}, {"RSQ", "rsqrt"}, {"SQRT", "sqrt"}, {"EX2", "ex2"}, {"LG2", "lg2"}},
               "tanh") +
               (step.has("TANH") ? ".approx.f32" : ".approx.ftz.f32"),
           {step.f32(1)});
}

/// On the high word of a double.
void approximate_double(Step& step) {
  PtxBuffer& out = step.out;
  const Operand& operand = step.operand(1);
  Ptx source = out.in_register(out.pack(integer(0), step.word(operand)), Width::B64);
  if (operand.absolute) source = out.b64("abs.f64", {source});
  if (operand.minus) source = out.b64("neg.f64", {source});
  const Ptx result = step.main(
      Width::B64, step.has("RCP64H") ? "rcp.approx.ftz.f64" : "rsqrt.approx.ftz.f64", {source});
  step.set(0, "mov.b32", {out.word_of(result, true)});
}

/// The hardware takes turns, and PTX radians. The multiplication before it converts them.
void sine(Step& step) {
  constexpr uint32_t kTurnsPerRadian = 0x3E22F983;
  if (const std::optional<Step> scale = step.maker(1);
      scale &&
      (scale->instruction().opcode == "FMUL.RZ" || scale->instruction().opcode == "FMUL.FTZ.RZ")) {
    for (const size_t i : {1, 2}) {
      const Operand& factor = scale->operand(i);
      const auto bits = factor.kind == Operand::Kind::Float
                            ? factor.value
                            : scale->origin(factor).constant.value_or(0);
      if (bits != kTurnsPerRadian || factor.minus) continue;
      return step.set(0, step.modifier(1).substr(1) + ".approx.ftz.f32", {scale->f32(3 - i)});
    }
  }
  step.set(0, "mov.b32", {step.unknown("does not follow a conversion from radians")});
}

/// Whether a division needs its slow path. It is dead once that has been restored.
void check_division(Step& step) {
  step.set(0, "setp.ne.u32",
           {step.unknown("is part of a division that was not recognised"), integer(0)});
}

// clang-format off
constexpr Form kFloatForms[] = {
    {"[U]FADD[.FTZ][.RM|.RP|.RZ][.SAT]",  "=r f f",     float_arithmetic},
    {"[U]FMUL[.FTZ][.RM|.RP|.RZ][.SAT]",  "=r f f",     float_arithmetic},
    {"[U]FFMA[.FTZ][.RM|.RP|.RZ][.SAT]",  "=r f f f",   float_arithmetic},
    {"DADD[.RM|.RP|.RZ]",              "=l d d",     float_arithmetic},
    {"DMUL[.RM|.RP|.RZ]",              "=l d d",     float_arithmetic},
    {"DFMA[.RM|.RP|.RZ]",              "=l d d d",   float_arithmetic},
    {"FMUL[.FTZ]{.D2|.D4|.D8|.M2|.M4|.M8}", "=r f f", scaled_product},
    {"FMNMX[.FTZ][.NAN]",              "=r f f t",   float_least_or_greatest},
    {"FMNMX3[.FTZ][.NAN]",             "=r f f f t", float_least_or_greatest},
    {"[U]FSEL",                        "=r f f p",   select_word},
    {"[U]SEL",                         "=r i i p",   select_word},
    {"[U]FSETP{.EQ|.NE|.LT|.LE|.GT|.GE|.EQU|.NEU|.LTU|.LEU|.GTU|.GEU|.NUM|.NAN}[.FTZ]{.AND|.OR|.XOR}",
                                       "=p =T f f p", compare_singles},
    {"DSETP{.EQ|.NE|.LT|.LE|.GT|.GE|.EQU|.NEU|.LTU|.LEU|.GTU|.GEU|.NUM|.NAN}{.AND|.OR|.XOR}",
                                       "=p =T d d p", compare_doubles},
    {"FSET.BF{.EQ|.NE|.LT|.LE|.GT|.GE|.EQU|.NEU|.LTU|.LEU|.GTU|.GEU}.AND",
                                       "=r f f T",   compare_to_float},
    {"DSETP{.MIN|.MAX}.AND",           "=p =p d d T", choose_double},
    {"MUFU{.RCP|.RSQ|.SQRT|.EX2|.LG2|.TANH}", "=r f", approximate},
    {"MUFU{.RCP64H|.RSQ64H}",          "=r f",       approximate_double},
    {"MUFU{.SIN|.COS}",                "=r r",       sine},
    {"FCHK",                           "=p f f",     check_division},
};
// clang-format on

}  // namespace

std::span<const Form> float_forms() { return kFloatForms; }

}  // namespace ptxprobe::lifter
