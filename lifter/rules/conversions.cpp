// Conversions between integers and floats, and between sizes of floats.
#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

std::string whole_rounding(const Step& step) {
  return step.pick({{"TRUNC", ".rzi"}, {"FLOOR", ".rmi"}, {"CEIL", ".rpi"}}, ".rni");
}

std::string integer_type(const Step& step) {
  return step.pick({{"U8", ".u8"},
                    {"S8", ".s8"},
                    {"U16", ".u16"},
                    {"S16", ".s16"},
                    {"U32", ".u32"},
                    {"U64", ".u64"},
                    {"S64", ".s64"}},
                   ".s32");
}

Ptx single(const Step& step, size_t index) {
  return step.out.in_register(step.f32(index), Width::B32);
}
Ptx single_or_double(const Step& step) {
  return step.has("F64") ? step.out.in_register(step.f64(1), Width::B64) : single(step, 1);
}
std::string float_type(const Step& step) { return step.has("F64") ? ".f64" : ".f32"; }

/// A result of 16 bits clears the register's high half.
void set_half(Step& step, const std::string& opcode, PtxList sources) {
  const Ptx half = step.main(Width::B16, opcode, std::move(sources));
  step.set(0, "mov.b32",
           {ptxparse::vector_of({half, step.out.in_register(integer(0), Width::B16)})});
}

void to_integer(Step& step) {
  step.set(0, "cvt" + whole_rounding(step) + step.ftz() + integer_type(step) + float_type(step),
           {single_or_double(step)});
}

void to_whole_number(Step& step) {
  step.set(0, "cvt" + whole_rounding(step) + step.ftz() + float_type(step) + float_type(step),
           {single_or_double(step)});
}

void from_integer(Step& step) {
  PtxBuffer& out = step.out;
  const std::string from = integer_type(step);
  const std::string& part = step.operand(1).suffix;
  if (!part.empty() && !from.ends_with(part[0] == 'B' ? "8" : "16"))
    throw Unliftable("selects a part of another size");
  Ptx source = from.ends_with("64") ? out.in_register(step.i64(1), Width::B64)
                                    : out.in_register(step.i32(1), Width::B32);
  if (!part.empty())
    source = out.b32("shr.u32", {source, integer(part == "H1" ? 16 : 8L * (part[1] - '0'))});
  if (from.ends_with("8") || from.ends_with("16")) source = out.half_of(source, false);
  const std::string to = step.pick({{"F16", ".f16"}, {"BF16", ".bf16"}}, float_type(step));
  const std::string opcode = "cvt" + step.rounding() + to + from;
  to.ends_with("16") ? set_half(step, opcode, {source}) : step.set(0, opcode, {source});
}

void widen_single(Step& step) { step.set(0, "cvt.f64.f32", {single(step, 1)}); }

void narrow_float(Step& step) {
  const std::string to = step.pick({{"F16", ".f16"}, {"BF16", ".bf16"}}, ".f32");
  const std::string opcode = "cvt" + step.rounding() + to + float_type(step);
  to == ".f32" ? step.set(0, opcode, {single_or_double(step)})
               : set_half(step, opcode, {single_or_double(step)});
}

/// The first source goes to the high half.
void pack_singles(Step& step) {
  step.set(0,
           "cvt" + step.rounding() + step.pick({{"RELU", ".relu"}}) +
               step.pick({{"BF16", ".bf16x2.f32"}}, ".f16x2.f32"),
           {single(step, 1), single(step, 2)});
}

void to_tf32(Step& step) { step.set(0, "cvt" + step.rounding() + ".tf32.f32", {single(step, 1)}); }

std::string tiny_floats(const Step& step) { return step.has("E4M3") ? ".e4m3x2" : ".e5m2x2"; }

/// Two fp8s in the low half, and the low half of the last operand in the high one.
void pack_tiny_floats(Step& step) {
  const Ptx pair = step.main(Width::B16, "cvt.rn.satfinite" + tiny_floats(step) + ".f32",
                             {single(step, 1), single(step, 2)});
  step.set(0, "mov.b32", {ptxparse::vector_of({pair, step.out.half_of(step.i32(3), false)})});
}

void unpack_tiny_floats(Step& step) {
  const std::string& part = step.operand(1).suffix;
  if (part.starts_with('B')) throw Unliftable("selects a byte");
  step.set(0, "cvt.rn.f16x2" + tiny_floats(step), {step.out.half_of(step.i32(1), part == "H1")});
}

// clang-format off
constexpr Form kConversionForms[] = {
    // `.NTZ` turns a NaN into zero, which is what PTX does for just these types.
    {"[U]F2I[.FTZ][.U32|.U16|.S16][.TRUNC|.FLOOR|.CEIL].NTZ", "=r f", to_integer},
    {"F2I{.U64|.S64}[.TRUNC|.FLOOR|.CEIL]",        "=l f",     to_integer},
    {"F2I[.U32].F64[.TRUNC|.FLOOR|.CEIL]",         "=r d",     to_integer},
    {"F2I{.U64|.S64}.F64[.TRUNC|.FLOOR|.CEIL]",    "=l d",     to_integer},
    {"[U]FRND[.FTZ][.TRUNC|.FLOOR|.CEIL]",            "=r f",     to_whole_number},
    {"FRND.F64[.TRUNC|.FLOOR|.CEIL]",              "=l d",     to_whole_number},
    {"[U]I2F[.F16|.BF16][.U8|.S8|.U16|.S16|.U32][.RM|.RP|.RZ]", "=r b", from_integer},
    {"I2F[.F16|.BF16]{.U64|.S64}[.RM|.RP|.RZ]",    "=r l",     from_integer},
    {"I2F.F64[.U8|.S8|.U16|.S16|.U32]",            "=l b",     from_integer},
    {"I2F.F64{.U64|.S64}[.RM|.RP|.RZ]",            "=l l",     from_integer},
    {"[U]I2FP.F32{.U32|.S32}[.RZ]",                   "=r i",     from_integer},
    {"F2F.F64.F32",                                "=l f",     widen_single},
    {"F2F{.F32|.F16|.BF16}.F64[.RM|.RP|.RZ]",      "=r d",     narrow_float},
    {"[U]F2F{.F16|.BF16}.F32[.RM|.RP|.RZ]",        "=r f",     narrow_float},
    {"F2FP[.RELU]{.F16|.BF16}.F32.PACK_AB[.RZ]",   "=r f f",   pack_singles},
    {"F2FP[.RELU][.BF16].PACK_AB[.RZ]",            "=r f f",   pack_singles},
    {"F2FP.TF32.F32.PACK_B[.RZ]",                  "=r f",     to_tf32},
    {"F2FP.SATFINITE{.E4M3|.E5M2}.F32.PACK_AB_MERGE_C", "=r f f i", pack_tiny_floats},
    {"F2FP.F16{.E4M3|.E5M2}.UNPACK_B",             "=r b",     unpack_tiny_floats},
};
// clang-format on

}  // namespace

std::span<const Form> conversion_forms() { return kConversionForms; }

}  // namespace ptxprobe::lifter
