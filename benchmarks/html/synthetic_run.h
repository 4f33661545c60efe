// A made-up run of any size, fed straight to a format.
#pragma once

#include <cstdint>

#include "results/format.h"

namespace ptxprobe::benchmark {

/// Launches of 4,096 warps on 132 SMs, with phases, copies and allocations on the host. Each warp
/// gives one event, and 32 for each of its `accesses`, of which every fourth is scattered. Stops
/// after the launch that reaches `events`, finishes the format, and returns how many there were.
uint64_t feed_synthetic_run(Format& format, uint64_t events, uint32_t accesses);

}  // namespace ptxprobe::benchmark
