// What a launch takes of a multiprocessor, as measurements.
#pragma once

#include "runtime/abi/profile_messages.h"
#include "runtime/agent/launch/kernel.h"

namespace ptxprobe::agent {

/// Throws DriverError.
inline std::vector<abi::Reading> launch_needs(const Context& context, const KernelHandle& handle,
                                              const LaunchShape& shape) {
  const Driver& driver = context.driver();
  const Device& device = context.device();
  const RelaxedScope scope(driver, context.handle());
  CUfunction function = loaded_function(driver, handle);
  const uint32_t registers = attribute_of(driver, function, CU_FUNC_ATTRIBUTE_NUM_REGS);
  const uint32_t blocks = driver.occupancy.get<int>(function, static_cast<int>(shape.block_threads),
                                                    shape.shared_bytes);
  const uint32_t registers_for_more =
      registers_for(device.multiprocessors.registers, shape.block_threads, blocks + 1);
  std::vector<abi::Reading> all;
  const auto add = [&](const char* name, uint64_t value) {
    all.push_back({name, static_cast<double>(value)});
  };
  add("registers", registers);
  add("registers_for_more", registers_for_more);
  add("local_bytes", attribute_of(driver, function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  add("shared_bytes",
      attribute_of(driver, function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + shape.shared_bytes);
  add("block_threads", shape.block_threads);
  add("grid_blocks", shape.grid_blocks);
  add("blocks_per_sm", blocks);
  add("most_blocks_per_sm", driver.device_attribute.get<int>(
                                CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, device.ordinal));
  add("warp_slots", device.warp_slots);
  add("sms", device.multiprocessors.count);
  return all;
}

}  // namespace ptxprobe::agent
