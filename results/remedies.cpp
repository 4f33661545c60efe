#include "results/remedies.h"

namespace ptxprobe {
namespace {

struct RemedyTexts {
  std::string_view line_info;
  std::string_view no_ptx;
  std::string_view fused_arithmetic;
};

constexpr std::string_view kPrebuilt =
    "prebuilt kernels, such as cuBLAS's, have no PTX that can be probed";
constexpr std::string_view kLeaveOut = "leave the kernel out with --kernel";

/// In the order of Toolchain.
constexpr RemedyTexts kAdvice[] = {
    {"rebuild it with -lineinfo"},
    {"if it is from your own extension, add -lineinfo to its CUDA flags",
     "PyTorch's prebuilt kernels have no PTX, so use torch.compile; for your own extension, add "
     "+PTX to TORCH_CUDA_ARCH_LIST"},
    {"unset TRITON_DISABLE_LINE_INFO",
     "for a Triton kernel, unset TRITON_DISABLE_LINE_INFO and point TORCHINDUCTOR_CACHE_DIR at a "
     "new folder; prebuilt kernels, such as cuBLAS's, have no PTX that can be probed",
     "write tl.fma() at that line, or launch with enable_fp_fusion=False"},
    {"XLA records lines for only some kernels, and none if XLA_FLAGS turns "
     "xla_gpu_generate_line_info off",
     "for XLA's own kernels, leave xla_gpu_generate_line_info on and clear JAX's compilation "
     "cache; prebuilt kernels, such as cuBLAS's, have no PTX that can be probed",
     kLeaveOut},
    {"give a RawKernel or RawModule options=(\"-lineinfo\",)", kPrebuilt,
     "write fmaf() at that line, or give a RawKernel options=(\"--fmad=false\",)"},
    {"declare it with @cuda.jit(lineinfo=True)", "declare it with @cuda.jit(lineinfo=True)",
     "write cuda.fma() at that line"},
};

}  // namespace

Toolchain toolchain_of(std::string_view kernel, std::string_view libraries) {
  const auto has = [&](std::string_view part) { return libraries.find(part) != libraries.npos; };
  const bool is_cpp = kernel.starts_with("_Z");
  // Numba's names have an ABI tag that encodes its compiler's flags.
  if (is_cpp && has("/numba") && kernel.find("cw51") != kernel.npos) return Toolchain::Numba;
  if (!is_cpp && has("/libtriton")) return Toolchain::Triton;
  if (kernel.starts_with("_ZN2at")) return Toolchain::PyTorch;
  if (has("/cupy/")) return Toolchain::CuPy;
  if (has("/jaxlib/")) return Toolchain::Jax;
  return has("/libtorch") ? Toolchain::PyTorch : Toolchain::Nvcc;
}

std::string_view line_info_remedy(Toolchain toolchain) {
  return kAdvice[static_cast<size_t>(toolchain)].line_info;
}

std::string_view fitted_remedy(Toolchain toolchain, abi::Outcome outcome) {
  if (toolchain == Toolchain::Nvcc) return {};
  const RemedyTexts& advice = kAdvice[static_cast<size_t>(toolchain)];
  switch (outcome) {
    case abi::Outcome::Unliftable:
    case abi::Outcome::NoPtx: return advice.no_ptx;
    case abi::Outcome::FusedArithmetic: return advice.fused_arithmetic;
    case abi::Outcome::PtxMismatch: return "use that PTX anyway with --allow-ptx-mismatch";
    case abi::Outcome::ExternalCall: return toolchain == Toolchain::PyTorch ? "" : kLeaveOut;
    default: return {};
  }
}

}  // namespace ptxprobe
