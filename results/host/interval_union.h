// The length of a union of intervals that come in any order, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace ptxprobe {

/// Beyond kMostIntervals, the oldest are merged into intervals of which only the covered total is
/// known. The result stays exact unless a late interval then begins or ends inside one of those.
class IntervalUnion {
 public:
  static constexpr size_t kMostIntervals = size_t{1} << 14;

  void add(uint64_t begin, uint64_t end);

  uint64_t total() const { return total_; }
  bool is_exact() const { return is_exact_; }

 private:
  struct Interval {
    uint64_t end = 0;
    uint64_t covered = 0;
  };

  /// Sees to it that no interval has `time` strictly inside it.
  void split_at(uint64_t time);
  void merge_oldest();

  std::map<uint64_t, Interval> intervals_;  ///< Disjoint, by their beginning.
  uint64_t total_ = 0;
  bool is_exact_ = true;
};

}  // namespace ptxprobe
