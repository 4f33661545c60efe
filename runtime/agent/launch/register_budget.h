// How many registers a twin may use for a launch.
#pragma once

#include <cstdint>

#include "runtime/abi/messages.h"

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
uint32_t registers_for(uint32_t sm_registers, uint64_t block_threads, uint32_t blocks);

/// A grid that is resident all at once stays so within `limit`: its blocks may wait for each other.
abi::RegisterBudget register_budget(const Multiprocessors& sms, const Occupancy& launch);

}  // namespace ptxprobe::agent
