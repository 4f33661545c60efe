// Judges an access that the inline test of its bounds has not passed.
#pragma once

#include "runtime/device/checks/report.cuh"

namespace ptxprobe::device {

using abi::Extent;
using abi::Stray;

/// The request's words. With a `kBegin` of 0, it is not known where the pointer came from.
enum BoundsWord : uint32_t { kBegin, kBytes, kBelow, kTable, kTableSize };

inline constexpr auto kNoStray = static_cast<Stray>(0);
/// The driver aligns allocations to this, so nothing lies in the rest of such a unit.
inline constexpr uint64_t kPadding = 256;
inline constexpr uint64_t kMostWaitNs = 100'000'000;

/// Takes the extent that the address lies in, or just behind. False if there is none.
__device__ inline bool adopt_extent(Arguments arguments, uint64_t address) {
  uint64_t extent = arguments.word(kTable);
  if (extent == 0) return false;
#pragma unroll 1
  for (auto count = static_cast<uint32_t>(arguments.word(kTableSize)); count > 1;
       count -= count / 2) {
    const uint64_t middle = extent + count / 2 * sizeof(Extent);
    if (load64(middle) <= address) extent = middle;
  }
  const uint64_t begin = load64(extent);
  const uint64_t end = begin + load64(extent + offsetof(Extent, length));
  const bool is_padded = begin % kPadding == 0 && load32(extent + offsetof(Extent, handle)) != 0;
  if (address >= (is_padded ? (end + kPadding - 1) / kPadding * kPadding : end)) return false;
  arguments.set_word(kBegin, begin);
  arguments.set_word(kBytes, load64(extent + offsetof(Extent, bytes)));
  return true;
}

__device__ inline Stray judge(Arguments arguments, uint64_t address, uint32_t bytes) {
  const uint64_t size = arguments.word(kBytes);
  const auto offset = static_cast<int64_t>(address - arguments.word(kBegin));
  if (offset >= 0) {
    if (size == 0) return Stray::Freed;
    if (static_cast<uint64_t>(offset) + bytes <= size) return kNoStray;
    return bytes == 4 && static_cast<uint64_t>(offset) < size ? Stray::LastWord : Stray::Past;
  }
  const auto below = static_cast<int64_t>(arguments.word(kBelow));
  if (-offset > below) return size == 0 ? Stray::Freed : Stray::Before;
  return -2 * offset >= below ? Stray::FarBelow : Stray::NearBelow;
}

__device__ inline uint64_t key_of_stray(uint32_t site, Stray stray) {
  return site << abi::kStrayBits | static_cast<uint32_t>(stray);
}

/// Finds out whether the address is memory at all, by reading it with a report already out. If that
/// faults, so would the program's access have, and the report stands.
__device__ inline void try_unknown(Arguments arguments, uint32_t site, uint64_t address,
                                   uint32_t bytes) {
  const uint64_t page = address >> abi::kPageShift;
  const uint64_t note = arguments.scratch() + page % abi::kNotedPages * 8;
  const uint64_t lock = arguments.tally(abi::kSpareSlot) + offsetof(Tally, is_published);
  const uint64_t start = nanoseconds();
#pragma unroll 1
  while (load64(note) != ~page && nanoseconds() - start < kMostWaitNs) {
    if (!try_lock(lock)) continue;
    put_word(arguments, abi::kSpareSlot, 0, address);
    put_word(arguments, abi::kSpareSlot, 1, bytes);
    publish(arguments, abi::kSpareSlot, key_of_stray(site, Stray::Wild));
    const uint32_t found = load32_from_host(address & ~uint64_t{3});
    // The store depends on the load, and so never comes before the fault.
    const uint64_t zero = found & arguments.word(kBelow);
    store64(arguments.report(abi::kSpareSlot) + offsetof(Report, key), zero);
    store64(note, ~page | zero);
    fence_for_host();
    store32_release(lock, 0);
    return;
  }
}

/// `bytes` is 0 in lanes that make no access. The report has the address, its bytes, and the
/// extent's beginning and bytes.
extern "C" __device__ __noinline__ void ptxprobe_check_access(uint32_t request, uint32_t mask,
                                                              uint32_t site, uint64_t address,
                                                              uint32_t bytes) {
  const Arguments arguments{request};
  const bool has_extent = arguments.word(kBegin) != 0;
  Stray stray = kNoStray;
  if (bytes != 0) {
    const bool is_known = has_extent || adopt_extent(arguments, address);
    stray = is_known ? judge(arguments, address, bytes) : Stray::Unknown;
  }
  if (stray == Stray::Unknown) try_unknown(arguments, site, address, bytes);
  Claim own;
  if (stray != kNoStray) {
    own = claim(arguments, key_of_stray(site, stray));
    count(arguments, own.slot);
    asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(arguments.tally(own.slot) +
                                                                  offsetof(Tally, lowest)),
                 "l"(~address)
                 : "memory");
  }
  if (own.is_first) {
    put_word(arguments, own.slot, 0, address);
    put_word(arguments, own.slot, 1, bytes);
    put_word(arguments, own.slot, 2, arguments.word(kBegin));
    put_word(arguments, own.slot, 3, arguments.word(kBytes));
    put_buffer(arguments, own.slot, arguments.word(kBegin));
    publish(arguments, own.slot, key_of_stray(site, stray));
    store32(arguments.tally(own.slot) + offsetof(Tally, is_published), 1);
  }
  if (!has_extent) arguments.set_word(kBegin, 0);
  __syncwarp(mask);
  // The access may fault, so it waits for whoever writes its report.
  const uint64_t start = nanoseconds();
#pragma unroll 1
  while (own.slot != abi::kSpareSlot &&
         load32(arguments.tally(own.slot) + offsetof(Tally, is_published)) == 0 &&
         nanoseconds() - start < kMostWaitNs) {
  }
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
