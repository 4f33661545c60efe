// The registers, local memory and occupancy of a kernel and its twin, as the driver reports them.
#pragma once

#include <cstdint>

namespace ptxprobe::abi {

struct Footprint {
  uint32_t registers = 0;      ///< Per thread.
  uint32_t local_bytes = 0;    ///< Per thread: arrays, stack frames and spills.
  uint32_t blocks_per_sm = 0;  ///< How many of the launch's blocks can be resident.

  auto operator<=>(const Footprint&) const = default;
};

/// For one block size and amount of dynamic shared memory.
struct Footprints {
  uint32_t block_threads = 0;
  uint32_t warp_slots = 0;  ///< In each multiprocessor.
  Footprint before;
  Footprint after;
  /// Fewer blocks are resident than before, and the grid has more than that.
  uint32_t holds_blocks_back = 0;

  auto operator<=>(const Footprints&) const = default;
};

/// Bytes of spill stores, which only ptxas can tell from other local memory.
struct Spills {
  static constexpr uint32_t kUnknown = UINT32_MAX;

  uint32_t before = kUnknown;
  uint32_t after = kUnknown;

  auto operator<=>(const Spills&) const = default;
};

}  // namespace ptxprobe::abi
