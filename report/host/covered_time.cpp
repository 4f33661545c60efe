#include "report/host/covered_time.h"

#include <algorithm>

namespace ptxprobe::cli {

void CoveredTime::add(uint64_t begin, uint64_t end) {
  if (end <= begin) return;
  split_at(begin);
  split_at(end);
  auto next = stretches_.lower_bound(begin);
  while (next != stretches_.end() && next->first < end) {
    total_ -= next->second.covered;
    next = stretches_.erase(next);
  }
  stretches_.emplace_hint(next, begin, Stretch{end, end - begin});
  total_ += end - begin;
  if (stretches_.size() > kMostStretches) merge_oldest();
}

void CoveredTime::split_at(uint64_t time) {
  const auto next = stretches_.lower_bound(time);
  if (next == stretches_.begin()) return;
  auto& [begin, stretch] = *std::prev(next);
  if (stretch.end <= time) return;
  const uint64_t length = stretch.end - begin;
  uint64_t before = time - begin;
  if (stretch.covered != length) {
    is_exact_ = false;
    const long double density = static_cast<long double>(stretch.covered) / length;
    before = std::min(stretch.covered, static_cast<uint64_t>(density * before));
  }
  stretches_.emplace_hint(next, time, Stretch{stretch.end, stretch.covered - before});
  stretch = {time, before};
}

void CoveredTime::merge_oldest() {
  auto kept = stretches_.begin();
  for (size_t pair = 0; pair < kMostStretches / 4; ++pair) {
    const auto next = std::next(kept);
    kept->second = {next->second.end, kept->second.covered + next->second.covered};
    kept = stretches_.erase(next);
  }
}

}  // namespace ptxprobe::cli
