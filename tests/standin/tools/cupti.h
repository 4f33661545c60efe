// A stand-in for CUPTI. It measures nothing: $PTXPROBE_STANDIN_CUPTI has its replies, as JSON.
//
//   {"stalls": {KERNEL: {REASON: samples of each launch}}, "counters": {KERNEL: {METRIC: value}},
//    "migrates": bytes of each launch's first argument, "drops": samples and records,
//    "fails": {FUNCTION: result}}
//
// It ends the process if it is used in a way that would spoil real measurements.
#pragma once

#include <cupti_result.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "tests/standin/driver/launch_observer.h"

namespace ptxprobe::standin {

/// A member of the replies. Null if there is none.
nlohmann::json reply(const std::string& pointer);

/// Runs an entry point's body under the library's lock, unless the replies say that it fails.
CUptiResult enter_cupti(const std::function<void()>& body, const char* name = __builtin_FUNCTION());

/// The same for one that starts or stops measuring. That takes a while, and the real library would
/// deadlock with a launch in that time.
CUptiResult switch_cupti(const std::function<void()>& body,
                         const char* name = __builtin_FUNCTION());

/// Ends the process unless `holds`.
void insist(bool holds, const char* what);

// These hold the lock.
void sample_launch(const ObservedLaunch& launch);
void count_launch(const ObservedLaunch& launch);
void page_launch(const ObservedLaunch& launch);
bool has_sampler(CUcontext context);
/// Insists that it has no more code than any earlier launch of its kernel, as a twin would.
void insist_on_original(const ObservedLaunch& launch);

}  // namespace ptxprobe::standin
