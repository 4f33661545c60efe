#include "results/remedies.h"

#include <gmock/gmock.h>

namespace ptxprobe {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kTorch =
    "7f00 r-xp /env/site-packages/torch/lib/libtorch_cuda.so\n"
    "7f10 r-xp /env/site-packages/triton/_C/libtriton.so\n";

TEST(Remedies, AKernelsNameAndItsProcessGiveItsToolchain) {
  EXPECT_EQ(toolchain_of("_Z5saxpyPf", "/usr/lib/libcuda.so.1"), Toolchain::Nvcc);
  EXPECT_EQ(toolchain_of("triton_poi_fused_add_0", kTorch), Toolchain::Triton);
  EXPECT_EQ(toolchain_of("_ZN2at6native13reduce_kernelEv", kTorch), Toolchain::PyTorch);
  EXPECT_EQ(toolchain_of("_Z9extensionPf", kTorch), Toolchain::PyTorch);
  EXPECT_EQ(toolchain_of("loop_add_fusion", "/env/jaxlib/_jax.so"), Toolchain::Jax);
  const std::string both = "/env/numba/_helperlib.so\n/env/cupy/_core/core.so";
  EXPECT_EQ(toolchain_of("_ZN8__main__3addB2v1B8cw51cXTLE5ArrayIfLi1EE", both), Toolchain::Numba);
  EXPECT_EQ(toolchain_of("cupy_add__float32", both), Toolchain::CuPy);
}

TEST(Remedies, NoNvccFlagIsOfferedWhereNvccDoesNotCompile) {
  for (const Toolchain toolchain : {Toolchain::Triton, Toolchain::Jax, Toolchain::Numba}) {
    std::string advice(line_info_remedy(toolchain));
    for (uint32_t i = 0; i < abi::kOutcomeCount; ++i) {
      const std::string_view fitted = fitted_remedy(toolchain, abi::Outcome{i});
      advice += fitted.empty() ? describe(abi::Outcome{i}).remedy : fitted;
    }
    for (const char* flag : {"nvcc", "-lineinfo", "-gencode", "--fmad", "-rdc"}) {
      EXPECT_THAT(advice, Not(HasSubstr(flag)));
    }
  }
  EXPECT_THAT(line_info_remedy(Toolchain::Nvcc), HasSubstr("-lineinfo"));
}

}  // namespace

}  // namespace ptxprobe
