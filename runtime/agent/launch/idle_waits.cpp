#include "runtime/agent/launch/idle_waits.h"

#include <algorithm>
#include <chrono>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kIdleTimeout = 10s;
constexpr auto kProgressPeriod = 100ms;
constexpr auto kSettleTime = 1s;

}  // namespace

Activity IdleWaits::await(CUcontext context, const std::function<uint64_t()>& progress) {
  uint64_t reached = progress ? progress() : 0;
  auto deadline = Clock::now() + kIdleTimeout;
  std::unique_lock lock(mutex_);
  const auto ends_in_time = [&](Wait& awaited) {
    while (awaited.result == Activity::Busy) {
      if (awaited.is_abandoned && !progress) return false;
      if (const uint64_t now = progress ? progress() : 0; std::exchange(reached, now) != now) {
        deadline = Clock::now() + kIdleTimeout;
      }
      if (Clock::now() > deadline) {
        awaited.is_abandoned = true;
        changed_.notify_all();
        return false;
      }
      changed_.wait_for(lock, kProgressPeriod);
    }
    return true;
  };

  // One that began before this call need not cover the caller's latest launches.
  if (const auto earlier = pending(context); earlier && !ends_in_time(*earlier)) {
    return Activity::Busy;
  }
  std::shared_ptr<Wait> fresh = pending(context);
  if (!fresh) {
    if (std::ranges::count(captures_, context, &Capture::context) != 0) return Activity::Unknown;
    fresh = start(context);
  }
  return ends_in_time(*fresh) ? fresh->result : Activity::Busy;
}

std::shared_ptr<IdleWaits::Wait> IdleWaits::start(CUcontext context) {
  auto started = std::make_shared<Wait>();
  run_in_background([this, context, started] {
    const bool is_idle = quietly([&] {
      const RelaxedScope scope(driver_, context);  // For the captures of other contexts.
      driver_.synchronize_context.must();
    });
    const std::lock_guard lock(mutex_);
    started->result = is_idle ? Activity::Idle : Activity::Unknown;
    pending_.erase(context);
    changed_.notify_all();
  });
  return pending_[context] = started;
}

void IdleWaits::seen_idle(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (pending_.empty()) return;
  if (const auto found = pending(context != nullptr ? context : current_context(driver_))) {
    found->is_abandoned = false;
  }
}

void IdleWaits::settle(CUcontext context) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kSettleTime, [&] { return !pending(context); });
}

void IdleWaits::begin_capture(CUcontext context, const StreamKey& stream) {
  std::unique_lock lock(mutex_);
  captures_.push_back({context, stream});
  // A recent wait may not have reached the driver yet, and would then find the capture open.
  changed_.wait_for(lock, kIdleTimeout, [&] {
    const auto found = pending(context);
    return !found || found->is_abandoned;
  });
}

void IdleWaits::end_capture(CUcontext context, const StreamKey& stream) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(captures_, Capture{context, stream});
  if (found != captures_.end()) captures_.erase(found);
}

void IdleWaits::stream_destroyed(const StreamKey& stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(captures_, [&](const Capture& each) { return each.stream == stream; });
}

void IdleWaits::context_destroyed(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(captures_, [&](const Capture& each) { return each.context == context; });
}

}  // namespace ptxprobe::agent
