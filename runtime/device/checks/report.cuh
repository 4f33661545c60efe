// How the checks' device functions get their arguments and report. runtime/abi/checks.h has the
// protocol.
#pragma once

#include <cstddef>

#include "runtime/abi/checks.h"
#include "runtime/device/caller.cuh"
#include "runtime/device/ring.cuh"

namespace ptxprobe::device {

using abi::CheckRequest;
using abi::Report;
using abi::Tally;

/// An abi::CheckRequest in local memory.
struct Arguments : LocalRequest {
  __device__ uint64_t word(uint32_t index) const {
    return read(offsetof(CheckRequest, words) + index * 8);
  }
  __device__ void set_word(uint32_t index, uint64_t value) const {
    asm volatile(
        "st.local.u64 [%0], %1;" ::"l"(address + offsetof(CheckRequest, words) + index * 8),
        "l"(value)
        : "memory");
  }
  __device__ uint64_t scratch() const { return read(offsetof(CheckRequest, scratch)); }
  __device__ uint64_t tally(uint32_t slot) const {
    return read(offsetof(CheckRequest, tallies)) + slot * sizeof(Tally);
  }
  __device__ uint64_t report(uint32_t slot) const {
    return read(offsetof(CheckRequest, reports)) + slot * sizeof(Report);
  }
};

/// A twin gets only the functions of this code, so nothing may need a constant in memory. nvcc
/// makes one for a structure that is initialised with constants, unless that is done by a
/// constructor.
struct Claim {
  __device__ Claim(uint32_t own_slot = abi::kSpareSlot, bool is_new = false)
      : slot(own_slot), is_first(is_new) {}

  uint32_t slot;
  bool is_first;
};

/// The key's slot, or the spare one if all are taken.
__device__ inline Claim claim(Arguments arguments, uint64_t key) {
  uint32_t slot = static_cast<uint32_t>(key ^ key >> 32) * 0x9E3779B1U >> 27;
#pragma unroll 1
  for (uint32_t tries = 0; tries < abi::kSpareSlot; ++tries) {
    uint64_t seen = load64(arguments.tally(slot));
    if (seen == 0) seen = compare_and_swap(arguments.tally(slot), 0, key);
    if (seen == 0 || seen == key) return {slot, seen == 0};
    slot = slot + 1 == abi::kSpareSlot ? 0 : slot + 1;
  }
  return {};
}

__device__ inline void count(Arguments arguments, uint32_t slot) {
  add64(arguments.tally(slot) + offsetof(Tally, count), 1);
}

__device__ inline void put_word(Arguments arguments, uint32_t slot, uint32_t index,
                                uint64_t value) {
  store64(arguments.report(slot) + offsetof(Report, words) + index * 8, value);
}

/// Adds the launch's place to the report, and its note on the buffer that `pointer` is in.
__device__ inline void put_buffer(Arguments arguments, uint32_t slot, uint64_t pointer) {
  using abi::BufferList;
  using abi::BufferNote;
  const uint64_t list = arguments.read(offsetof(CheckRequest, buffers));
  if (load64_from_host(list) != arguments.read(offsetof(CheckRequest, launch))) return;
  store32(arguments.report(slot) + offsetof(Report, place),
          load32_from_host(list + offsetof(BufferList, place)));
  uint64_t note = list + sizeof(BufferList);
  uint32_t notes = load32_from_host(list + offsetof(BufferList, count));
  if (notes == 0) return;
#pragma unroll 1
  for (; notes > 1; notes -= notes / 2) {
    const uint64_t middle = note + notes / 2 * sizeof(BufferNote);
    if (load64_from_host(middle) <= pointer) note = middle;
  }
  if (pointer - load64_from_host(note) > load64_from_host(note + offsetof(BufferNote, bytes)))
    return;
#pragma unroll 1
  for (uint32_t offset = 0; offset < sizeof(BufferNote); offset += 8)
    store64(arguments.report(slot) + offsetof(Report, buffer) + offset,
            load64_from_host(note + offset));
}

/// Completes the report, and returns once the host has it.
__device__ inline void publish(Arguments arguments, uint32_t slot, uint64_t key) {
  const uint64_t report = arguments.report(slot);
  store64(report + offsetof(Report, launch), arguments.read(offsetof(CheckRequest, launch)));
  store64(report + offsetof(Report, time), nanoseconds());
  store64(report + offsetof(Report, block), block_in_grid());
  store64(report + offsetof(Report, thread), thread_in_block() | uint64_t{block_threads()} << 32);
  fence_for_host();
  store64(report + offsetof(Report, key), key);
  fence_for_host();
}

}  // namespace ptxprobe::device
