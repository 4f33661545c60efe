// The heartbeat value that releases kernels which wait for a ring whose state was overwritten.
#pragma once

#include <cstdint>

namespace ptxprobe::abi {

/// Stored in a channel's heartbeat, it stays there: the GPU then gives up as on a dead collector.
/// Beats would take 6 years to get this far.
inline constexpr uint32_t kSilencedHeartbeat = UINT32_MAX;

}  // namespace ptxprobe::abi
