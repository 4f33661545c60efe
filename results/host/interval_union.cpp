#include "results/host/interval_union.h"

#include <algorithm>

namespace ptxprobe {

void IntervalUnion::add(uint64_t begin, uint64_t end) {
  if (end <= begin) return;
  split_at(begin);
  split_at(end);
  auto next = intervals_.lower_bound(begin);
  while (next != intervals_.end() && next->first < end) {
    total_ -= next->second.covered;
    next = intervals_.erase(next);
  }
  intervals_.emplace_hint(next, begin, Interval{end, end - begin});
  total_ += end - begin;
  if (intervals_.size() > kMostIntervals) merge_oldest();
}

void IntervalUnion::split_at(uint64_t time) {
  const auto next = intervals_.lower_bound(time);
  if (next == intervals_.begin()) return;
  auto& [begin, interval] = *std::prev(next);
  if (interval.end <= time) return;
  const uint64_t length = interval.end - begin;
  uint64_t before = time - begin;
  if (interval.covered != length) {
    is_exact_ = false;
    const long double density = static_cast<long double>(interval.covered) / length;
    before = std::min(interval.covered, static_cast<uint64_t>(density * before));
  }
  intervals_.emplace_hint(next, time, Interval{interval.end, interval.covered - before});
  interval = {time, before};
}

void IntervalUnion::merge_oldest() {
  auto kept = intervals_.begin();
  for (size_t pair = 0; pair < kMostIntervals / 4; ++pair) {
    const auto next = std::next(kept);
    kept->second = {next->second.end, kept->second.covered + next->second.covered};
    kept = intervals_.erase(next);
  }
}

}  // namespace ptxprobe
