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
  __device__ Stamp at_time(uint32_t time) const {
    return {uint64_t{time} << 36 | bits << 28 >> 28};
  }
  __device__ uint32_t site() const { return bits >> 22 & ((1U << abi::kCheckSiteBits) - 1); }
  __device__ uint32_t agent() const { return bits >> 16 & (kAgents - 1); }
  __device__ bool is_atomic() const { return (bits >> kValueBits & 1) != 0; }
  /// A hash of what was written.
  __device__ uint32_t value() const { return bits & ((1U << kValueBits) - 1); }
};

/// Without clocks, a time is a count of whole-block barriers.
template <class Cells>
__device__ inline bool is_unordered(Cells cells, Stamp earlier, Stamp own) {
  if (earlier.bits == 0 || earlier.agent() == own.agent() || earlier.agent() == 2 * warp_in_block())
    return false;
  if constexpr (Cells::kMayHaveClocks) {
    if (has_clocks(cells.arguments))
      return earlier.time() > load32(known_time(cells.arguments, earlier.agent()));
  }
  return earlier.time() == own.time();
}

template <class Cells>
__device__ inline bool races_with(Cells cells, Stamp earlier, Stamp own) {
  return !(earlier.is_atomic() && own.is_atomic()) && is_unordered(cells, earlier, own);
}

/// Of the part of the written value that goes to the cell at `offset` in the access.
template <class Cells>
__device__ inline uint32_t hash_of_value(Cells cells, uint32_t offset) {
  uint64_t value = cells.value(offset / 8 % 2) >> offset % 8 * 8;
  const uint32_t shift = cells.shift();
  if (shift < 3) value &= (uint64_t{1} << (8 << shift)) - 1;
  if (shift > 3) value += 31 * cells.value(1);
  return value * 0x9E3779B97F4A7C15 >> (64 - Stamp::kValueBits);
}

/// These return the access that races with it, if any.
template <class Cells>
__device__ inline Stamp check_read(Cells cells, uint64_t cell, Stamp own) {
  const Stamp read{Cells::swap(cell + offsetof(Cell, read), own.bits)};
  const Stamp write{Cells::load(cell + offsetof(Cell, write))};
  if (is_unordered(cells, read, own)) {
    Cells::store(cell + offsetof(Cell, other_read), read.bits);
    if constexpr (Cells::kMayHaveClocks) {
      if (has_clocks(cells.arguments) && read.agent() % 2 == 0 && !read.is_atomic()) {
        asm volatile(
            "red.relaxed.gpu.global.or.b32 [%0], %1;" ::"l"(cell + offsetof(Cell, readers)),
            "r"(1U << read.agent() / 2)
            : "memory");
      }
    }
  }
  return races_with(cells, write, own) ? write : Stamp{0};
}

/// With clocks: the readers that have left no time did read after the last write.
__device__ inline Stamp check_other_readers(Arguments arguments, uint64_t cell, Stamp other) {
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

template <class Cells>
__device__ inline Stamp check_write(Cells cells, uint64_t cell, Stamp own) {
  const Stamp write{Cells::swap(cell + offsetof(Cell, write), own.bits)};
  const Stamp read{Cells::load(cell + offsetof(Cell, read))};
  const Stamp other{Cells::load(cell + offsetof(Cell, other_read))};
  if (races_with(cells, read, own)) return read;
  if (races_with(cells, other, own)) return other;
  // Writing the same value twice does no harm.
  const bool is_same = write.value() == own.value() && !write.is_atomic() && !own.is_atomic();
  if (!is_same && races_with(cells, write, own)) return write;
  if constexpr (Cells::kMayHaveClocks) {
    if (has_clocks(cells.arguments)) return check_other_readers(cells.arguments, cell, other);
  }
  return {0};
}

/// Returns 0, or the other access's stamp with the offset in shared memory in place of its time.
/// `bytes` is 0 in lanes that make no access.
template <class Cells>
__device__ inline uint64_t find_race(Cells cells, uint32_t access, uint32_t address, uint32_t bytes,
                                     uint32_t time) {
  address -= static_cast<uint32_t>(cells.window());
  if (uint64_t{address} + bytes > cells.window() >> 32) bytes = 0;
  time = (time + 1) & Stamp::kTimeMask;
  uint64_t race = 0;
#pragma unroll 1
  for (uint32_t offset = 0; offset < bytes; offset += 1U << cells.shift()) {
    const uint64_t cell = cells.at(address + offset);
    const Stamp other =
        (access & abi::kRaceWrites) != 0
            ? check_write(cells, cell, Stamp::of(access, time, hash_of_value(cells, offset)))
            : check_read(cells, cell, Stamp::of(access, time, 0));
    if (race == 0 && other.bits != 0) race = other.at_time(address + offset).bits | 1;
  }
  return race;
}

/// The report has the offset in shared memory, the other access's warp, and this one's site.
__device__ inline void report_race(Arguments arguments, uint32_t access, uint64_t race) {
  if (race == 0) return;
  const Stamp other{race};
  const uint32_t site = access >> abi::kRaceSiteShift;
  const uint64_t key = uint64_t{max(site, other.site())} << 32 | min(site, other.site());
  const Claim own = claim(arguments, key);
  count(arguments, own.slot);
  if (!own.is_first) return;
  put_word(arguments, own.slot, 0, other.time());
  put_word(arguments, own.slot, 1, other.agent() / 2);
  put_word(arguments, own.slot, 2, site);
  publish(arguments, own.slot, key);
}

/// `time` is needed only without clocks.
extern "C" __device__ __noinline__ void ptxprobe_check_race(uint32_t request, uint32_t mask,
                                                            uint32_t access, uint32_t address,
                                                            uint32_t bytes, uint32_t time) {
  const Arguments arguments{request};
  if (arguments.word(kShadow) == 0) return;
  if (has_clocks(arguments)) {
    time = load32((access & abi::kRaceIsAsync) != 0 ? committed_groups(arguments)
                                                    : known_time(arguments, 2 * warp_in_block()));
  }
  report_race(arguments, access, find_race(FarCells{arguments}, access, address, bytes, time));
  __syncwarp(mask);
}

/// The last arguments are the members of NearCells. The result is for ptxprobe_report_race().
extern "C" __device__ __noinline__ uint64_t ptxprobe_find_near_race(
    uint32_t mask, uint32_t access, uint32_t address, uint32_t bytes, uint32_t time,
    uint64_t shadow, uint64_t window, uint32_t shift, uint64_t low_value, uint64_t high_value) {
  const uint64_t race = find_race(NearCells{shadow, window, shift, low_value, high_value}, access,
                                  address, bytes, time);
  __syncwarp(mask);
  return race;
}

extern "C" __device__ __noinline__ void ptxprobe_report_race(uint32_t request, uint32_t mask,
                                                             uint32_t access, uint64_t race) {
  report_race({request}, access, race);
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
