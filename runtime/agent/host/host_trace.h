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

/// Thread-safe. Must never be destroyed.
class HostTrace {
 public:
  HostTrace(Agent& agent, HostLog& log);

  Agent& agent() const { return agent_; }
  HostLog& log() const { return log_; }
  LiveAllocations& allocations() { return allocations_; }
  /// Whether launches return only when their kernels have ended.
  bool launches_block() const { return launches_block_; }

  /// An event of the calling thread, now, with its phase.
  abi::HostEvent event(abi::HostKind kind, const char* name) const;
  /// `hint` is what the call says of it, or None.
  abi::MemoryKind memory_at(uint64_t address, abi::MemoryKind hint);
  uint64_t number_of(CUcontext context, Stream stream);
  /// Throws DriverError.
  std::shared_ptr<GpuTimer> timer_of(CUcontext context);
  /// Starts the thread that harvests periodically, and the harvest at exit.
  void begin_timing();

  // The rest never throw.
  void harvest() { for_each_timer(&GpuTimer::harvest); }
  /// The program is about to wait. Harvesting meanwhile leaves less to do when that ends.
  void expect_wait();
  void stream_destroyed(Stream stream);
  /// Finishes the context's timings, and keeps harvests out of it while the result lives.
  [[nodiscard]] std::shared_ptr<void> leave(CUcontext context);
  /// Follows leave(), once its result is gone.
  void context_destroyed(CUcontext context);

 private:
  static void on_exit();
  bool has_backlog();
  void for_each_timer(void (GpuTimer::*action)());

  Agent& agent_;
  HostLog& log_;
  LiveAllocations allocations_{log_};
  bool launches_block_;
  std::atomic<bool> has_timed_ = false;
  std::mutex harvester_mutex_;
  bool is_exiting_ = false;  ///< Under harvester_mutex_.
  std::condition_variable wait_expected_;

  Guarded<std::map<CUcontext, std::shared_ptr<GpuTimer>>> timers_;
  /// The numbers of streams, by StreamKey and context.
  Guarded<std::map<std::tuple<const void*, uint64_t, CUcontext>, uint64_t>> streams_;
  uint64_t last_stream_ = 0;  ///< Under the lock of streams_.
};

}  // namespace ptxprobe::agent
