// Establishes that a kernel's PTX assembles to the arithmetic of the machine code that runs.
//
// Whether ptxas fused multiplies and adds depends on options that a cubin need not record: CUDA
// 12's keep no trace of `--fmad=false` or `-G`. So the unprobed kernel is assembled, and its
// floating-point instructions are compared with the running ones.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "injector/assemble/loaded_code.h"
#include "injector/assemble/ptxas.h"

namespace ptxprobe::injector {

/// Gives the `index`th assembler that may be asked, from 0, or null if there are no more.
using Assemblers = std::function<const Ptxas*(size_t index)>;

/// The options with which `source` gives the running arithmetic: its recorded ones if they do, or
/// else ones that fuse less or more. Throws Refusal, FusedArithmetic, if none is shown to.
AssemblerOptions options_of_running_code(const KernelSource& source, std::string_view kernel,
                                         const Assemblers& assemblers);

}  // namespace ptxprobe::injector
