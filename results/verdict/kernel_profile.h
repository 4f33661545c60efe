// All that was measured of one kernel, over all devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "results/location.h"
#include "results/verdict/evidence.h"

namespace ptxprobe {

struct KernelProfile {
  struct Line {
    abi::Stack stack;      ///< Of the most sampled of its instructions. Null without lines.
    NamedNumbers reasons;  ///< Samples.
    double samples = 0;
  };

  std::string kernel;
  uint64_t launches = 0;           ///< 0 if they were not timed.
  std::optional<double> gpu_time;  ///< As if none had been probed or counted.
  abi::Stack caller;               ///< Of the launches that took most of that.
  std::map<Location, Line> lines;  ///< One has no file, if the kernel lacks lines.
  NamedNumbers reasons;            ///< The samples of all lines.
  double samples = 0;
  NamedNumbers counters;  ///< Means over the devices, under our names where they have one.
  NamedNumbers needs;
  std::string lacks;  ///< Why it has no counters, or not all; else empty.

  /// Its samples with that reason, as a fraction.
  double stall_share(const std::string& reason) const;
  /// The greatest use of a part of the memory system, or of a pipe, as a fraction of its peak.
  std::optional<double> memory_use() const;
  std::optional<double> compute_use() const;
  /// The warps that fit on a multiprocessor as a fraction of its slots, and what keeps more out:
  /// "registers", "shared memory" or "block size". That is empty if all slots can be filled.
  std::optional<double> possible_occupancy() const;
  std::string occupancy_limit() const;
  /// "memory", "compute", "latency" or "launch"; empty without evidence.
  std::string bound() const;
  /// Whether counters and probes are worth their cost for it, in a run that takes that long.
  bool matters(double run_time) const;
  /// Its most sampled line, or failing that the user's line that launches it.
  std::pair<Location, abi::Stack> main_place() const;
};

/// The user's line in that stack.
Location location_in(const abi::Stack& stack, const std::string& kernel = "");

/// Most GPU time first, or else most samples.
std::vector<KernelProfile> kernel_profiles(const Measured& measured);

}  // namespace ptxprobe
