// Runs the actions of steps whose case was not the usual one. In a kernel with many of them, the
// steps at one point that have the same snippet share one copy of it, in a loop:
//
//   again:  if the first step is left to do: set its arguments, and go to `body`
//           ... the same for the others ...
//           go to `done`
//   body:   the snippet;  go to `again`
#pragma once

#include <span>

#include "injector/rewrite/shared_copy.h"

namespace ptxprobe::injector {

/// For steps of one stripe: runs those whose lane_bit() is set in `bits`, which it may change. At
/// least one is, and they are the same in all lanes.
void run_unusual_steps(const FunctionContext& context, std::span<const ReadyStep> steps,
                       const ptxparse::Operand& bits, const StepCode& code);

}  // namespace ptxprobe::injector
