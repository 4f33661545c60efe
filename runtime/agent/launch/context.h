// The agent's state in one of the program's CUDA contexts: a private stream, the event rings, and
// the flush kernel that copies results out of GPU memory.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/agent/checks/check_memory.h"
#include "runtime/agent/client.h"
#include "runtime/agent/launch/backlog.h"
#include "runtime/agent/launch/device_memory.h"
#include "runtime/agent/launch/device_tables.h"
#include "runtime/agent/launch/idle_waits.h"
#include "runtime/agent/launch/register_budget.h"
#include "runtime/agent/launch/stack_limit.h"

namespace ptxprobe::agent {

struct Device {
  CUdevice ordinal = 0;
  uint32_t sm = 0;  ///< 90 for compute capability 9.0.
  Multiprocessors multiprocessors;
  uint32_t warp_slots = 0;  ///< In each multiprocessor.
};

/// What abi::LaunchContext::admitted points to.
struct LimitCounters : DeviceResources {
  using DeviceResources::DeviceResources;
  CUdeviceptr address = 0;
};

/// Thread-safe. Destroying it makes no driver call.
class Context {
 public:
  static constexpr std::chrono::seconds kStartTimeout{1};

  /// `tickets` orders the launches of all contexts. Throws DriverError.
  Context(const Driver& driver, Client& client, CUcontext handle, std::atomic<uint64_t>& tickets,
          IdleWaits& idle_waits);

  const Driver& driver() const { return driver_; }
  Client& client() const { return client_; }
  CUcontext handle() const { return identity_.handle(); }
  /// Set in a green context.
  const std::optional<ContextIdentity>& primary() const { return primary_; }
  /// The context that has its code and memory, and so the one to wait for.
  CUcontext owner() const { return primary_ ? primary_->handle() : handle(); }
  bool is_part_of(CUcontext whole) const { return whole == handle() || whole == owner(); }
  const Device& device() const { return device_; }
  const std::shared_ptr<Garbage>& garbage() const { return garbage_; }
  /// The GPU memory that its twins' parts have taken since those were loaded.
  const std::shared_ptr<std::atomic<uint64_t>>& grown_bytes() const { return grown_bytes_; }
  StackLimit& stack_limit() { return stack_limit_; }
  DeviceTables& tables() { return tables_; }
  CheckMemory& checks() { return checks_; }
  const ContextIdentity& owner_identity() const { return primary_ ? *primary_ : identity_; }
  bool is_alive() const { return identity_.is_alive(); }

  /// Precedes each driver call that waits for the context's kernels, since one of them may be
  /// waiting for the present launch. Throws CannotProbe (Busy) if they keep running.
  /// Returns false if it could not wait, because of a stream capture.
  bool require_idle();

  /// Sets up stream() and the flush kernel, once. The context must be current. Throws.
  void prepare();
  CUstream stream() const { return stream_; }
  /// The address of the abi::Channel, which the first call sets up. Follows prepare(). Throws.
  CUdeviceptr channel();
  /// The spec's counters. They are zeroed in stream() if no twin has them yet. Throws.
  std::shared_ptr<LimitCounters> limit_counters(uint32_t spec);

  /// Two events for timing a launch, to be handed back. Throws DriverError.
  std::array<CUevent, 2> take_events();
  void recycle_events(std::array<CUevent, 2> events) { spare_events_->push_back(events); }

  /// These go around each launch of a twin. `stream` is null if the launch was rejected.
  void begin_launch(const std::shared_ptr<const TwinPart>& twin) {
    const auto backlog = backlog_.lock();
    const bool was_empty = backlog->empty();
    backlog->begin_launch(twin);
    if (was_empty) ++shared(client_.header().unflushed);
  }

  void end_launch(const TwinPart& twin, const StreamKey* stream) {
    const auto backlog = backlog_.lock();  // Before the ticket is drawn.
    backlog->end_launch(twin, stream, ++tickets_);
  }

  Guarded<Backlog>& backlog() { return backlog_; }

  /// Copies results to the host, unless the flush kernel cannot start within `timeout`. The GPU may
  /// be full of a kernel that waits for this very thread.
  void flush(std::chrono::microseconds timeout = kStartTimeout);
  /// The same, as far as that can be done without waiting for the collector or a running kernel.
  void flush_without_waiting();
  /// Waits for the probed launches for as long as they make progress, up to 30 s, then flushes.
  void drain();
  /// Launches the merge kernel (runtime/abi/row_shards.h). Throws DriverError.
  void merge(std::span<const abi::MergeJob> jobs, CUstream stream, bool takes_keys);
  /// How many launches of the flush kernel have been begun, and how many the driver has taken.
  uint32_t flushes_begun() const { return flushes_begun_; }
  uint32_t flushes_launched() const { return sequence_; }
  /// A watchdog for rings whose state a stray store has overwritten, which writers and the flush
  /// kernel would wait on for ever. It silences the heartbeat once flushes keep failing to ship
  /// anything although the mirrors are empty. For one thread only; it makes no driver call.
  void watch_rings();
  /// Whether any event has left GPU memory.
  bool has_shipped() const { return ring_progress() != 0; }

 private:
  struct Rings {
    std::unique_ptr<DeviceResources> allocations;
    Pinned mirrors;
    abi::MirrorLayout layout;
  };

  bool is_pending() { return !backlog_->empty(); }
  bool is_running() { return backlog_->is_running(); }
  /// Launches the flush kernel. These three need flush_mutex_.
  Backlog::Snapshot start_flush(bool wait);
  void finish_flush(const Backlog::Snapshot& snapshot, uint32_t earlier_sequence,
                    std::chrono::microseconds timeout);
  bool await_start(std::chrono::microseconds timeout);
  abi::FlushStatus& status() const { return *status_.host->at<abi::FlushStatus>(); }
  uint64_t ring_progress() const;

  const Driver& driver_;
  Client& client_;
  IdleWaits& idle_waits_;
  ContextIdentity identity_;
  std::optional<ContextIdentity> primary_;
  Device device_;
  std::shared_ptr<Garbage> garbage_ = std::make_shared<Garbage>();
  std::shared_ptr<std::atomic<uint64_t>> grown_bytes_ = std::make_shared<std::atomic<uint64_t>>();
  StackLimit stack_limit_{driver_};
  DeviceTables tables_;
  CheckMemory checks_{*this};

  std::mutex setup_mutex_;
  DeviceResources allocations_{driver_, garbage_};
  CUstream stream_ = nullptr;
  Pinned status_;
  CUfunction merge_kernel_ = nullptr;
  CUfunction flush_kernel_ = nullptr;
  Rings rings_;
  std::atomic<CUdeviceptr> channel_ = 0;  ///< Set once rings_ is.
  std::map<uint32_t, std::weak_ptr<LimitCounters>> limits_;

  Guarded<std::vector<std::array<CUevent, 2>>> spare_events_;
  DeviceResources events_{driver_, garbage_};  ///< Under the lock of spare_events_.
  std::atomic<uint64_t>& tickets_;
  Guarded<Backlog> backlog_;

  std::mutex flush_mutex_;
  std::atomic<uint32_t> sequence_ = 0;
  std::atomic<uint32_t> flushes_begun_ = 0;
  std::atomic<bool> is_stalled_ = false;  ///< The latest flush did not start in time.
  std::atomic<uint64_t> abandoned_ticket_ = 0;
  std::atomic<uint32_t> running_flush_ = 0;  ///< The one that is being waited for, or 0.
  struct {
    uint32_t unshipped = 0;
    uint32_t running_flush = 0;
    uint64_t progress = 0;
    int failures = 0;
  } watch_;  ///< What watch_rings() saw last.
};

}  // namespace ptxprobe::agent
