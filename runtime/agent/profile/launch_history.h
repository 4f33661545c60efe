// Foresees a program's launches from those that it has made, so that a round of the counters can be
// put where the kernels that need it are close together.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "runtime/abi/profile_messages.h"

namespace ptxprobe::agent {

/// Launches with the same key are taken to do the same work.
struct LaunchKey {
  const void* kernel = nullptr;
  abi::LaunchDimensions dimensions = {};
  const void* stream = nullptr;

  auto operator<=>(const LaunchKey&) const = default;
};

/// Consecutive launches. `start` counts from the latest one, which is 0.
struct LaunchWindow {
  size_t start = 0;
  size_t length = 0;

  bool operator==(const LaunchWindow&) const = default;
};

class LaunchHistory {
 public:
  void add(const LaunchKey& launch);

  /// Of the coming windows in one stream, the first that costs the least for each wanted kernel in
  /// it. A round costs `set_up` besides its launches. The window is empty if none is foreseen.
  LaunchWindow cheapest_window(const std::function<bool(const LaunchKey&)>& is_wanted,
                               size_t most_launches, size_t set_up) const;
  /// Where those launches come next, one after the other. 0 if that is not foreseen.
  size_t next_start(std::span<const LaunchKey> launches) const;

 private:
  /// The shift at which the most of the latest launches are the same as earlier ones. 0 unless they
  /// make up half of it.
  size_t period() const;
  /// What is expected at that distance from the latest launch.
  const LaunchKey& foreseen(size_t distance, size_t period) const {
    return launches_[period - distance % period];
  }

  std::deque<LaunchKey> launches_;  ///< The latest first.
};

}  // namespace ptxprobe::agent
