#include "runtime/agent/launch/register_budget.h"

#include <algorithm>

namespace ptxprobe::agent {
namespace {

constexpr uint32_t kWarpThreads = 32;
constexpr uint32_t kPartitions = 4;  // A warp's registers all lie in one.
constexpr uint32_t kGranularity = 8;
constexpr uint32_t kMaxRegisters = 255;

uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

}  // namespace

uint32_t registers_for(uint32_t sm_registers, uint64_t block_threads, uint32_t blocks) {
  if (block_threads == 0 || block_threads > sm_registers || blocks == 0) return 0;
  const uint64_t warps = divide_up(divide_up(block_threads, kWarpThreads) * blocks, kPartitions);
  const uint64_t registers = sm_registers / kPartitions / warps / kWarpThreads;
  return std::min<uint64_t>(registers / kGranularity * kGranularity, kMaxRegisters);
}

abi::RegisterBudget register_budget(const Multiprocessors& sms, const Occupancy& launch) {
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
