// Shows probes an integer division as one operation. Its steps still compute the result, and ptxas
// drops the `div` again unless a probe reads it.
#pragma once

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// Call it before the instruction's rule. At a division's first estimate, or at the call of a
/// 64-bit one, it emits the `div` or `rem` that stands for the instruction. It also hides the float
/// reciprocal.
void show_integer_division(Step& step);

}  // namespace ptxprobe::lifter
