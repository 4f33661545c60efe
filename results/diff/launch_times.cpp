#include "results/diff/launch_times.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

namespace ptxprobe {

void TimeEstimate::add(const TimeEstimate& other) {
  launches += other.launches;
  total += other.total;
  variance += other.variance;
  has_probes |= other.has_probes;
}

void LaunchTimes::add(const abi::HostEvent& launch) {
  constexpr size_t kMostShapes = 256;  // Later ones count as one.
  constexpr uint64_t kBuckets = 128;   // From each power of two to the next.
  decltype(shapes_)::key_type key = {launch.grid, launch.block};
  if (shapes_.size() >= kMostShapes && !shapes_.contains(key)) key = {};
  Shape& shape = shapes_[key];
  ++shape.launches;
  if (!launch.is_timed()) return;
  const uint64_t time = launch.gpu_time();
  const uint64_t width = std::max<uint64_t>(std::bit_floor(time) / kBuckets, 1);
  Bucket& bucket = (launch.was_disturbed() ? shape.probed : shape.plain)[time - time % width];
  ++bucket.count;
  bucket.sum += static_cast<double>(time);
}

uint64_t LaunchTimes::launches() const {
  uint64_t all = 0;
  for (const Shape& shape : std::views::values(shapes_)) all += shape.launches;
  return all;
}

TimeEstimate LaunchTimes::estimate(const Buckets& times, uint64_t launches) {
  constexpr uint64_t kFewest = 3;  // From which the spread can be seen.
  constexpr double kAssumedSpread = 0.05;
  uint64_t timed = 0;
  for (const Bucket& bucket : std::views::values(times)) timed += bucket.count;
  // The first launch and one that was preempted say nothing of the code. So the slowest in each
  // hundred count as the next slowest does.
  const uint64_t outliers = timed < kFewest ? 0 : (timed + 99) / 100;
  double sum = 0;
  double squares = 0;
  double time = 0;
  uint64_t seen = 0;
  for (const Bucket& bucket : std::views::values(times)) {
    const auto count = static_cast<double>(bucket.count);
    if (seen < timed - outliers) time = bucket.sum / count;
    seen += bucket.count;
    sum += count * time;
    squares += count * time * time;
  }
  const auto count = static_cast<double>(timed);
  const double mean = sum / count;
  const double variance = timed < kFewest ? std::pow(kAssumedSpread * mean, 2)
                                          : std::max(squares - sum * mean, 0.0) / (count - 1);
  const auto all = static_cast<double>(launches);
  return {launches, all * mean, all * all * variance / count};
}

std::optional<TimeEstimate> LaunchTimes::estimate() const {
  TimeEstimate all;
  for (const Shape& shape : std::views::values(shapes_)) {
    if (shape.best().empty()) return std::nullopt;
    all.add(estimate(shape.best(), shape.launches));
    all.has_probes |= shape.plain.empty();
  }
  return all;
}

double LaunchTimes::timed_total() const {
  double total = 0;
  for (const Shape& shape : std::views::values(shapes_)) {
    if (!shape.best().empty()) total += estimate(shape.best(), shape.launches).total;
  }
  return total;
}

LaunchTimes::Heaviest LaunchTimes::heaviest() const {
  Heaviest found;
  double most = 0;
  for (const auto& [dimensions, shape] : shapes_) {
    const double total = shape.best().empty() ? 0 : estimate(shape.best(), shape.launches).total;
    if (total <= most) continue;
    most = total;
    found = {dimensions};
    for (const Bucket& bucket : std::views::values(shape.plain))
      found.plain_timings += bucket.count;
  }
  return found;
}

}  // namespace ptxprobe
