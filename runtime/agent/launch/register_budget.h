// How many registers a twin may use for a launch.
#pragma once

#include <algorithm>

#include "runtime/abi/messages.h"
#include "runtime/agent/utilities.h"

namespace ptxprobe::agent {

struct Multiprocessors {
  uint32_t count = 0;
  uint32_t registers = 0;  ///< In each.
};

/// A launch of the original kernel.
struct Occupancy {
  uint32_t registers = 0;  ///< Per thread.
  uint64_t block_threads = 0;
  uint64_t grid_blocks = 0;
  uint32_t blocks_per_sm = 0;  ///< How many can be resident; 0 if unknown.
};

/// The most registers per thread with which `blocks` blocks fit on one multiprocessor; 0 if none.
inline uint32_t registers_for(uint32_t sm_registers, uint64_t block_threads, uint32_t blocks) {
  constexpr uint32_t kPartitions = 4;  // A warp's registers all lie in one.
  constexpr uint32_t kGranularity = 8;
  constexpr uint32_t kMaxRegisters = 255;
  if (block_threads == 0 || block_threads > sm_registers || blocks == 0) return 0;
  const uint64_t warps = divide_up(divide_up(block_threads, 32) * blocks, kPartitions);
  const uint64_t registers = sm_registers / kPartitions / warps / 32;
  return std::min<uint64_t>(registers / kGranularity * kGranularity, kMaxRegisters);
}

/// A grid that is resident all at once stays so within `limit`: its blocks may wait for each other.
inline abi::RegisterBudget register_budget(const Multiprocessors& sms, const Occupancy& launch) {
  const uint32_t resident = std::max(launch.blocks_per_sm, 1U);
  const uint64_t whole_grid = divide_up(launch.grid_blocks, std::max(sms.count, 1U));
  const auto most = [&](uint32_t blocks) {
    return std::max(launch.registers, registers_for(sms.registers, launch.block_threads, blocks));
  };
  return {.original = launch.registers,
          .preferred = most(resident),
          .limit = most(whole_grid <= resident ? std::max<uint32_t>(whole_grid, 1) : 1)};
}

}  // namespace ptxprobe::agent
