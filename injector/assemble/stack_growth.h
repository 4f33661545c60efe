// How much more stack a twin needs than its original, where the driver cannot work that out.
#pragma once

#include <set>
#include <string>

#include "injector/assemble/ptxas.h"
#include "ptxparse/ast.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// What is assumed where ptxas has not reported the frames.
inline constexpr abi::StackGrowth kUnmeasuredGrowth{.factor = 8, .extra_bytes = 512};

struct StackUse {
  std::set<std::string, std::less<>> recursive;  ///< The functions on a cycle of calls.
  bool allocates = false;                        ///< Some function has an `alloca`.

  /// Whether the depth of the stack is known only at run time.
  bool is_dynamic() const { return allocates || !recursive.empty(); }
};

/// Follows direct calls only, since a twin has no others.
StackUse stack_use(const ptxparse::Module& module);

/// The factor covers the frames of recursive functions, which may be on the stack any number of
/// times. The extra bytes cover the others, which are there once at most.
abi::StackGrowth stack_growth(const StackUse& use, const FrameSizes& original,
                              const FrameSizes& twin);

}  // namespace ptxprobe::injector
