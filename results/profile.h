// GPU time by call stack, from the host's outermost frame down to kernels and their lines.
#pragma once

#include <cstdint>
#include <vector>

#include "results/results.h"

namespace ptxprobe {

struct ProfileNode {
  enum class Kind { Frame, Operator, Kernel, Transfer };

  Kind kind = Kind::Frame;
  abi::Frame frame;  ///< All kinds have their name as its `function`.

  auto operator<=>(const ProfileNode&) const = default;
};

struct ProfileSample {
  std::vector<ProfileNode> path;  ///< Outermost first.
  uint64_t calls = 0;
  uint64_t gpu_time = 0;  ///< In nanoseconds.
};

/// Empty unless the host was traced. Nothing measures the time of a kernel's lines, so where a
/// probe counts instructions by line, as `hotspots` does, its time is shared out by those counts.
std::vector<ProfileSample> profile_of(const Results& results);

}  // namespace ptxprobe
