// cuCtxSynchronize with a timeout. Loading or unloading code and raising the stack limit wait for a
// context's kernels without one, and keep all threads from launching meanwhile.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/agent/driver.h"
#include "runtime/agent/launch/backlog.h"

namespace ptxprobe::agent {

enum class Activity {
  Idle,  ///< All that was launched before the wait is complete.
  Busy,
  Unknown,  ///< A stream capture is open, which waiting would invalidate, or the driver failed.
};

/// Calls cuCtxSynchronize in a thread that is abandoned on timeout, at most one for each context.
/// Thread-safe. Must never be destroyed.
class IdleWaits {
 public:
  explicit IdleWaits(const Driver& driver) : driver_(driver) {}

  /// Waits for at most 10 s, and not at all while an abandoned wait is still pending. With
  /// `progress`, it waits until that has not changed for 10 s, even after an abandoned wait.
  Activity await(CUcontext context, const std::function<uint64_t()>& progress = nullptr) {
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

  /// The program has waited for the context (null: the current one), so an abandoned wait is about
  /// to end.
  void seen_idle(CUcontext context) {
    const std::lock_guard lock(mutex_);
    if (pending_.empty()) return;
    if (const auto found = pending(context != nullptr ? context : current_context(driver_))) {
      found->is_abandoned = false;
    }
  }

  /// Gives an abandoned wait 1 s to return before the context is destroyed.
  void await_abandoned(CUcontext context) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return !pending(context); });
  }

  /// Precedes the program's call, and holds it back while the context is being waited for.
  void begin_capture(CUcontext context, const StreamKey& stream) {
    std::unique_lock lock(mutex_);
    captures_.push_back({context, stream});
    // A recent wait may not have reached the driver yet, and would then find the capture open.
    changed_.wait_for(lock, kIdleTimeout, [&] {
      const auto found = pending(context);
      return !found || found->is_abandoned;
    });
  }

  void end_capture(CUcontext context, const StreamKey& stream) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(captures_, Capture{context, stream});
    if (found != captures_.end()) captures_.erase(found);
  }

  /// These end any captures too.
  void stream_destroyed(const StreamKey& stream) {
    const std::lock_guard lock(mutex_);
    std::erase_if(captures_, [&](const Capture& each) { return each.stream == stream; });
  }

  void context_destroyed(CUcontext context) {
    const std::lock_guard lock(mutex_);
    std::erase_if(captures_, [&](const Capture& each) { return each.context == context; });
  }

 private:
  static constexpr std::chrono::seconds kIdleTimeout{10};
  static constexpr std::chrono::milliseconds kProgressPeriod{100};

  struct Wait {
    Activity result = Activity::Busy;  ///< Busy until the driver returns.
    bool is_abandoned = false;
  };
  struct Capture {
    CUcontext context = nullptr;
    StreamKey stream;

    bool operator==(const Capture&) const = default;
  };

  /// These two need mutex_.
  std::shared_ptr<Wait> pending(CUcontext context) const {
    return find_or_default(pending_, context);
  }
  std::shared_ptr<Wait> start(CUcontext context) {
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

  const Driver& driver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<CUcontext, std::shared_ptr<Wait>> pending_;
  std::vector<Capture> captures_;
};

}  // namespace ptxprobe::agent
