#include "runtime/agent/host/gpu_timer.h"

#include <algorithm>
#include <cmath>
#include <thread>

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;

constexpr auto kFinishTimeout = 3s;
constexpr uint64_t kAnchorPeriodNs = 100'000'000;
constexpr auto kFirstTimeout = 2s;
constexpr auto kAnchorTimeout = 200us;
constexpr int kFirstTries = 4;
/// The clocks are assumed to drift by at most one in this many: two crystals, each within 50 ppm.
constexpr uint64_t kDriftDivisor = 10'000;
/// The resolution of events is about half of this. On some GPUs, %globaltimer steps by as much.
constexpr uint64_t kResolutionNs = 1024;

constexpr const char* kTimerPtx = R"(.version 6.3
.target sm_75
.address_size 64
.visible .global .align 8 .u64 ptxprobe_time;
.visible .entry ptxprobe_read_timer() {
  .reg .b64 %now;
  mov.u64 %now, %globaltimer;
  st.global.u64 [ptxprobe_time], %now;
  ret;
}
)";

}  // namespace

/// Converts the times of a context's CUDA events, and its %globaltimer, to the host's clock.
///
/// It records an event, the anchor, in an idle stream of its own and polls for it: the event
/// happened between two readings of the host's clock. Other events are measured from the anchor,
/// which is renewed because the two clocks drift apart.
///
/// Not thread-safe. Its context must be current, and the thread's capture mode relaxed.
class GpuClock {
 public:
  /// `is_idle`: loading code into the context would not wait. Throws DriverError.
  GpuClock(Context& context, HostLog& log, bool is_idle)
      : driver_(context.driver()),
        resources_(driver_, context.garbage()),
        log_(log),
        device_(context.device().ordinal) {
    if (is_idle) quietly([&] { read_global_timer(); });
    if (!timer_) log_.count(&abi::HostCounts::unaligned);
    for (int i = 0; i < kFirstTries && (i == 0 || anchored_); ++i) try_anchor(kFirstTimeout);
  }

  /// Renews the anchor if it is old and the GPU answers at once.
  void refresh() {
    // While an earlier attempt is still queued, a new one would time out too.
    if (abi::log_time() - last_try_ >= kAnchorPeriodNs && driver_.query_stream.ok(stream_)) {
      try_anchor(kAnchorTimeout);
    }
  }

  /// When a completed event happened, as abi::log_time() would have said.
  std::optional<uint64_t> time_of(CUevent event) {
    if (!anchored_) return {};
    float milliseconds = 0;
    if (!driver_.event_time.ok(&milliseconds, anchor_, event)) {
      if (!driver_.event_time.ok(&milliseconds, event, anchor_)) return {};
      milliseconds = -milliseconds;
    }
    const uint64_t time = anchored_->time + std::llround(milliseconds * 1e6);
    // In whole microseconds, so that it is not published anew for each event.
    event_error_ = std::max(event_error_, (error_at(time) + 999) / 1000 * 1000);
    publish();
    return time;
  }

  /// The most by which a time that time_of() gave may be off.
  uint64_t error_at(uint64_t time) const {
    const uint64_t distance = std::max(time, anchored_->time) - std::min(time, anchored_->time);
    return anchored_->error + distance / kDriftDivisor;
  }

 private:
  /// A time on the host's clock, and how far off it may be.
  struct Timestamp {
    uint64_t time = 0;
    uint64_t error = 0;
  };

  /// When the GPU did what `issue` puts in the stream; nothing if that took too long.
  std::optional<Timestamp> observe(std::chrono::nanoseconds timeout, const auto& issue) {
    const uint64_t before = abi::log_time();
    if (issue() != CUDA_SUCCESS) return {};
    while (true) {
      const CUresult state = driver_.query_stream(stream_);
      const std::chrono::nanoseconds passed(abi::log_time() - before);
      const auto half = static_cast<uint64_t>(passed.count() / 2);
      if (state == CUDA_SUCCESS) return Timestamp{before + half, half + kResolutionNs};
      if (state != CUDA_ERROR_NOT_READY || passed > timeout) return {};
      if (passed > kAnchorTimeout) std::this_thread::yield();
    }
  }

  void try_anchor(std::chrono::nanoseconds timeout) {
    last_try_ = abi::log_time();
    const auto seen = observe(timeout, [&] { return driver_.record_event(candidate_, stream_); });
    if (!seen || (anchored_ && seen->error >= error_at(seen->time))) return;
    // Drift is tracked once a time has been converted. The anchors' errors don't accumulate: each
    // enters two consecutive differences, with opposite signs.
    if (float milliseconds = 0;
        event_error_ != 0 && driver_.event_time.ok(&milliseconds, anchor_, candidate_)) {
      drift_ +=
          static_cast<int64_t>(seen->time - anchored_->time) - std::llround(milliseconds * 1e6);
      least_drift_ = std::min(least_drift_, drift_);
      most_drift_ = std::max(most_drift_, drift_);
    }
    std::swap(anchor_, candidate_);
    anchored_ = seen;
  }

  void read_global_timer() {
    std::string log;
    CUmodule module = resources_.load(kTimerPtx, log);
    if (module == nullptr) return;
    CUfunction function = driver_.module_function.get<CUfunction>(module, "ptxprobe_read_timer");
    CUdeviceptr place = 0;
    size_t bytes = 0;
    driver_.module_global.must(&place, &bytes, module, "ptxprobe_time");
    for (int i = 0; i < kFirstTries; ++i) {
      const auto seen = observe(kFirstTimeout, [&] {
        return driver_.launch(function, 1, 1, 1, 1, 1, 1, 0, stream_, nullptr, nullptr);
      });
      if (!seen) return;
      uint64_t timer = 0;
      driver_.download.must(&timer, place, sizeof timer, stream_);
      driver_.synchronize_stream.must(stream_);
      if (timer_ && timer_->error <= seen->error) continue;
      timer_ = {device_, static_cast<int64_t>(seen->time - timer), seen->error};
    }
  }

  void publish() {
    abi::ClockAlignment clock{.device = device_, .error = event_error_};
    if (timer_) {
      // One offset has to do for the whole run. The drift is known within an anchor's error at each
      // end.
      clock.offset = timer_->offset + (least_drift_ + most_drift_) / 2;
      clock.error = timer_->error + 2 * event_error_ + (most_drift_ - least_drift_ + 1) / 2;
    }
    if (clock.error == published_.error && clock.offset == published_.offset) return;
    published_ = clock;
    log_.write(abi::ClockEntry{clock, timer_.has_value()});
  }

  const Driver& driver_;
  DeviceResources resources_;
  HostLog& log_;
  uint32_t device_;
  CUstream stream_ = resources_.create_stream();
  CUevent anchor_ = resources_.create_event();
  CUevent candidate_ = resources_.create_event();
  std::optional<Timestamp> anchored_;
  uint64_t last_try_ = 0;
  uint64_t event_error_ = 0;  ///< The worst so far.

  std::optional<abi::ClockAlignment> timer_;  ///< Of %globaltimer, at the beginning.
  int64_t drift_ = 0;                         ///< How far the host's clock has run ahead since.
  int64_t least_drift_ = 0;
  int64_t most_drift_ = 0;
  abi::ClockAlignment published_;
};

std::optional<GpuTimer::Events> GpuTimer::take(IdleWaits& idle_waits) {
  if (!is_set_up_) {
    const std::lock_guard lock(harvest_mutex_);
    if (!is_set_up_) {
      quietly([&] {
        const bool is_idle = idle_waits.await(context_->handle()) == Activity::Idle;
        const RelaxedScope scope(context_->driver(), context_->handle());
        clock_ = std::make_shared<GpuClock>(*context_, log_, is_idle);
      });
      is_set_up_ = true;
    }
  }
  if (pending_ >= kMaxPending) harvest();
  if (!clock_ || pending_ >= kMaxPending) return {};
  return context_->take_events();
}

void GpuTimer::harvest() {
  if (pending_ == 0) return;
  const std::lock_guard lock(harvest_mutex_);
  if (pending_ == 0 || !context_->is_alive()) return;
  const Driver& driver = context_->driver();
  const RelaxedScope scope(driver, context_->handle());
  queue_by_stream();
  clock_->refresh();
  for (auto& [stream, queue] : streams_) {
    for (; !queue.empty(); queue.pop_front(), --pending_) {
      const Timing& timing = queue.front();
      const CUresult state = driver.query_event(timing.events[1]);
      if (state == CUDA_ERROR_NOT_READY) break;
      log_.write(state == CUDA_SUCCESS ? read(timing) : abi::HostEnding{timing.id});
      context_->recycle_events(timing.events);
    }
  }
  std::erase_if(streams_, [](const auto& entry) { return entry.second.empty(); });
}

abi::HostEnding GpuTimer::read(const Timing& timing) {
  // Elapsed times are floats, precise only when short, so convert the event nearer the anchor.
  const std::optional<uint64_t> end = clock_->time_of(timing.events[1]);
  float milliseconds = 0;
  if (!end ||
      !context_->driver().event_time.ok(&milliseconds, timing.events[0], timing.events[1])) {
    return {timing.id};
  }
  const uint64_t begin = *end - std::llround(std::max(milliseconds, 0.0F) * 1e6);
  // `earliest` is host time, so allow for the clock's error. It is after `end` if the launching
  // thread was descheduled, and is then ignored.
  const uint64_t earliest = timing.earliest - std::min(timing.earliest, clock_->error_at(*end));
  return {timing.id, begin < earliest && earliest < *end ? earliest : begin, *end};
}

void GpuTimer::finish() {
  auto deadline = Clock::now() + kFinishTimeout;
  for (uint64_t least = pending_; least != 0 && context_->is_alive() && Clock::now() < deadline;) {
    harvest();
    if (const uint64_t left = pending_; left < least) {
      least = left;
      deadline = Clock::now() + kFinishTimeout;
    } else {
      std::this_thread::sleep_for(1ms);
    }
  }
}

void GpuTimer::abandon() {
  const std::lock_guard lock(harvest_mutex_);
  queue_by_stream();
  for (const auto& [stream, queue] : std::exchange(streams_, {})) {
    for (const Timing& timing : queue) log_.write(abi::HostEnding{timing.id});
    pending_ -= queue.size();
  }
}

}  // namespace ptxprobe::agent
