// The code that counts a warp's passes in stripes (plan/plan.h). For one stripe, at one point:
//
//   flags = a bit for each counter whose guard held, or whose case is unusual, in this lane
//   flags = the same in any lane                                  one `redux`
//   lane n adds bit n to its counter
//   if a lane that should count is elsewhere: add to its cell
//   if a case is unusual: run that step's action
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

void require_stripe_state(KernelCode& code);

/// At a guarded instruction. It neither branches nor votes.
void set_guard_bit(BodyBuilder& out, GuardBits& guards, const ptxparse::Guard& guard, uint32_t bit);

/// For steps of one stripe. `run_action` must add a step's snippet.
void count_passes(const FunctionContext& context, std::span<const ReadyStep> steps,
                  const std::function<void(const ReadyStep&)>& run_action);

/// Where a thread ends. Its lanes may part there.
void flush_stripes(const FunctionContext& context);

}  // namespace ptxprobe::injector
