// The GPU time of one kernel's launches, and how much of it is chance.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "runtime/abi/host_events.h"

namespace ptxprobe {

/// In nanoseconds.
struct TimeEstimate {
  uint64_t launches = 0;
  double total = 0;         ///< Of all launches, as if none had been an outlier.
  double variance = 0;      ///< Of that total.
  bool has_probes = false;  ///< Some shape was timed only with probes.

  void add(const TimeEstimate& other);
};

/// Its memory does not grow with the number of launches.
class LaunchTimes {
 public:
  void add(const abi::HostEvent& launch);
  /// Nothing if no launch of some shape was timed.
  std::optional<TimeEstimate> estimate() const;
  /// The total of that, for the shapes that were timed.
  double timed_total() const;
  uint64_t launches() const;

  /// The grid and block whose launches take the most time.
  struct Heaviest {
    std::array<std::array<uint32_t, 3>, 2> dimensions = {};
    uint64_t plain_timings = 0;
  };
  Heaviest heaviest() const;

 private:
  struct Bucket {
    uint64_t count = 0;
    double sum = 0;
  };
  using Buckets = std::map<uint64_t, Bucket>;  ///< By the first bits of their times.
  /// Launches with one grid and block, which should take about the same time.
  struct Shape {
    uint64_t launches = 0;
    Buckets plain;
    Buckets probed;  ///< Or counted.

    const Buckets& best() const { return plain.empty() ? probed : plain; }
  };

  static TimeEstimate estimate(const Buckets& times, uint64_t launches);

  std::map<std::array<std::array<uint32_t, 3>, 2>, Shape> shapes_;
};

}  // namespace ptxprobe
