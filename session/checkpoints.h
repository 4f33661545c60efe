// Records a run's aggregates and losses in its trace from time to time, in case ptxprobe is killed.
#pragma once

#include <thread>

#include "session/spec_set.h"

namespace ptxprobe::session {

/// Until the thread is destroyed: every second at first, and later every minute. Large tables are
/// recorded less often. Host events are flushed every second throughout.
std::jthread start_checkpoints(SpecSet& specs, recording::TraceRecorder& trace);

}  // namespace ptxprobe::session
