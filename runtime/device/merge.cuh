// The kernel that moves a row's shards into the row: see runtime/abi/row_shards.h.
#pragma once

#include "runtime/device/cells.cuh"
#include "runtime/device/ring.cuh"

namespace ptxprobe::device {

__device__ inline uint64_t mix(uint64_t bits) {
  bits = (bits ^ bits >> 30) * abi::kFirstMixFactor;
  bits = (bits ^ bits >> 27) * abi::kSecondMixFactor;
  return bits ^ bits >> 31;
}

/// The address of the row's cells, or 0 if the table is full. Lane 0 has the tag in `own`, and the
/// next lanes the key. It finds the slot that a twin would.
__device__ inline uint64_t find_row(const abi::MergeJob& job, uint64_t own) {
  const abi::ShardedRow& row = job.row;
  uint64_t hash = static_cast<uint32_t>(__shfl_sync(kAllLanes, own, 0));
  for (uint32_t i = 1; i <= row.key_words; ++i)
    hash = mix(hash * abi::kWordFactor + __shfl_sync(kAllLanes, own, i));
  for (uint32_t trip = 0; trip < row.slots && trip < abi::kMaxSlotsTried; ++trip) {
    const uint64_t index = row.first_slot + ((hash + trip * (hash >> 32 | 1)) & (row.slots - 1));
    const uint64_t slot = job.counters + job.table_offset + index * job.slot_cells * 8;
    bool fits = true;
    for (uint32_t i = 0; i <= row.key_words && fits; ++i) {
      const uint64_t seen = lane_id() == i && own != 0 ? compare_and_swap(slot + 8 * i, 0, own) : 0;
      fits = __all_sync(kAllLanes, seen == 0 || seen == own);
    }
    if (fits) return slot + 8 * (1 + row.key_words);
  }
  return 0;
}

/// Zeroes the first `words` of each shard. Lane i gets the total of their words i.
__device__ inline uint64_t take_words(const abi::ShardedRow& row, uint64_t run, uint32_t words) {
  static_assert(2 * abi::kRowShardWords == 32, "a warp takes two shards at once");
  const uint32_t word = lane_id() % abi::kRowShardWords;
  // More would take more registers than the flush kernel has, which this one must not hold up.
  constexpr uint32_t kInFlight = 4;
  uint64_t total = 0;
#pragma unroll 1
  for (uint32_t first = 0; first < abi::kRunShards / 2; first += kInFlight) {
    uint64_t values[kInFlight];
#pragma unroll
    for (uint32_t i = 0; i < kInFlight; ++i)
      values[i] = word < words ? exchange(run + (32 * (first + i) + lane_id()) * 8, 0) : 0;
#pragma unroll
    for (const uint64_t value : values) total = combine(row, word, total, value);
  }
  return combine(row, word, total, __shfl_xor_sync(kAllLanes, total, abi::kRowShardWords));
}

__device__ inline void move_to_row(const abi::MergeJob& job, uint64_t run, bool takes_keys) {
  const abi::ShardedRow& row = job.row;
  const bool has_word = lane_id() <= row.key_words;
  const uint64_t own = has_word ? load64(run + (row.end + lane_id()) * 8) : 0;
  // A running launch may have written only part of the key, which the tag shows.
  const uint32_t zeros = __ballot_sync(kAllLanes, has_word && own == 0);
  if (zeros != __shfl_sync(kAllLanes, own, 0) >> 32 << 1) return;

  const uint64_t total = take_words(row, run, takes_keys ? abi::kRowShardWords : row.end);
  const bool adds = lane_id() < row.end && total != 0;
  if (!__any_sync(kAllLanes, adds)) return;
  const uint64_t cells = find_row(job, own);
  if (!adds) return;
  const uint64_t cell = cells + lane_id() * 8;
  if (cells == 0) {
    if (lane_id() == 0) add64(job.counters + row.overflow_cell * 8, total);  // The firings.
  } else if (lane_id() < row.integer_end) {
    add64(cell, total);
  } else if (lane_id() < row.float_end) {
    add_double(cell, __longlong_as_double(total));
  } else {
    raise64(cell, total);
  }
}

extern "C" __global__ void __launch_bounds__(abi::kFlushBlockThreads)
    ptxprobe_merge(const __grid_constant__ abi::MergeRequest request) {
  const abi::MergeJob& job = request.jobs[blockIdx.y];
  const uint32_t index = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (index >= job.runs) return;
  const uint64_t run = job.counters + job.runs_offset + index * abi::kRunBytes;
  if (__all_sync(kAllLanes, load64(run + job.row.end * 8) == 0)) return;  // It has no tag.

  // Its holder is a warp of this kernel that waits for nothing.
  const uint64_t lock = job.counters + job.locks_offset + index * 4;
  while (!__any_sync(kAllLanes, lane_id() == 0 && try_lock(lock))) __nanosleep(100);
  __syncwarp();
  move_to_row(job, run, request.takes_keys != 0);
  __syncwarp();
  if (lane_id() == 0) store32_release(lock, 0);
}

}  // namespace ptxprobe::device
