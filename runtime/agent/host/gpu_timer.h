// Times GPU work in one context with pairs of CUDA events. Reading the pairs that have completed,
// and logging their times, is called harvesting.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/agent/host/host_log.h"
#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {

class GpuClock;

/// Thread-safe. Destroying it makes no driver call.
class GpuTimer {
 public:
  using Events = std::array<CUevent, 2>;
  /// Work that has been issued between two events.
  struct Timing {
    uint64_t id = 0;      ///< Of its entry in the log.
    uint64_t stream = 0;  ///< As in abi::HostEvent.
    Events events{};
    uint64_t earliest = 0;  ///< It can't have begun before this.
  };

  /// Beyond this many timings under way, work goes untimed.
  static constexpr uint64_t kMaxPending = uint64_t{1} << 15;

  GpuTimer(std::shared_ptr<Context> context, HostLog& log)
      : context_(std::move(context)), log_(log) {}

  const std::shared_ptr<Context>& context() const { return context_; }

  /// Events for add() or Context::recycle_events(), if work can be timed. The first call aligns the
  /// clocks, so it should come before the context's first work. Throws DriverError.
  std::optional<Events> take(IdleWaits& idle_waits);
  void add(const Timing& timing) {
    const auto added = added_.lock();
    added->push_back(timing);
    ++pending_;
  }

  uint64_t pending() const { return pending_; }
  /// Logs the times of what has ended. It never waits for the program's work.
  void harvest();
  /// The same until all has ended, or nothing has for a while.
  void finish();
  /// Keeps all harvests out, while the context is being destroyed.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return std::unique_lock(harvest_mutex_); }
  /// The context is gone: what is left stays untimed.
  void abandon();

 private:
  /// These need harvest_mutex_.
  void queue_by_stream() {
    const auto added = added_.lock();
    for (const Timing& timing : *added) streams_[timing.stream].push_back(timing);
    added->clear();
  }

  abi::HostEnding read(const Timing& timing);

  std::shared_ptr<Context> context_;
  HostLog& log_;
  std::atomic<uint64_t> pending_ = 0;
  std::atomic<bool> is_set_up_ = false;

  /// Never locked during a driver call, so that launches don't wait.
  Guarded<std::vector<Timing>> added_;

  std::mutex harvest_mutex_;
  std::shared_ptr<GpuClock> clock_;
  std::map<uint64_t, std::deque<Timing>> streams_;
};

}  // namespace ptxprobe::agent
