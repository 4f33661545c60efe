// For `hang`: reads the warps' states while kernels run. It uses a copy engine, since a kernel that
// hangs may leave no room for another.
#pragma once

#include <map>
#include <vector>

#include "runtime/abi/messages.h"
#include "runtime/agent/launch/device_memory.h"

namespace ptxprobe::agent {

class Context;

class HangWatch {
 public:
  static constexpr size_t kSlots = size_t{abi::kWatchedMultiprocessors} * abi::kWatchedWarps;
  static constexpr size_t kBytes = kSlots * sizeof(abi::WarpState);

  /// The context must be current. Throws.
  HangWatch(Context& context, CUdeviceptr states, DeviceResources& allocations);

  /// Judges the copy that the last call asked for, and asks for the next. It never waits. Throws.
  void look();

 private:
  struct Watched {
    Clock::time_point last_progress;
    std::map<size_t, abi::WarpState> warps;  ///< By slot.
  };

  std::vector<abi::LongLaunch> find_long_launches();

  Context& context_;
  const CUdeviceptr states_;
  const Pinned copy_;
  CUstream stream_ = nullptr;
  std::optional<Clock::time_point> copied_at_;
  std::map<uint32_t, Watched> launches_;
  bool has_told_of_any_ = false;
};

}  // namespace ptxprobe::agent
