// Advice that fits what compiled a kernel: nvcc's flags are of no use to a Triton user.
#pragma once

#include <string_view>

#include "runtime/abi/outcome.h"

namespace ptxprobe {

enum class Toolchain { Nvcc, PyTorch, Triton, Jax, CuPy, Numba };

/// Judges by the kernel's mangled name and by `libraries`, the text of its process's
/// /proc/PID/maps.
Toolchain toolchain_of(std::string_view kernel, std::string_view libraries);

/// How to get line information.
std::string_view line_info_remedy(Toolchain toolchain);

/// Empty if the usual remedy, from abi::describe(), applies.
std::string_view fitted_remedy(Toolchain toolchain, abi::Outcome outcome);

}  // namespace ptxprobe
