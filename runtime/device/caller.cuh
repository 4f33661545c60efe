// What a twin's device functions know of their caller: its request, and its place in the grid.
#pragma once

#include <cstdint>

namespace ptxprobe::device {

/// A structure in local memory. It is read at each use, to save registers.
struct LocalRequest {
  uint32_t address;

  __device__ uint64_t read(uint32_t offset) const {
    uint64_t value;
    asm volatile("ld.local.u64 %0, [%1];"
                 : "=l"(value)
                 : "l"(uint64_t{address + offset})
                 : "memory");
    return value;
  }
};

__device__ inline uint32_t block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

__device__ inline uint32_t thread_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ inline uint64_t block_in_grid() {
  return blockIdx.x + uint64_t{gridDim.x} * (blockIdx.y + gridDim.y * blockIdx.z);
}

__device__ inline uint32_t warp_in_block() { return thread_in_block() / 32; }

}  // namespace ptxprobe::device
