#include "runtime/agent/host/gpu_clock.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kAnchorPeriodNs = 100'000'000;
constexpr auto kFirstTimeout = 2s;
constexpr auto kAnchorTimeout = 200us;
constexpr int kFirstTries = 4;
/// The clocks are assumed to drift by at most one in this many: two crystals, each within 50 ppm.
constexpr uint64_t kDriftDivisor = 10'000;
/// Events resolve about half of this. On some GPUs, %globaltimer steps by as much.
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

GpuClock::GpuClock(Context& context, HostLog& log, bool is_idle)
    : driver_(context.driver()), log_(log), device_(context.device().ordinal) {
  driver_.create_stream.must(&stream_, CU_STREAM_NON_BLOCKING, 0);
  for (CUevent* event : {&anchor_, &candidate_}) driver_.create_event.must(event, CU_EVENT_DEFAULT);
  if (is_idle) quietly([&] { read_global_timer(); });
  if (!timer_) log_.count(&abi::HostCounts::unaligned);
  for (int i = 0; i < kFirstTries && (i == 0 || anchored_); ++i) try_anchor(kFirstTimeout);
}

template <class Issue>
std::optional<GpuClock::Timestamp> GpuClock::observe(std::chrono::nanoseconds timeout,
                                                     const Issue& issue) {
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

void GpuClock::refresh() {
  // Behind an earlier try that is still queued, a new one could only fail too.
  if (abi::log_time() - last_try_ >= kAnchorPeriodNs && driver_.query_stream.ok(stream_)) {
    try_anchor(kAnchorTimeout);
  }
}

void GpuClock::try_anchor(std::chrono::nanoseconds timeout) {
  last_try_ = abi::log_time();
  const auto seen = observe(timeout, [&] { return driver_.record_event(candidate_, stream_); });
  if (!seen || (anchored_ && seen->error >= error_at(seen->time))) return;
  // Only the anchors that times are taken from count. Their errors don't add up: each is in two
  // steps, with opposite signs.
  if (float milliseconds = 0;
      event_error_ != 0 && driver_.event_time.ok(&milliseconds, anchor_, candidate_)) {
    drift_ += static_cast<int64_t>(seen->time - anchored_->time) - std::llround(milliseconds * 1e6);
    least_drift_ = std::min(least_drift_, drift_);
    most_drift_ = std::max(most_drift_, drift_);
  }
  std::swap(anchor_, candidate_);
  anchored_ = seen;
}

uint64_t GpuClock::error_at(uint64_t time) const {
  const uint64_t distance = std::max(time, anchored_->time) - std::min(time, anchored_->time);
  return anchored_->error + distance / kDriftDivisor;
}

std::optional<uint64_t> GpuClock::time_of(CUevent event) {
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

void GpuClock::read_global_timer() {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr place = 0;
  size_t bytes = 0;
  driver_.load_module.must(&module, kTimerPtx, 0, nullptr, nullptr);
  driver_.module_function.must(&function, module, "ptxprobe_read_timer");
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

void GpuClock::publish() {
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

}  // namespace ptxprobe::agent
