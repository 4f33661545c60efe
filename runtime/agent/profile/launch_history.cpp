#include "runtime/agent/profile/launch_history.h"

#include <algorithm>
#include <limits>

namespace ptxprobe::agent {
namespace {

/// A step of up to two thirds as many launches can be foreseen.
constexpr size_t kMostRemembered = 16384;

}  // namespace

void LaunchHistory::add(const LaunchKey& launch) {
  if (launches_.size() == kMostRemembered) launches_.pop_back();
  launches_.push_front(launch);
}

size_t LaunchHistory::period() const {
  // The Z algorithm: for each shift, how many launches equal those that many before them.
  const size_t count = launches_.size();
  std::vector<size_t> equal(count);
  size_t farthest = 0;  // The shift whose equal launches go back the farthest.
  size_t best = 0;
  for (size_t shift = 1; shift < count; ++shift) {
    size_t& own = equal[shift];
    const size_t reach = farthest + equal[farthest];
    if (shift < reach) own = std::min(reach - shift, equal[shift - farthest]);
    while (shift + own < count && launches_[own] == launches_[shift + own]) ++own;
    if (shift + own > reach) farthest = shift;
    if (own > equal[best] && 2 * own >= shift) best = shift;
  }
  return best;
}

LaunchWindow LaunchHistory::cheapest_window(const std::function<bool(const LaunchKey&)>& is_wanted,
                                            size_t most_launches, size_t set_up) const {
  const size_t step = period();
  std::vector<bool> wanted(step);
  for (size_t i = 0; i < step; ++i) wanted[i] = is_wanted(foreseen(i, step));

  LaunchWindow cheapest;
  double least_cost = std::numeric_limits<double>::infinity();
  for (size_t start = 0; start < step; ++start) {
    if (!wanted[start]) continue;
    std::vector<const void*> kernels;
    for (size_t length = 1; length <= std::min(most_launches, step); ++length) {
      const LaunchKey& last = foreseen(start + length - 1, step);
      if (last.stream != foreseen(start, step).stream) break;
      if (!wanted[(start + length - 1) % step] || std::ranges::count(kernels, last.kernel) != 0)
        continue;
      kernels.push_back(last.kernel);
      const double cost =
          static_cast<double>(set_up + length) / static_cast<double>(kernels.size());
      if (cost >= least_cost) continue;
      least_cost = cost;
      cheapest = {start, length};
    }
  }
  return cheapest;
}

size_t LaunchHistory::next_start(std::span<const LaunchKey> launches) const {
  const size_t step = period();
  for (size_t start = 0; start < step; ++start) {
    size_t same = 0;
    while (same < launches.size() && launches[same] == foreseen(start + same, step)) ++same;
    if (same == launches.size()) return start;
  }
  return 0;
}

}  // namespace ptxprobe::agent
