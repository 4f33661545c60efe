// The state of `--host-trace` in a process: numbers for its streams, a timer for each context, and
// its allocations.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "runtime/agent/host/gpu_timer.h"
#include "runtime/agent/host/live_allocations.h"
#include "runtime/agent/launch/contexts.h"

namespace ptxprobe::agent {

class Agent;

/// Thread-safe.
class HostTrace {
 public:
  HostTrace(Agent& root, HostLog& events);

  Agent& agent;
  HostLog& log;
  LiveAllocations allocations{log};
  bool launches_block;  ///< Launches return only when their kernels have ended.

  /// An event of the calling thread, now, with its phase.
  abi::HostEvent event(abi::HostKind kind, const char* name) const;
  /// `hint` is the kind that the driver call implies, or None.
  abi::MemoryKind memory_at(uint64_t address, abi::MemoryKind hint);
  uint64_t stream_number(CUcontext context, Stream stream);
  /// Throws DriverError.
  std::shared_ptr<GpuTimer> timer_of(CUcontext context);
  /// Starts the thread that harvests periodically, and the harvest at exit.
  void begin_timing();

  // The rest never throw.
  /// Ends that thread.
  void stop_harvesting();
  /// The same, and waits for the timings that are under way.
  void finish();
  void harvest() { for_each_timer(&GpuTimer::harvest); }
  /// The program is about to wait. Harvesting meanwhile leaves less to do when that ends.
  void expect_wait() {
    if (has_many_pending()) wait_expected_.notify_one();
  }

  void stream_destroyed(Stream stream);
  /// Null if the context has none.
  std::shared_ptr<GpuTimer> find_timer(CUcontext context) {
    return find_or_default(*timers_.lock(), context);
  }
  /// Logs its unfinished timings as untimed, and its allocations as freed.
  void context_destroyed(CUcontext context);

 private:
  bool has_many_pending();
  void for_each_timer(void (GpuTimer::*action)()) {
    quietly([&] {
      for (const auto& entry : timers_.copy()) quietly([&] { std::invoke(action, entry.second); });
    });
  }

  std::atomic<bool> has_timed_ = false;
  std::mutex harvester_mutex_;
  bool is_stopped_ = false;  ///< Under harvester_mutex_.
  std::atomic<bool> is_finished_ = false;
  std::condition_variable wait_expected_;

  Guarded<std::map<CUcontext, std::shared_ptr<GpuTimer>>> timers_;
  /// The numbers of streams, by StreamKey and context.
  Guarded<std::map<std::tuple<const void*, uint64_t, CUcontext>, uint64_t>> streams_;
  uint64_t last_stream_ = 0;  ///< Under the lock of streams_.
};

}  // namespace ptxprobe::agent
