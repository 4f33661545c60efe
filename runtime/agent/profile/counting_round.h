// Spreads the passes of the hardware counters over a program's own launches, so that none is
// replayed.
//
// The first pass takes a run of launches, from an anchor up to its next launch at most: one step of
// a loop, or one layer of a model. Each later pass begins at a launch of the anchor, and lasts as
// long as the same launches follow it.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime/agent/profile/launch_history.h"

namespace ptxprobe::agent {

class CountingRound {
 public:
  /// `period` is the most launches so far from one of the anchor to the next; nothing if this is
  /// its first.
  CountingRound(const LaunchKey& anchor, std::optional<uint64_t> period, size_t most_launches)
      : launches_{anchor},
        is_anchor_new_(!period),
        patience_(period ? 2 * *period + kSlack : kPatienceWithNewAnchor),
        most_launches_(most_launches) {}

  /// Those that have been in all passes so far.
  const std::vector<LaunchKey>& launches() const { return launches_; }
  const LaunchKey& anchor() const { return launches_.front(); }
  size_t finished_passes() const { return finished_passes_; }
  bool is_in_pass() const { return position_ != 0; }

  /// At a launch of the anchor.
  void begin_pass() {
    position_ = 1;
    waited_ = 0;
  }

  /// Adds the next launch to the pass, or returns false if that must end first.
  bool take(const LaunchKey& next) {
    if (finished_passes_ == 0) {
      if (next == anchor() || next.stream != anchor().stream || position_ == most_launches_ ||
          is_loop_without_anchor(next))
        return false;
      launches_.push_back(next);
    }
    if (position_ == launches_.size() || launches_[position_] != next) return false;
    ++position_;
    return true;
  }

  void end_pass() {
    launches_.resize(std::exchange(position_, 0));
    ++finished_passes_;
  }

  /// For each other launch between passes. Returns false once the anchor is not expected again.
  bool waits_on(const LaunchKey& other) {
    return ++waited_ <= patience_ && !is_loop_without_anchor(other);
  }

 private:
  static constexpr uint64_t kSlack = 8;
  static constexpr uint64_t kPatienceWithNewAnchor = 64;

  /// As after a kernel that only sets things up.
  bool is_loop_without_anchor(const LaunchKey& next) const {
    return is_anchor_new_ && finished_passes_ <= 1 && std::ranges::count(launches_, next) != 0;
  }

  std::vector<LaunchKey> launches_;
  bool is_anchor_new_;
  uint64_t patience_;
  size_t most_launches_;
  size_t finished_passes_ = 0;
  size_t position_ = 0;  ///< In `launches_`.
  uint64_t waited_ = 0;
};

}  // namespace ptxprobe::agent
