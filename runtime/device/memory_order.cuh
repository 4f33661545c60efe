// Accesses to global memory with an explicit order and scope, on device addresses. They use nothing
// newer than PTX 6.3 for sm_70, so they link into any kernel that can be probed.
#pragma once

#include <cstdint>

namespace ptxprobe::device {

__device__ inline uint32_t load32(uint64_t at) {
  uint32_t value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

__device__ inline uint64_t load64(uint64_t at) {
  uint64_t value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

__device__ inline uint64_t load64_acquire(uint64_t at) {
  uint64_t value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

__device__ inline uint32_t load32_from_host(uint64_t at) {
  uint32_t value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

__device__ inline void store32(uint64_t at, uint32_t value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

__device__ inline void store64(uint64_t at, uint64_t value) {
  asm volatile("st.global.cg.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

__device__ inline void store_half(uint64_t at, uint32_t value) {
  asm volatile("st.global.cg.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

__device__ inline void store128(uint64_t at, uint4 value) {
  asm volatile("st.global.cg.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(value.x), "r"(value.y),
               "r"(value.z), "r"(value.w)
               : "memory");
}

__device__ inline void store32_release(uint64_t at, uint32_t value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

__device__ inline void store32_release_to_host(uint64_t at, uint32_t value) {
  asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

/// Bypasses the L1 cache, which may hold bytes from before the ring wrapped.
__device__ inline void copy16(uint64_t to, uint64_t from) {
  uint64_t low;
  uint64_t high;
  asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];"
               : "=l"(low), "=l"(high)
               : "l"(from)
               : "memory");
  asm volatile("st.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

__device__ inline uint64_t compare_and_swap(uint64_t at, uint64_t expected, uint64_t value) {
  uint64_t old;
  asm volatile("atom.relaxed.gpu.global.cas.b64 %0, [%1], %2, %3;"
               : "=l"(old)
               : "l"(at), "l"(expected), "l"(value)
               : "memory");
  return old;
}

__device__ inline void add64(uint64_t at, uint64_t value) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

__device__ inline void add_double(uint64_t at, double value) {
  asm volatile("red.relaxed.gpu.global.add.f64 [%0], %1;" ::"l"(at), "d"(value) : "memory");
}

__device__ inline void raise64(uint64_t at, uint64_t value) {
  asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

__device__ inline uint64_t fetch_add(uint64_t at, uint64_t value) {
  uint64_t old;
  asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(old)
               : "l"(at), "l"(value)
               : "memory");
  return old;
}

__device__ inline uint64_t fetch_add_release(uint64_t at, uint64_t value) {
  uint64_t old;
  asm volatile("atom.release.gpu.global.add.u64 %0, [%1], %2;"
               : "=l"(old)
               : "l"(at), "l"(value)
               : "memory");
  return old;
}

__device__ inline bool try_lock(uint64_t at) {
  uint32_t old;
  asm volatile("atom.acquire.gpu.global.exch.b32 %0, [%1], 1;" : "=r"(old) : "l"(at) : "memory");
  return old == 0;
}

__device__ inline uint64_t load64_from_host(uint64_t at) {
  uint64_t value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
  return value;
}

__device__ inline void fence_for_host() { asm volatile("membar.sys;" ::: "memory"); }
__device__ inline void fence_for_gpu() { asm volatile("membar.gl;" ::: "memory"); }

__device__ inline void raise_to(uint64_t at, uint32_t time) {
  asm volatile("red.relaxed.gpu.global.max.u32 [%0], %1;" ::"l"(at), "r"(time) : "memory");
}

__device__ inline uint32_t fetch_add32(uint64_t at, uint32_t value) {
  uint32_t old;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %2;"
               : "=r"(old)
               : "l"(at), "r"(value)
               : "memory");
  return old;
}

__device__ inline uint64_t exchange(uint64_t at, uint64_t value) {
  uint64_t old;
  asm volatile("atom.relaxed.gpu.global.exch.b64 %0, [%1], %2;"
               : "=l"(old)
               : "l"(at), "l"(value)
               : "memory");
  return old;
}

}  // namespace ptxprobe::device
