// Assembling a twin within the registers that its launch allows.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/assemble/loaded_code.h"
#include "injector/assemble/ptxas.h"
#include "ptxparse/ast.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// Spilling up to this many bytes is taken to cost less than losing occupancy. It holds for each
/// function, as the one that writes events would use up most of it even when it is never called.
inline constexpr uint32_t kTolerableSpillBytes = 128;

struct AssembledTwin {
  std::string ptx;         ///< With the register limit that was chosen.
  std::string cubin;       ///< Empty where the driver is to assemble `ptx`.
  uint32_t registers = 0;  ///< 0 without a cubin.
  uint32_t spill_bytes = 0;
  std::vector<std::string> warnings;
  abi::StackGrowth stack;
  uint32_t exact_registers = 0;  ///< As in abi::TwinCode.
};

/// Assembles `twin`, whose one kernel is `kernel`, as `original` was assembled. It is held to the
/// preferred register count, or to the limit if that saves many spills. A kernel with `setmaxnreg`
/// can deadlock with any count but its own, and must come out with exactly that.
/// With no `ptxas`, or one too old for the original, only the limit is written into the PTX.
/// Throws Refusal: Registers or AssemblyFailed.
AssembledTwin assemble_twin(ptxparse::Module twin, const std::string& kernel,
                            const KernelSource& original, const abi::RegisterBudget& budget,
                            const Ptxas* ptxas);

// ---- Establishes that a kernel's PTX assembles to the arithmetic of the machine code that runs.
//
// Whether ptxas fused multiplies and adds depends on options that a cubin need not record: CUDA
// 12's keep no trace of `--fmad=false` or `-G`. So the unprobed kernel is assembled, and its
// floating-point instructions are compared with the running ones.

/// Gives the `index`th assembler that may be asked, from 0, or null if there are no more.
using Assemblers = std::function<const Ptxas*(size_t index)>;

/// The options with which `source` gives the running arithmetic: its recorded ones if they do, or
/// else ones that fuse less or more. Throws Refusal, FusedArithmetic, if none is shown to.
AssemblerOptions options_of_running_code(const KernelSource& source, std::string_view kernel,
                                         const Assemblers& assemblers);

}  // namespace ptxprobe::injector
