#include "runtime/agent/host/gpu_timer.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kFinishTimeout = 3s;

}  // namespace

std::optional<GpuTimer::Events> GpuTimer::take(IdleWaits& idle_waits) {
  if (!is_set_up_) {
    const std::lock_guard lock(harvest_mutex_);
    if (!is_set_up_) {
      quietly([&] {
        const bool is_idle = idle_waits.await(context_->handle()) == Activity::Idle;
        const RelaxedScope scope(context_->driver(), context_->handle());
        clock_.emplace(*context_, log_, is_idle);
      });
      is_set_up_ = true;
    }
  }
  if (pending_ >= kMaxPending) harvest();
  if (!clock_ || pending_ >= kMaxPending) return {};
  return context_->take_events();
}

void GpuTimer::add(const Timing& timing) {
  const auto arrivals = arrivals_.lock();
  arrivals->push_back(timing);
  ++pending_;
}

void GpuTimer::sort_arrivals() {
  const auto arrivals = arrivals_.lock();
  for (const Timing& timing : *arrivals) streams_[timing.stream].push_back(timing);
  arrivals->clear();
}

void GpuTimer::harvest() {
  if (pending_ == 0) return;
  const std::lock_guard lock(harvest_mutex_);
  if (pending_ == 0 || !context_->is_alive()) return;
  const Driver& driver = context_->driver();
  const RelaxedScope scope(driver, context_->handle());
  sort_arrivals();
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
  // The end is the one that is near the anchor, and a float is exact only for short times.
  const std::optional<uint64_t> end = clock_->time_of(timing.events[1]);
  float milliseconds = 0;
  if (!end ||
      !context_->driver().event_time.ok(&milliseconds, timing.events[0], timing.events[1])) {
    return {timing.id};
  }
  const uint64_t begin = *end - std::llround(std::max(milliseconds, 0.0F) * 1e6);
  // `earliest` is by the host's clock. And a thread that is held up returns after the work has run.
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
  sort_arrivals();
  for (const auto& [stream, queue] : std::exchange(streams_, {})) {
    for (const Timing& timing : queue) log_.write(abi::HostEnding{timing.id});
    pending_ -= queue.size();
  }
}

}  // namespace ptxprobe::agent
