// Checks an access to shared memory against the earlier ones. Each access first leaves its own
// stamp and then reads the others', so of two that race, at least one sees the other.
#pragma once

#include "runtime/device/checks/clocks.cuh"

namespace ptxprobe::device {

/// Who accessed a cell, and when. All zero is none.
struct Stamp {
  static constexpr uint32_t kTimeMask = (1U << 28) - 1;
  static constexpr uint32_t kValueBits = 15;

  __device__ Stamp(uint64_t all) : bits(all) {}

  uint64_t bits;

  /// `access` is as ptxprobe_check_race() gets it.
  __device__ static Stamp of(uint32_t access, uint32_t time, uint32_t value) {
    const uint32_t agent = 2 * warp_in_block() + ((access & abi::kRaceIsAsync) != 0);
    const uint32_t is_atomic = (access & abi::kRaceIsAtomic) != 0;
    return {uint64_t{time} << 36 | uint64_t{access >> abi::kRaceSiteShift} << 22 | agent << 16 |
            is_atomic << kValueBits | value};
  }
  __device__ uint32_t time() const { return bits >> 36; }
  __device__ uint32_t site() const { return bits >> 22 & ((1U << abi::kCheckSiteBits) - 1); }
  __device__ uint32_t agent() const { return bits >> 16 & (kAgents - 1); }
  __device__ bool is_atomic() const { return (bits >> kValueBits & 1) != 0; }
  /// A hash of what was written.
  __device__ uint32_t value() const { return bits & ((1U << kValueBits) - 1); }
};

/// Without clocks, a time is a count of whole-block barriers.
__device__ inline bool is_unordered(Arguments arguments, Stamp earlier, Stamp own) {
  if (earlier.bits == 0 || earlier.agent() == own.agent() || earlier.agent() == 2 * warp_in_block())
    return false;
  if (!has_clocks(arguments)) return earlier.time() == own.time();
  return earlier.time() > load32(known_time(arguments, earlier.agent()));
}

__device__ inline bool races_with(Arguments arguments, Stamp earlier, Stamp own) {
  return !(earlier.is_atomic() && own.is_atomic()) && is_unordered(arguments, earlier, own);
}

/// Of the part of the written value that goes to the cell at `offset` in the access.
__device__ inline uint32_t hash_of_value(Arguments arguments, uint32_t offset) {
  uint64_t value = arguments.word(kValue + offset / 8 % 2) >> offset % 8 * 8;
  const uint32_t shift = cell_shift(arguments);
  if (shift < 3) value &= (uint64_t{1} << (8 << shift)) - 1;
  if (shift > 3) value += 31 * arguments.word(kValue + 1);
  return value * 0x9E3779B97F4A7C15 >> (64 - Stamp::kValueBits);
}

/// These return the access that races with it, if any.
__device__ inline Stamp check_read(Arguments arguments, uint64_t cell, Stamp own) {
  const Stamp read{exchange(cell + offsetof(Cell, read), own.bits)};
  const Stamp write{load64(cell + offsetof(Cell, write))};
  if (is_unordered(arguments, read, own)) {
    store64(cell + offsetof(Cell, other_read), read.bits);
    if (has_clocks(arguments) && read.agent() % 2 == 0 && !read.is_atomic()) {
      asm volatile("red.relaxed.gpu.global.or.b32 [%0], %1;" ::"l"(cell + offsetof(Cell, readers)),
                   "r"(1U << read.agent() / 2)
                   : "memory");
    }
  }
  return races_with(arguments, write, own) ? write : Stamp{0};
}

__device__ inline Stamp check_write(Arguments arguments, uint64_t cell, Stamp own) {
  const Stamp write{exchange(cell + offsetof(Cell, write), own.bits)};
  const Stamp read{load64(cell + offsetof(Cell, read))};
  const Stamp other{load64(cell + offsetof(Cell, other_read))};
  if (races_with(arguments, read, own)) return read;
  if (races_with(arguments, other, own)) return other;
  // Writing the same value twice does no harm.
  const bool is_same = write.value() == own.value() && !write.is_atomic() && !own.is_atomic();
  if (!is_same && races_with(arguments, write, own)) return write;
  if (!has_clocks(arguments)) return {0};
  // The remaining readers have left no time, but they read after the last write.
  const uint64_t now = load32(known_time(arguments, 2 * warp_in_block())) + 1;
  const uint64_t rest = exchange(cell + offsetof(Cell, readers), now << 32);
#pragma unroll 1
  for (uint32_t warps = rest & ~(1U << warp_in_block()); warps != 0; warps &= warps - 1) {
    const uint32_t agent = 2 * first_lane(warps);
    if (load32(known_time(arguments, agent)) < rest >> 32)
      return {(other.bits & ~(uint64_t{kAgents - 1} << 16)) | agent << 16};
  }
  return {0};
}

/// `offset` is in shared memory.
__device__ inline void report_race(Arguments arguments, uint32_t site, uint32_t other_site,
                                   uint32_t other_warp, uint32_t offset) {
  const uint64_t key = uint64_t{max(site, other_site)} << 32 | min(site, other_site);
  const Claim own = claim(arguments, key);
  count(arguments, own.slot);
  if (!own.is_first) return;
  put_word(arguments, own.slot, 0, offset);
  put_word(arguments, own.slot, 1, other_warp);
  put_word(arguments, own.slot, 2, site);
  publish(arguments, own.slot, key);
}

/// `bytes` is 0 in lanes that make no access. `time` is needed only without clocks.
extern "C" __device__ __noinline__ void ptxprobe_check_race(uint32_t request, uint32_t mask,
                                                            uint32_t access, uint32_t address,
                                                            uint32_t bytes, uint32_t time) {
  const Arguments arguments{request};
  if (arguments.word(kShadow) == 0) return;
  address -= static_cast<uint32_t>(arguments.word(kWindow));
  if (uint64_t{address} + bytes > arguments.word(kWindow) >> 32) bytes = 0;
  if (has_clocks(arguments)) {
    time = load32((access & abi::kRaceIsAsync) != 0 ? committed_groups(arguments)
                                                    : known_time(arguments, 2 * warp_in_block()));
  }
  time = (time + 1) & Stamp::kTimeMask;
  Stamp found{0};
  uint32_t found_at = 0;
#pragma unroll 1
  for (uint32_t offset = 0; offset < bytes; offset += 1U << cell_shift(arguments)) {
    const uint64_t cell = arguments.word(kShadow) + cells_offset(arguments) +
                          ((address + offset) >> cell_shift(arguments)) * sizeof(Cell);
    const Stamp other = (access & abi::kRaceWrites) != 0
                            ? check_write(arguments, cell,
                                          Stamp::of(access, time, hash_of_value(arguments, offset)))
                            : check_read(arguments, cell, Stamp::of(access, time, 0));
    if (found.bits == 0) found = other, found_at = address + offset;
  }
  if (found.bits != 0)
    report_race(arguments, access >> abi::kRaceSiteShift, found.site(), found.agent() / 2,
                found_at);
  __syncwarp(mask);
}

// For a shadow in shared memory, which injector/checks/near_shadow.h checks in line.

/// All threads of a block call it as they start.
extern "C" __device__ __noinline__ void ptxprobe_clear_shared(uint32_t start, uint32_t bytes) {
#pragma unroll 1
  for (uint32_t at = thread_in_block() * 8; at < bytes; at += block_threads() * 8)
    asm volatile("st.volatile.shared.u64 [%0], 0;" ::"r"(start + at) : "memory");
  __syncthreads();
}

extern "C" __device__ __noinline__ void ptxprobe_report_race(uint32_t request, uint32_t mask,
                                                             uint32_t is_found, uint32_t site,
                                                             uint32_t other_site,
                                                             uint32_t other_warp, uint32_t offset) {
  if (is_found != 0) report_race({request}, site, other_site, other_warp, offset);
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
