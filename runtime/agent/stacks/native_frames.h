// The return addresses of the calling thread.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/abi/messages.h"

namespace ptxprobe::agent {

/// Innermost first, and valid until the thread's next call. Unwinding takes microseconds, so it is
/// done only when the thread's stack no longer holds the addresses of an earlier call.
std::span<const uintptr_t> return_addresses(size_t most);

/// Without those in the agent itself.
std::vector<abi::NativeFrame> native_frames(std::span<const uintptr_t> addresses);

}  // namespace ptxprobe::agent
