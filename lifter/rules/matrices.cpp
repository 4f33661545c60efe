// Tensor-core instructions of one warp, and the loads and stores of their fragments.
#include <fmt/format.h>

#include "lifter/rules/addresses.h"
#include "lifter/step.h"

namespace ptxprobe::lifter {
namespace {

/// As many registers as the form gives the operand.
Ptx fragment(const Step& step, size_t index) {
  return step.vector(index, operand_word(*step.instruction().form, index)[0] - '0');
}

Ptx result_fragment(Step& step) {
  Ptx result = step.result(0);
  return result.elements.empty() ? ptxparse::vector_of({std::move(result)}) : result;
}

void multiply_matrices(Step& step) {
  const size_t first = step.has("SP") ? 2 : 1;
  const std::string shape = step.modifier(first);  // ".16816"
  std::string types;
  if (step.instruction().mnemonic() == "IMMA") {
    types = step.pick({{"SAT", ".satfinite"}}) + ".s32" + step.modifier(first + 1) +
            step.modifier(first + 2) + ".s32";
  } else {
    types = fmt::format("{0}{1}{1}{0}", step.has("F32") ? ".f32" : ".f16",
                        step.pick({{"BF16", ".bf16"}, {"TF32", ".tf32"}}, ".f16"));
  }
  PtxList operands = {result_fragment(step), fragment(step, 1), fragment(step, 2),
                      fragment(step, 3)};
  std::string_view sparse;
  if (step.has("SP")) {
    operands.insert(operands.end(), {step.out.in_register(step.i32(4), Width::B32), step.i32(5)});
    sparse = step.lifting.kernel.architecture.sm < 100 ? ".sp" : ".sp::ordered_metadata";
  }
  step.emit(fmt::format("mma{}.sync.aligned.m16n8k{}.row.col{}", sparse, shape.substr(4), types),
            std::move(operands));
}

std::string matrix_access(const Step& step) {
  return ".sync.aligned.m8n8" + step.pick({{"2", ".x2"}, {"4", ".x4"}}, ".x1") +
         step.pick({{"MT88", ".trans"}}) + ".shared.b16";
}

void load_matrices(Step& step) {
  step.effect("ldmatrix" + matrix_access(step), {result_fragment(step), shared_address(step, 1)});
}
void store_matrices(Step& step) {
  step.effect("stmatrix" + matrix_access(step), {shared_address(step, 0), fragment(step, 1)});
}

void transpose_matrix(Step& step) {
  step.set(0, "movmatrix.sync.aligned.m8n8.trans.b16",
           {step.out.in_register(step.i32(1), Width::B32)});
}

// clang-format off
constexpr Form kMatrixForms[] = {
    {"HMMA.16816.F32[.BF16]",          "=4 4 2 4",     multiply_matrices},
    {"HMMA.16816.F16",                 "=2 4 2 2",     multiply_matrices},
    {"HMMA.1688.F32[.BF16]",           "=4 2 1 4",     multiply_matrices},
    {"HMMA.1688.F32.TF32",             "=4 4 2 4",     multiply_matrices},
    {"IMMA.16832{.S8|.U8}{.S8|.U8}[.SAT]", "=4 4 2 4", multiply_matrices},
    {"HMMA.SP{.16832.F32|.16832.F32.BF16|.16816.F32.TF32}", "=4 4 4 4 r #", multiply_matrices},
    {"IMMA.SP.16864{.S8|.U8}{.S8|.U8}[.SAT]", "=4 4 4 4 r #", multiply_matrices},
    {"LDSM.16{.M88|.MT88}",            "=1 s",         load_matrices},
    {"LDSM.16{.M88|.MT88}.2",          "=2 s",         load_matrices},
    {"LDSM.16{.M88|.MT88}.4",          "=4 s",         load_matrices},
    {"STSM.16{.M88|.MT88}",            "s 1",          store_matrices},
    {"STSM.16{.M88|.MT88}.2",          "s 2",          store_matrices},
    {"STSM.16{.M88|.MT88}.4",          "s 4",          store_matrices},
    {"MOVM.16.MT88",                   "=r r",         transpose_matrix},
};
// clang-format on

}  // namespace

std::span<const Form> matrix_forms() { return kMatrixForms; }

}  // namespace ptxprobe::lifter
