// What the agent keeps in one of the program's contexts: a stream of its own, the rings, and the
// flush that brings results out of GPU memory.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/agent/backlog.h"
#include "runtime/agent/device_memory.h"
#include "runtime/agent/idle_waits.h"
#include "runtime/agent/register_budget.h"
#include "runtime/agent/ring_watch.h"
#include "runtime/agent/session.h"
#include "runtime/agent/stack_limit.h"

namespace ptxprobe::agent {

struct Device {
  CUdevice ordinal = 0;
  uint32_t sm = 0;  ///< 90 for compute capability 9.0.
  Multiprocessors multiprocessors;
  uint32_t warp_slots = 0;  ///< In each multiprocessor.
};

/// What abi::LaunchContext::admitted points to.
struct LimitCounters {
  LimitCounters(const Driver& driver, std::shared_ptr<Garbage> garbage)
      : allocations(driver, std::move(garbage)) {}

  Allocations allocations;
  CUdeviceptr address = 0;
};

/// Thread-safe. Destroying it makes no driver call.
class Context {
 public:
  /// `tickets` orders the launches of all contexts. Throws DriverError.
  Context(const Driver& driver, Session& session, CUcontext handle, std::atomic<uint64_t>& tickets,
          IdleWaits& idle_waits);

  const Driver& driver() const { return driver_; }
  Session& session() const { return session_; }
  CUcontext handle() const { return life_.handle(); }
  /// As primary_behind().
  const std::optional<ContextLife>& primary() const { return primary_; }
  /// The context that has its code and memory, and so the one to wait for.
  CUcontext owner() const { return primary_ ? primary_->handle() : handle(); }
  bool is_part_of(CUcontext whole) const { return whole == handle() || whole == owner(); }
  const Device& device() const { return device_; }
  const std::shared_ptr<Garbage>& garbage() const { return garbage_; }
  StackLimit& stack_limit() { return stack_limit_; }
  bool is_alive() const { return life_.goes_on(); }

  /// Precedes each driver call that waits for the context's kernels, since one of them may be
  /// waiting for the launch in hand. Throws a Refusal, Busy, if they keep running.
  /// Returns false if a stream capture kept it from finding out.
  bool require_idle();

  /// Sets up stream() and the flush kernel, once. The context must be current. Throws.
  void prepare();
  CUstream stream() const { return stream_; }
  /// The address of the abi::Channel, which the first call sets up. Follows prepare(). Throws.
  CUdeviceptr channel();
  /// Those of the spec, which are zeroed in stream() if no twin has them yet. Throws.
  std::shared_ptr<LimitCounters> limit_counters(uint32_t spec);

  /// Two events for timing a launch, to be handed back. Throws DriverError.
  std::array<CUevent, 2> take_events();
  void recycle_events(std::array<CUevent, 2> events);

  /// These go around each launch of a twin. `stream` is null if the launch was rejected.
  void begin_launch(const std::shared_ptr<Twin>& twin);
  void end_launch(const Twin& twin, const StreamKey* stream);
  /// As in Backlog.
  void complete(const StreamKey* stream, uint64_t ticket);
  void orphan(const StreamKey& stream);
  bool is_running(const StreamKey& stream);

  /// Brings out what is in GPU memory now, unless the GPU has no room to start the flush.
  void flush();
  /// The same, for when no launch is known to have ended: it waits only a moment for room.
  void flush_if_room();
  /// The same, as far as that can be done without waiting for the collector or a running kernel.
  void flush_in_passing();
  /// Waits for the probed launches for as long as they make progress, up to 30 s, then flushes.
  void drain();
  /// As RingWatch::look. For one thread only.
  void watch_rings();
  /// Whether any event has left GPU memory.
  bool has_shipped() const { return ring_progress() != 0; }

 private:
  struct Rings {
    std::unique_ptr<Allocations> allocations;
    Pinned mirrors;
    abi::MirrorLayout layout;
  };

  bool is_pending();
  bool is_running();
  void flush(std::chrono::microseconds patience);
  /// Launches the flush kernel. These three need flush_mutex_.
  Backlog::Snapshot start_flush(bool wait);
  void finish_flush(const Backlog::Snapshot& snapshot, uint32_t earlier_sequence,
                    std::chrono::microseconds patience);
  bool await_start(std::chrono::microseconds patience);
  abi::FlushStatus& status() const { return *status_.host->at<abi::FlushStatus>(); }
  uint64_t ring_progress() const;

  const Driver& driver_;
  Session& session_;
  IdleWaits& idle_waits_;
  ContextLife life_;
  std::optional<ContextLife> primary_;
  Device device_;
  std::shared_ptr<Garbage> garbage_ = std::make_shared<Garbage>();
  StackLimit stack_limit_{driver_};

  std::mutex setup_mutex_;
  Allocations allocations_{driver_, garbage_};
  CUstream stream_ = nullptr;
  Pinned status_;
  CUfunction flush_kernel_ = nullptr;
  Rings rings_;
  std::atomic<CUdeviceptr> channel_ = 0;  ///< Set once rings_ is.
  std::map<uint32_t, std::weak_ptr<LimitCounters>> limits_;

  std::mutex events_mutex_;
  std::vector<std::array<CUevent, 2>> spare_events_;

  std::mutex backlog_mutex_;
  std::atomic<uint64_t>& tickets_;
  Backlog backlog_;

  std::mutex flush_mutex_;
  uint32_t sequence_ = 0;
  std::atomic<bool> is_stalled_ = false;  ///< The latest flush was waited for in vain.
  std::atomic<uint64_t> abandoned_ticket_ = 0;
  std::atomic<uint32_t> running_flush_ = 0;
  RingWatch ring_watch_;
};

}  // namespace ptxprobe::agent
