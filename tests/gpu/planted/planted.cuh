// Each kernel here has a fault if `bug` is 1, on the line that is marked with its name, and none if
// it is 0. It runs in two blocks of 128 threads. `in` holds 1 to 256, and `out` 256 zeros.
#pragma once

#include <cstdint>

#define PLANTED(name) \
  extern "C" __global__ void name(const float* in, float* out, int count, int bug)

__device__ __forceinline__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

/// An mbarrier that the whole block has seen set up.
__device__ __forceinline__ unsigned start_mbarrier(uint64_t* state, unsigned arrivals) {
  const unsigned at = shared_address(state);
  if (threadIdx.x == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at), "r"(arrivals) : "memory");
  __syncthreads();
  return at;
}

__device__ __forceinline__ void arrive(unsigned mbarrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(mbarrier) : "memory");
}

/// Bounds a wait, so that every kernel ends by itself.
struct Deadline {
  __device__ static uint64_t now() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }
  __device__ bool has_passed() const { return now() > end; }

  const uint64_t end = now() + 3'000'000'000;
};

/// A macro, so that its code has the line of its use.
#define AWAIT(mbarrier)                                                                          \
  for (unsigned done = 0; done == 0 && !deadline.has_passed();)                                  \
  asm volatile(                                                                                  \
      "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }" \
      : "=r"(done)                                                                               \
      : "r"(mbarrier)                                                                            \
      : "memory")
