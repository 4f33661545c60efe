// Instructions that run once for a whole warp, such as bulk copies, take their operands from
// uniform registers. Where several lanes may ask for one, ptxas puts it in a *lane loop*: a single
// block that serves one lane at a time, and ends in `@P BRA.U.ANY` to itself. P holds in the lanes
// that wait.
//
// In PTX each lane issues its own, so the lifted loop serves all lanes in its first round.
#pragma once

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// The lanes that run the current stretch of straight code.
Ptx active_lanes(const Step& step);

bool is_in_lane_loop(const Step& step);

/// Emits an instruction that the machine runs once for the warp: in a lane loop for each lane that
/// waits, and elsewhere for one lane.
void issue_for_warp(Step& step, std::string_view opcode, PtxList operands);

}  // namespace ptxprobe::lifter
