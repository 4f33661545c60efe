// Assembles a twin within the registers that its launch allows, and works out its stack.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "injector/assemble/loaded_code.h"
#include "injector/refusal.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// Spills of up to this many bytes are assumed to cost less than lower occupancy. It applies to
/// each function, since the emitter alone would use most of it even when it is never called.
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

/// Assembles those kernels of the module, as it is at that moment, and what they call.
using KernelAssembler = std::function<Assembly(const std::vector<std::string>& kernels)>;

/// Both maps are keyed by the original kernel's name.
struct OwnTwinsFit {
  /// The twins that must not stay: ptxas rejects them, or `setmaxnreg` could deadlock them.
  std::map<std::string, Refusal> refusals;
  std::map<std::string, std::string> warnings;
};

/// For twins in their original's module, where no launch is known: limits each one's registers, if
/// need be, so that it can run the largest block that its original can. `twins` maps original names
/// to twin names. A twin is left alone if ptxas rejects its original too, as before linking.
OwnTwinsFit fit_own_twins(ptxparse::Module& module, const std::map<std::string, std::string>& twins,
                          const KernelAssembler& assemble);

/// The stack growth that is assumed where ptxas has not reported the frames.
inline constexpr abi::StackGrowth kUnmeasuredGrowth{.factor = 8, .extra_bytes = 512};

struct StackUse {
  std::set<std::string, std::less<>> recursive;  ///< The functions on a cycle of calls.
  bool allocates = false;                        ///< Some function has an `alloca`.

  /// Whether the depth of the stack is known only at run time.
  bool is_dynamic() const { return allocates || !recursive.empty(); }
};

/// Follows direct calls only, since a twin has no others.
StackUse stack_use(const ptxparse::Module& module);

/// How much more stack a twin needs, where the driver cannot tell. The factor covers recursive
/// functions, which may be on the stack any number of times; the extra bytes cover the others.
abi::StackGrowth stack_growth(const StackUse& use, const FrameSizes& original,
                              const FrameSizes& twin);

}  // namespace ptxprobe::injector
