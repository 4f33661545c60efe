// Writes the records of several steps in line, with one reservation and no local memory.
// runtime/abi/layout.h draws the protocol, and runtime/device/emit.cu does all that is left out.
#pragma once

#include <span>

#include "injector/lower/warp_builder.h"
#include "injector/plan/action.h"

namespace ptxprobe::injector {

/// See ProbeCompiler::records().
void lower_records(WarpBuilder& b, std::span<const Action* const> actions);

}  // namespace ptxprobe::injector
