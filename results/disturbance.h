// How much probes disturb a kernel: its registers, spills and occupancy, before and after.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/abi/footprint.h"

namespace ptxprobe {

/// Of one twin, at one size of block.
struct Disturbance {
  /// The kernel without its probes, or with them.
  struct Side : abi::Footprint {
    std::optional<uint32_t> spill_bytes;  ///< Only ptxas can tell them from other local memory.
    double occupancy = 0;  ///< The share of an SM's warp slots that the launch's blocks can fill.
  };

  std::string kernel;
  uint32_t spec = 0;
  abi::Spills spills;
  abi::Footprints footprints;

  Side side(bool is_probed) const;
  /// The line that -v prints.
  std::string text() const;
  /// If a launch had fewer blocks resident than it would have had unprobed.
  std::optional<std::string> warning() const;

  bool operator==(const Disturbance&) const = default;
};

}  // namespace ptxprobe
