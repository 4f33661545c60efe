// Keeps the vector clocks of `races` in step with the kernel's barriers, mbarriers and copies.
//
// A warp's accesses bear its own time plus one, and its copies the number of their group. Where the
// order of two events is in doubt, the clocks claim more order than there is: that can hide a race,
// and never invents one.
#pragma once

#include "runtime/device/checks/shadow.cuh"

namespace ptxprobe::device {

/// The address of what this warp knows of an agent.
__device__ inline uint64_t known_time(Arguments arguments, uint32_t agent) {
  return clocks_of(arguments) + warp_in_block() * sizeof(VectorClock) + agent * 4;
}

__device__ inline uint64_t committed_groups(Arguments arguments) {
  return clocks_of(arguments) + offsetof(Clocks, committed) + warp_in_block() * 4;
}

__device__ inline uint32_t agents_in_block() { return (block_threads() + 31) / 32 * 2; }

/// The lanes of `mask` share the agents between them, here and in acquire().
__device__ inline void release(Arguments arguments, uint32_t mask, uint64_t clock) {
#pragma unroll 1
  for (uint32_t agent = rank_in(mask); agent < agents_in_block(); agent += __popc(mask)) {
    const uint32_t step = agent == 2 * warp_in_block() ? 1 : 0;
    raise_to(clock + agent * 4, fetch_add32(known_time(arguments, agent), step) + step);
  }
}

/// The warp's own time also passes all that it learns, so times follow the order of events.
__device__ inline void acquire(Arguments arguments, uint32_t mask, uint64_t clock) {
#pragma unroll 1
  for (uint32_t agent = rank_in(mask); agent < agents_in_block(); agent += __popc(mask)) {
    const uint32_t time = load32(clock + agent * 4);
    raise_to(known_time(arguments, agent), time);
    if (agent % 2 == 0) raise_to(known_time(arguments, 2 * warp_in_block()), time);
  }
}

/// What one lane does for its warp. Returns the offset in Clocks of the clock that the step uses.
__device__ inline uint32_t prepare(Arguments arguments, abi::SyncStep step, uint32_t object,
                                   uint32_t number) {
  using abi::SyncStep;
  const uint64_t clocks = clocks_of(arguments);
  const uint64_t copies = known_time(arguments, 2 * warp_in_block() + 1);
  if (step == SyncStep::ArriveAtBarrier || step == SyncStep::LeaveBarrier) {
    object %= kBarriers;
    const uint64_t at =
        clocks + offsetof(Clocks, phases) + (warp_in_block() * kBarriers + object) * 4;
    uint32_t phase = load32(at);
    if (step == SyncStep::ArriveAtBarrier) {
      const uint64_t arrivals = clocks + offsetof(Clocks, arrivals) + object * 4;
      phase = number == 0 ? phase + 1 : fetch_add32(arrivals, 32) / number;
      store32(at, phase);
    }
    return offsetof(Clocks, barriers) + (object * 2 + phase % 2) * sizeof(VectorClock);
  }
  if (step == SyncStep::CommitCopies) fetch_add32(committed_groups(arguments), 1);
  if (step == SyncStep::AwaitCopies)
    raise_to(copies, max(load32(committed_groups(arguments)), number) - number);
  if (step >= SyncStep::CommitCopies) return offsetof(Clocks, signals);
  const uint32_t clock = offsetof(Clocks, mbarriers) +
                         (object / 8 % kMbarriers * 2 + number % 2) * sizeof(VectorClock);
  if (step == SyncStep::ArriveAfterCopies) {
    raise_to(clocks + clock + (2 * warp_in_block() + 1) * 4,
             fetch_add32(committed_groups(arguments), 1) + 1);
  }
  return clock;
}

/// `takes_part` is 0 in the lanes of `mask` whose guard is false.
extern "C" __device__ __noinline__ void ptxprobe_note_sync(uint32_t request, uint32_t mask,
                                                           uint32_t takes_part, uint32_t kind,
                                                           uint32_t object, uint32_t number) {
  using abi::SyncStep;
  const Arguments arguments{request};
  if (arguments.word(kShadow) == 0) return;
  const auto step = static_cast<SyncStep>(kind);
#pragma unroll 1
  for (uint32_t left = __ballot_sync(mask, takes_part); left != 0;) {
    const uint32_t leader = first_lane(left);
    left &= ~__ballot_sync(mask, object == __shfl_sync(mask, object, leader));
    const uint32_t offset = lane_id() == leader ? prepare(arguments, step, object, number) : 0;
    const uint64_t clock = clocks_of(arguments) + __shfl_sync(mask, offset, leader);
    if (step == SyncStep::LeaveBarrier || step == SyncStep::LeaveMbarrier ||
        step == SyncStep::SeeSignal) {
      acquire(arguments, mask, clock);
    } else if (step != SyncStep::CommitCopies && step != SyncStep::AwaitCopies) {
      release(arguments, mask, clock);
    }
    fence_for_gpu();
  }
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
