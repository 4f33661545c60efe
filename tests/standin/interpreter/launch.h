// The state of one kernel launch, shared by its scheduler and its instructions.
#pragma once

#include <iosfwd>
#include <memory>
#include <random>
#include <vector>

#include "tests/standin/interpreter/address_space.h"
#include "tests/standin/interpreter/settings.h"
#include "tests/standin/interpreter/warp.h"

namespace ptxprobe::standin {

struct LaunchRequest {
  std::shared_ptr<const Kernel> kernel;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  uint32_t dynamic_shared_bytes = 0;
  std::vector<uint8_t> parameters;
  int device = 0;
  uint64_t ordinal = 0;  ///< Among the process's launches.
};

struct Barrier {
  uint32_t arrived_warps = 0;
  uint32_t expected_warps = 0;  ///< 0 for all that are alive.
  uint32_t votes = 0;           ///< Of the threads at a `bar.red`.
  uint32_t true_votes = 0;
};

struct Block {
  uint64_t index = 0;     ///< Linear in the grid.
  uint32_t sm = 0;        ///< The SM whose room it takes.
  uint32_t position = 0;  ///< Among that SM's resident blocks.
  std::vector<uint8_t> shared;
  std::vector<Warp> warps;
  std::array<Barrier, 16> barriers;
  uint32_t rank = 0;
  std::vector<Block*> cluster;  ///< By rank, with this block too. They start and leave together.
};

/// What the running instructions have done that tells work from waiting.
struct Activity {
  bool changed_memory = false;   ///< Or ended a thread.
  bool polled = false;           ///< Slept, or read memory that another thread may be writing.
  bool watched_outside = false;  ///< Read host memory or a clock.
};

struct Launch : LaunchRequest {
  const Settings& settings;
  const AddressSpace& memory;
  std::ostream* log;  ///< Null if events aren't wanted.
  std::mt19937_64 random;
  Activity activity;
  uint64_t steps = 0;  ///< Warp instructions so far; also the cycle counter.

  /// A number below `bound`.
  uint64_t pick(uint64_t bound) { return random() % bound; }
};

/// The coordinates of element `index` of `shape`, x fastest.
constexpr Dim3 coordinates(uint64_t index, const Dim3& shape) {
  return {static_cast<uint32_t>(index % shape[0]),
          static_cast<uint32_t>(index / shape[0] % shape[1]),
          static_cast<uint32_t>(index / shape[0] / shape[1])};
}

}  // namespace ptxprobe::standin
