// For `hang`: reads the warps' states while kernels run. They lie in managed memory, since no copy
// or kernel can be issued while the program is in a call that waits for a launch, such as cudaFree.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "runtime/abi/messages.h"
#include "runtime/agent/launch/device_memory.h"

namespace ptxprobe::agent {

class Context;

/// Thread-safe.
class HangWatch {
 public:
  /// The context must be current, and its stream is to be waited for. Throws.
  HangWatch(Context& context, DeviceResources& allocations);

  CUdeviceptr states() const { return states_; }

  /// The memory goes with the context, so it is left alone from a drain to the next launch.
  void pause();
  void note_launch() { ++launches_; }

  /// To be called periodically. It never waits for the GPU. Throws.
  void look();

 private:
  struct Watched {
    Clock::time_point last_progress;
    std::map<size_t, abi::WarpState> warps;  ///< By slot.
  };

  std::vector<abi::LongLaunch> find_long_launches();

  Context& context_;
  CUdeviceptr states_ = 0;
  std::atomic<uint64_t> launches_ = 0;

  std::mutex mutex_;
  uint64_t paused_at_ = 0;  ///< These two are values of launches_.
  uint64_t seen_launches_ = 0;
  Clock::time_point last_look_;
  std::map<uint32_t, Watched> watched_;
  bool has_told_of_any_ = false;
};

}  // namespace ptxprobe::agent
