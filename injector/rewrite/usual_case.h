// The tests for usual cases (plan/plan.h). They have no branch, so ptxas can overlap them with the
// program's loads.
#pragma once

#include <cstdint>
#include <span>

#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

struct UnusualCases {
  ptxparse::Operand bits;        ///< The same in all lanes: the lane_bit() of each such step.
  uint32_t tested = 0;           ///< The bits of all the steps.
  bool needs_whole_warp = true;  ///< With fewer than 32 active lanes, all are unusual.
};

/// For steps of one stripe. `lanes` is the active mask. An access that no lane makes is unusual.
UnusualCases find_unusual_cases(CodeWriter& code, std::span<const ReadyStep> steps,
                                const ptxparse::Operand& lanes);

}  // namespace ptxprobe::injector
