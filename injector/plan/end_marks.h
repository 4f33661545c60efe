// The records by which a flight recorder knows that a warp has ended.
#pragma once

#include "injector/plan/plan.h"

namespace ptxprobe::injector {

/// Makes a finished plan a flight recorder's, unless it has no events: each warp writes an end mark
/// (runtime/abi/layout.h) after all else.
void add_end_marks(Plan& plan, const KernelSites& sites);

}  // namespace ptxprobe::injector
