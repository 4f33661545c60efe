// The memory in which `races` keeps track of one block: how it is laid out, taken and given back.
#pragma once

#include "runtime/device/checks/report.cuh"

namespace ptxprobe::device {

/// The request's words.
enum RaceWord : uint32_t {
  kShadow,    ///< The address of the block's Shadow, or 0 if it has none.
  kWindow,    ///< Where shared memory begins, and above 32 bits its size.
  kSettings,  ///< The shift from bytes to cells, and above 32 bits whether there are clocks.
  kValue,     ///< And the next: what is written.
};

/// Each warp is an agent, and so are its asynchronous copies: those have the next, odd number.
inline constexpr uint32_t kAgents = 64;
inline constexpr uint32_t kBarriers = 16;
inline constexpr uint32_t kMbarriers = 128;  ///< Those that far apart share their clocks.

/// For each agent, the latest of its times that is known to be over.
struct VectorClock {
  uint32_t times[kAgents];
};

struct alignas(32) Shadow {
  uint32_t threads;  ///< That have not exited.
  uint32_t units;
};

/// Follows the Shadow in a kernel that has other ways to synchronise than whole-block barriers.
struct Clocks {
  VectorClock warps[kAgents / 2];
  VectorClock barriers[kBarriers][2];  ///< By the parity of their phase.
  VectorClock mbarriers[kMbarriers][2];
  VectorClock signals;
  uint32_t arrivals[kBarriers];             ///< At those with a count of threads.
  uint32_t phases[kAgents / 2][kBarriers];  ///< Of each warp's last arrival.
  uint32_t committed[kAgents / 2];          ///< Groups of asynchronous copies.
};
static_assert(sizeof(Clocks) % 32 == 0);

/// The last accesses to the smallest unit of shared memory that the kernel accesses.
struct Cell {
  uint64_t write;
  uint64_t read;
  uint64_t other_read;  ///< One that is not ordered before `read`.
  uint32_t readers;     ///< The warps of all such since the write.
  uint32_t since;       ///< The writer's time at that write.
};

__device__ inline bool has_clocks(Arguments arguments) { return arguments.word(kSettings) >> 32; }
__device__ inline uint32_t cell_shift(Arguments arguments) { return arguments.word(kSettings); }
__device__ inline uint64_t clocks_of(Arguments arguments) {
  return arguments.word(kShadow) + sizeof(Shadow);
}
__device__ inline uint32_t cells_offset(Arguments arguments) {
  return sizeof(Shadow) + (has_clocks(arguments) ? sizeof(Clocks) : 0);
}

/// Other blocks may be waiting for this one, so after this it runs unchecked.
inline constexpr uint64_t kMostShadowWaitNs = 2'000'000'000;

__device__ inline void free_units(Arguments arguments, uint32_t first, uint32_t count) {
#pragma unroll 1
  for (uint32_t i = 0; i < count; ++i) store32_release(arguments.scratch() + (first + i) * 4, 0);
}

/// Returns the first unit, or kShadowUnits if there is no room. Starting from the warp's place on
/// the GPU finds free units at once, and reuses those that are in the cache.
__device__ inline uint32_t take_units(Arguments arguments, uint32_t count) {
  uint32_t sm;
  uint32_t slot;
  uint32_t sms;
  asm volatile("mov.u32 %0, %%smid; mov.u32 %1, %%warpid; mov.u32 %2, %%nsmid;"
               : "=r"(sm), "=r"(slot), "=r"(sms));
  uint32_t place = sm + sms * (slot / ((block_threads() + 31) / 32));
  const uint64_t start = nanoseconds();
#pragma unroll 1
  for (; count <= abi::kShadowUnits && nanoseconds() - start < kMostShadowWaitNs;
       place += sms + 1) {
    const uint32_t first = place % (abi::kShadowUnits / count) * count;
    uint32_t taken = 0;
#pragma unroll 1
    while (taken < count && try_lock(arguments.scratch() + (first + taken) * 4)) ++taken;
    if (taken == count) return first;
    free_units(arguments, first, taken);
  }
  return abi::kShadowUnits;
}

/// All threads of a block call it as they start. Returns the address of its Shadow, or 0.
extern "C" __device__ __noinline__ uint64_t ptxprobe_begin_shadow(uint32_t request) {
  const Arguments arguments{request};
  if (block_threads() <= 32 && !has_clocks(arguments)) return 0;
  const auto shared_bytes = static_cast<uint32_t>(arguments.word(kWindow) >> 32);
  const uint32_t bytes =
      cells_offset(arguments) + ((shared_bytes >> cell_shift(arguments)) + 1) * sizeof(Cell);
  const uint32_t units = (bytes + abi::kShadowUnitBytes - 1) / abi::kShadowUnitBytes;
  const uint32_t own = thread_in_block() == 0 ? take_units(arguments, units) : 0;
  if (own == abi::kShadowUnits) {
    const Claim unchecked = claim(arguments, abi::kUncheckedBlock);
    count(arguments, unchecked.slot);
    if (unchecked.is_first) publish(arguments, unchecked.slot, abi::kUncheckedBlock);
  }
  // Shared memory is the program's, so the number is passed a bit at a time.
  uint32_t first = 0;
#pragma unroll 1
  for (uint32_t bit = 1; bit <= abi::kShadowUnits; bit *= 2)
    first |= __syncthreads_or(own & bit) != 0 ? bit : 0;
  if (first == abi::kShadowUnits) return 0;
  const uint64_t shadow =
      arguments.scratch() + abi::kShadowUnits * 4 + uint64_t{first} * abi::kShadowUnitBytes;
#pragma unroll 1
  for (uint32_t offset = thread_in_block() * 8; offset < bytes; offset += block_threads() * 8)
    store64(shadow + offset, offset == 0 ? block_threads() | uint64_t{units} << 32 : 0);
  __syncthreads();
  return shadow;
}

/// Each thread calls it as it exits, with the lanes that do so together.
extern "C" __device__ __noinline__ void ptxprobe_end_shadow(uint32_t request, uint32_t mask) {
  const Arguments arguments{request};
  const uint64_t shadow = arguments.word(kShadow);
  if (shadow == 0 || lane_id() != first_lane(mask)) return;
  const uint64_t before = fetch_add_release(shadow, -uint64_t(__popc(mask)));
  if (static_cast<uint32_t>(before) != __popc(mask)) return;
  free_units(arguments, (shadow - arguments.scratch()) / abi::kShadowUnitBytes, before >> 32);
}

}  // namespace ptxprobe::device
