// Turns a kernel's machine code back into PTX that computes the same bits.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lifter/nvdisasm.h"
#include "lifter/sass.h"
#include "lifter/unliftable.h"
#include "ptxparse/cubin_kernel.h"

namespace ptxprobe::lifter {

inline constexpr uint32_t kLiftedArchitectures[] = {80, 86, 89, 90, 100, 120};

struct LiftedKernel {
  /// The kernel under its own name and with its own parameters, and the variables that it uses.
  /// The position of each instruction says which machine instruction it belongs to.
  ptxparse::Module module;
  std::vector<Instruction> instructions;
};

/// Throws Unliftable, whose text has a line for each instruction that is in the way.
/// `list` is as Nvdisasm::list(), and is not called if the cubin alone shows an obstacle.
LiftedKernel lift(const ptxparse::CubinKernel& kernel, const std::function<std::string()>& list);
/// The same, for a kernel that has been decoded.
LiftedKernel lift(const ptxparse::CubinKernel& kernel, std::vector<Instruction> instructions);

/// Removes the guards that only probes need, and splits what ptxas assembles better in parts. Any
/// probes must have been added.
void prepare_for_ptxas(ptxparse::Module& module);

/// The module with each machine instruction as a comment before its PTX. It is only for printing.
ptxparse::Module annotated(const LiftedKernel& lifted);

}  // namespace ptxprobe::lifter
