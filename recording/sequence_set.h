// Which of a run's chunks have been seen.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>

namespace ptxprobe::recording {

/// It takes room for each gap, not for each number.
class SequenceSet {
 public:
  /// Returns false if it was there already.
  bool insert(uint64_t number) {
    const auto after = ranges_.upper_bound(number);
    const auto before = after == ranges_.begin() ? ranges_.end() : std::prev(after);
    if (before != ranges_.end() && before->second >= number) return false;
    const bool extends = before != ranges_.end() && before->second + 1 == number;
    uint64_t& last = extends ? before->second : ranges_[number];
    last = number;
    if (after != ranges_.end() && after->first == number + 1) {
      last = after->second;
      ranges_.erase(after);
    }
    ++count_;
    return true;
  }

  /// Of the numbers from 0 to the greatest.
  uint64_t missing() const { return ranges_.empty() ? 0 : ranges_.rbegin()->second - (count_ - 1); }

 private:
  std::map<uint64_t, uint64_t> ranges_;  ///< The first number of each, and its last.
  uint64_t count_ = 0;
};

}  // namespace ptxprobe::recording
