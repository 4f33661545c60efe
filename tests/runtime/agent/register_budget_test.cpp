// Register budgets, judged by the toolkit's own occupancy calculator.
#include "runtime/agent/launch/register_budget.h"

#include <cuda_occupancy.h>
#include <gtest/gtest.h>

namespace ptxprobe::agent {
namespace {

constexpr Multiprocessors kH100{132, 65536};

/// How many blocks an H100's registers have room for.
int blocks_that_fit(uint32_t threads, uint32_t registers) {
  cudaOccDeviceProp device;
  device.computeMajor = 9;
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = 2048;
  device.regsPerBlock = device.regsPerMultiprocessor = 65536;
  device.warpSize = 32;
  device.sharedMemPerBlock = 49152;
  device.sharedMemPerMultiprocessor = 233472;
  device.sharedMemPerBlockOptin = 232448;
  device.numSms = 132;
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = 1024;
  function.numRegs = registers;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  EXPECT_EQ(
      cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state, threads, 0),
      CUDA_OCC_SUCCESS);
  return result.blockLimitRegs;
}

TEST(RegisterBudget, IsTheMostThatFits) {
  for (uint32_t threads = 1; threads <= 1024; threads += 31) {
    for (int blocks = 1; blocks <= 32 && (threads + 31) / 32 * blocks <= 64; ++blocks) {
      const uint32_t most = registers_for(65536, threads, blocks);
      ASSERT_GE(blocks_that_fit(threads, most), blocks) << threads << " threads";
      if (most == 255) continue;
      ASSERT_LT(blocks_that_fit(threads, most + 1), blocks) << threads << " threads";
    }
  }
}

TEST(RegisterBudget, ALargeGridNeedsOnlyOneBlockToFit) {
  const auto budget = register_budget(kH100, {18, 256, 100000, 8});
  EXPECT_EQ(budget.original, 18);
  EXPECT_EQ(budget.preferred, 32);
  EXPECT_EQ(budget.limit, 255);
  EXPECT_EQ(register_budget(kH100, {30, 1024, 100000, 2}).limit, 64);
}

TEST(RegisterBudget, AResidentGridStaysResident) {
  EXPECT_EQ(register_budget(kH100, {18, 256, 132 * 8, 8}).limit, 32);
  EXPECT_EQ(register_budget(kH100, {18, 256, 132 * 8 + 1, 8}).limit, 255);
  EXPECT_EQ(register_budget(kH100, {18, 256, 132 + 1, 8}).limit, 128);
  EXPECT_EQ(register_budget(kH100, {18, 256, 132, 8}).limit, 255);
}

TEST(RegisterBudget, IsNeverBelowTheOriginalEvenForImpossibleLaunches) {
  for (const uint64_t threads : {uint64_t{0}, uint64_t{4096}, UINT64_MAX}) {
    const auto budget = register_budget(kH100, {40, threads, 0, 0});
    EXPECT_EQ(budget.preferred, 40);
    EXPECT_EQ(budget.limit, 40);
  }
}

}  // namespace
}  // namespace ptxprobe::agent
