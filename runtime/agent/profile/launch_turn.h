// One launch's way through the profiler.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "runtime/abi/host_log.h"
#include "runtime/agent/profile/context_profile.h"
#include "runtime/agent/profile/profiler.h"

namespace ptxprobe::agent {

/// It lives until the driver has the launch. Nothing here throws.
class LaunchTurn : NonCopyable {
 public:
  LaunchTurn(Profiler& profiler, const KernelHandle& handle, const CUlaunchConfig& config,
             Stream stream)
      : profiler_(profiler),
        launch_{handle,
                LaunchShape::of(config),
                {handle.kernel.get(),
                 {{{config.gridDimX, config.gridDimY, config.gridDimZ},
                   {config.blockDimX, config.blockDimY, config.blockDimZ}}},
                 stream.handle}} {
    quietly([&] {
      profile_ = profiler.profile_of(stream);
      if (!profile_->is_guided()) return;
      const std::lock_guard lock(profile_->mutex);
      is_chosen_ = profile_->plan(launch_);
      set_pending(is_chosen_);
    });
  }

  ~LaunchTurn() {
    profiler_.held_time += abi::log_time() - start_;
    if (!is_pending_) return;
    const std::lock_guard lock(profile_->mutex);
    set_pending(false);
  }

  const KernelHandle& handle() const { return launch_.handle; }
  /// Whether `profile` wants it probed.
  bool is_chosen() const { return is_chosen_; }

  /// Comes just before the driver's call. Returns whether the launch's counters are being read.
  bool admit(bool is_probed) {
    if (!profile_) return false;
    if (is_probed) twin_.emplace(profile_);
    std::unique_lock lock(profile_->mutex);
    set_pending(false);
    bool is_counted = false;
    quietly([&] { is_counted = profile_->admit(launch_, is_probed); });
    if (is_counted) {
      pass_lock_ = std::move(lock);
    } else {
      set_pending(true);
    }
    const uint64_t now = abi::log_time();
    profiler_.held_time += now - std::exchange(start_, now);
    return is_counted;
  }

  /// The driver's call took that long, which it would have without a profile too.
  void spent_in_driver(uint64_t nanoseconds) { start_ += nanoseconds; }

 private:
  /// Needs the profile's lock.
  void set_pending(bool is_pending) {
    if (std::exchange(is_pending_, is_pending) == is_pending) return;
    is_pending ? ++profile_->pending_launches : --profile_->pending_launches;
  }

  uint64_t start_ = abi::log_time();  ///< Of the time that is not yet in `held_time`.
  Profiler& profiler_;
  const ProfiledLaunch launch_;
  std::shared_ptr<ContextProfile> profile_;
  std::unique_lock<std::mutex> pass_lock_;
  std::optional<PendingTwin> twin_;
  bool is_chosen_ = false;
  bool is_pending_ = false;
};

}  // namespace ptxprobe::agent
