// Whole probes as LLVM IR: who fires, then their variables, counters and records. The lanes that
// reach a probe together also leave it together.
#pragma once

#include "injector/lower/warp_builder.h"
#include "injector/plan/action.h"

namespace ptxprobe::injector {

void lower_action(WarpBuilder& b, const Action& action);
/// See ProbeCompiler::gate().
void lower_gate(WarpBuilder& b, const Action& action);

}  // namespace ptxprobe::injector
