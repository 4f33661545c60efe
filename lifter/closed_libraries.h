// NVIDIA's licence forbids disassembling its closed libraries, such as cuBLAS and cuDNN.
// The agent uses this too, so it is all in the header.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace ptxprobe::lifter {

/// By the name of a shared library or an archive, without its folder.
inline bool is_closed_library(std::string_view file) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"libcublas", "libcudadevrt", "libcudnn", "libcudss", "libcufft", "libcurand", "libcusolver",
       "libcusparse", "libcustatevec", "libcutensor", "libnpp", "libnvcomp", "libnvinfer",
       "libnvjpeg"});
  return std::ranges::any_of(kNames, [&](std::string_view name) { return file.starts_with(name); });
}

/// By a kernel's mangled name, which is all that tells once such a library is linked statically.
inline bool is_closed_kernel(std::string_view kernel) {
  // PyTorch has kernels of its own that are named after the library that they serve.
  if (kernel.starts_with("_ZN2at")) return false;
  static constexpr auto kParts = std::to_array<std::string_view>(
      {"cublas", "cuda_device_runtime", "cudnn", "cufft", "cusolver", "cusparse", "nvjet", "xmma"});
  static constexpr auto kStarts =
      std::to_array<std::string_view>({"maxwell_", "volta_", "turing_", "ampere_", "hopper_"});
  return std::ranges::any_of(
             kParts, [&](std::string_view part) { return kernel.find(part) != kernel.npos; }) ||
         (kernel.find("gemm") != kernel.npos &&
          std::ranges::any_of(kStarts,
                              [&](std::string_view start) { return kernel.starts_with(start); }));
}

}  // namespace ptxprobe::lifter
