// Shipping a ring's bytes to the host, and waiting for the host. runtime/abi/layout.h draws the
// protocol. A function that takes `mask` must be called by all of those lanes together.
#pragma once

#include <cstddef>

#include "runtime/abi/layout.h"
#include "runtime/device/memory_order.cuh"

namespace ptxprobe::device {

using abi::Channel;
using abi::Ring;

__device__ inline uint32_t lane_id() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

__device__ inline uint64_t nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__device__ inline uint32_t first_lane(uint32_t mask) { return __ffs(mask) - 1; }

/// How many lanes of `mask` come before this one.
__device__ inline uint32_t rank_in(uint32_t mask) { return __popc(mask & ((1U << lane_id()) - 1)); }

__device__ inline const Channel& channel_at(uint64_t address) {
  return *static_cast<const Channel*>(__cvta_global_to_generic(address));
}

__device__ inline uint64_t ring_at(uint64_t channel, uint32_t index) {
  return channel_at(channel).rings + index * sizeof(Ring);
}

__device__ inline uint32_t head_of(uint64_t state) { return state >> 32; }
__device__ inline uint32_t writers_of(uint64_t state) { return static_cast<uint32_t>(state); }

/// Copies a ring's complete bytes to its mirror, as far as they fit. Never waits: if someone else
/// is shipping or writing, it does nothing.
__device__ inline void ship(uint64_t channel, uint32_t index, uint32_t mask) {
  const Channel& c = channel_at(channel);
  const uint64_t ring = ring_at(channel, index);
  const uint32_t leader = first_lane(mask);
  uint32_t from = 0;
  uint32_t bytes = 0;
  if (lane_id() == leader && try_lock(ring + offsetof(Ring, lock))) {
    const uint64_t state = load64_acquire(ring + offsetof(Ring, state));
    if (writers_of(state) == 0) {
      from = load32(ring + offsetof(Ring, shipped));
      bytes = head_of(state) - from;
      uint32_t drained = load32(ring + offsetof(Ring, drained));
      if (from - drained + bytes > c.mirror_bytes) {
        drained = load32_from_host(c.drained + index * 4);
        store32(ring + offsetof(Ring, drained), drained);
        bytes = min(bytes, c.mirror_bytes - (from - drained));
      }
    }
    if (bytes == 0) store32_release(ring + offsetof(Ring, lock), 0);
  }
  __syncwarp(mask);
  bytes = __shfl_sync(mask, bytes, leader);
  if (bytes == 0) return;
  from = __shfl_sync(mask, from, leader);

  const uint64_t source = c.data + uint64_t{index} * c.ring_bytes;
  const uint64_t mirror = c.mirrors + uint64_t{index} * c.mirror_bytes;
#pragma unroll 1
  for (uint32_t done = rank_in(mask) * 16; done < bytes; done += __popc(mask) * 16) {
    copy16(mirror + ((from + done) & (c.mirror_bytes - 1)),
           source + ((from + done) & (c.ring_bytes - 1)));
  }
  __syncwarp(mask);
  if (lane_id() == leader) {
    store32_release_to_host(c.published + index * 4, from + bytes);
    store32(ring + offsetof(Ring, shipped), from + bytes);
    store32_release(ring + offsetof(Ring, lock), 0);
  }
  __syncwarp(mask);
}

/// One lane's wait for the collector.
class Waiter {
 public:
  /// Sleeps a little. False once the heartbeat has stood still for too long.
  __device__ bool pause(uint64_t channel) {
    // Thousands of warps may wait at once, and each read of host memory crosses the bus.
    __nanosleep(1000U << min(pauses_, 8U));
    if (pauses_++ % 16 != 0) return true;
    const uint32_t beat = load32_from_host(channel_at(channel).heartbeat);
    const auto now = static_cast<uint32_t>(nanoseconds() >> kTimeShift);
    if (pauses_ == 1 || beat != beat_) {
      beat_ = beat;
      since_ = now;
    }
    if (now - since_ < (abi::kPatienceNs >> kTimeShift)) return true;
    store32(channel + offsetof(Channel, last_beat), beat);
    store32_release(channel + offsetof(Channel, abandoned), 1);
    return false;
  }

 private:
  static constexpr uint32_t kTimeShift = 20;  // Milliseconds, near enough, in one register.
  uint32_t pauses_ = 0;
  uint32_t beat_ = 0;
  uint32_t since_ = 0;
};

/// Whether the collector was given up on, and its heartbeat has not moved since.
__device__ inline bool is_abandoned(uint64_t channel) {
  if (load32(channel + offsetof(Channel, abandoned)) == 0) return false;
  if (load32_from_host(channel_at(channel).heartbeat) ==
      load32(channel + offsetof(Channel, last_beat))) {
    return true;
  }
  store32(channel + offsetof(Channel, abandoned), 0);
  return false;
}

}  // namespace ptxprobe::device
