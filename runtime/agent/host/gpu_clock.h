// Converts the times of a context's CUDA events, and its %globaltimer, to the host's clock.
#pragma once

#include <chrono>
#include <optional>

#include "runtime/agent/host/host_log.h"
#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {

/// It records an event, the anchor, in an idle stream of its own and polls for it: the event
/// happened between two readings of the host's clock. Other events are measured from the anchor,
/// which is renewed because the two clocks drift apart.
///
/// Not thread-safe. Its context must be current, and the thread's capture mode relaxed.
class GpuClock {
 public:
  /// `is_idle`: loading code into the context would not wait. Throws DriverError.
  GpuClock(Context& context, HostLog& log, bool is_idle);

  /// Renews the anchor if it is old and the GPU answers at once.
  void refresh();
  /// When a completed event happened, as abi::log_time() would have said.
  std::optional<uint64_t> time_of(CUevent event);
  /// The most by which a time that time_of() gave may be off.
  uint64_t error_at(uint64_t time) const;

 private:
  /// A time on the host's clock, and how far off it may be.
  struct Timestamp {
    uint64_t time = 0;
    uint64_t error = 0;
  };

  /// When the GPU did what `issue` puts in the stream; nothing if that took too long.
  template <class Issue>
  std::optional<Timestamp> observe(std::chrono::nanoseconds timeout, const Issue& issue);
  void try_anchor(std::chrono::nanoseconds timeout);
  void read_global_timer();
  void publish();

  const Driver& driver_;
  HostLog& log_;
  uint32_t device_;
  CUstream stream_ = nullptr;
  CUevent anchor_ = nullptr;
  CUevent candidate_ = nullptr;
  std::optional<Timestamp> anchored_;
  uint64_t last_try_ = 0;
  uint64_t event_error_ = 0;  ///< The worst so far.

  std::optional<abi::ClockAlignment> timer_;  ///< Of %globaltimer, at the beginning.
  int64_t drift_ = 0;                         ///< How far the host's clock has run ahead since.
  int64_t least_drift_ = 0;
  int64_t most_drift_ = 0;
  abi::ClockAlignment published_;
};

}  // namespace ptxprobe::agent
