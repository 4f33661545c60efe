// The kernel that brings partial chunks and counters out of GPU memory. It may run beside probed
// kernels.
#include "runtime/device/cells.cuh"
#include "runtime/device/merge.cuh"  // The agent loads both kernels as one module.
#include "runtime/device/ring.cuh"

namespace ptxprobe::device {
namespace {

__device__ void fold(const abi::FoldJob& job, uint32_t cell) {
  uint64_t total = 0;
  for (uint32_t shard = lane_id(); shard < job.shards; shard += 32) {
    total = combine(job, cell, total,
                    load64(job.counters + uint64_t{shard} * job.shard_bytes + cell * 8));
  }
  for (uint32_t distance = 16; distance != 0; distance /= 2) {
    total = combine(job, cell, total, __shfl_xor_sync(kAllLanes, total, distance));
  }
  if (lane_id() == 0) store64(job.totals + cell * 8, total);
}

/// Copies those of 32 slots that are in use. One that is being claimed may arrive with part of its
/// key missing, which its tag shows; the next flush completes it.
__device__ void copy_slots(const abi::FoldJob& job, uint32_t first) {
  const uint64_t slot_bytes = job.slot_cells * 8;
  const uint64_t from = job.counters + uint64_t{job.shards} * job.shard_bytes + first * slot_bytes;
  const uint64_t to = job.totals + job.end * 8 + first * slot_bytes;
  const bool is_used = first + lane_id() < job.slots && load64(from + lane_id() * slot_bytes) != 0;
  for (uint32_t used = __ballot_sync(kAllLanes, is_used); used != 0; used &= used - 1) {
    for (uint32_t cell = lane_id(); cell < job.slot_cells; cell += 32) {
      const uint64_t offset = first_lane(used) * slot_bytes + cell * 8;
      store64(to + offset, load64(from + offset));
    }
  }
}

__device__ void copy_tally(const abi::FoldJob& job, uint32_t cell) {
  const uint64_t offset = (uint64_t{job.slots} * job.slot_cells + cell) * 8;
  const uint64_t value = load64(job.counters + uint64_t{job.shards} * job.shard_bytes + offset);
  if (value != 0) store64(job.totals + job.end * 8 + offset, value);
}

/// Ships all that the ring holds now. False if some of it had to stay.
__device__ bool empty_ring(uint64_t channel, uint32_t index, bool wait) {
  const uint64_t ring = ring_at(channel, index);
  const uint32_t goal = __shfl_sync(kAllLanes, head_of(load64(ring + offsetof(Ring, state))), 0);
  const auto is_done = [&] {
    const uint32_t shipped = load32(ring + offsetof(Ring, shipped));
    return __any_sync(kAllLanes, static_cast<int32_t>(shipped - goal) >= 0);
  };
  Waiter waiter;
  while (!is_done()) {
    ship(channel, index, kAllLanes);
    if (is_done()) break;
    const bool again = lane_id() == 0 && wait && !is_abandoned(channel) && waiter.pause(channel);
    if (!__any_sync(kAllLanes, again)) return false;
  }
  return true;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(abi::kFlushBlockThreads)
    ptxprobe_flush(const __grid_constant__ abi::FlushRequest request) {
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t warp = thread / 32;
  const uint32_t warps = gridDim.x * blockDim.x / 32;
  if (thread == 0 && blockIdx.y == 0) {
    store32_release_to_host(request.status + offsetof(abi::FlushStatus, started), request.sequence);
  }
  if (blockIdx.y < request.job_count) {
    const abi::FoldJob& job = request.jobs[blockIdx.y];
    for (uint32_t cell = warp; cell < job.end; cell += warps) fold(job, cell);
    for (uint32_t slot = warp * 32; slot < job.slots; slot += warps * 32) copy_slots(job, slot);
    for (uint32_t cell = thread; cell < job.tally_cells; cell += warps * 32) copy_tally(job, cell);
  }
  if (request.channel == 0 || blockIdx.y != 0) return;
  // The call clears the flag, which twins in older rewritten PTX never do themselves.
  if (thread == 0) is_abandoned(request.channel);
  for (uint32_t index = warp; index < channel_at(request.channel).ring_count; index += warps) {
    if (!empty_ring(request.channel, index, request.wait != 0) && lane_id() == 0) {
      store32_release_to_host(request.status + offsetof(abi::FlushStatus, unshipped),
                              request.sequence);
    }
  }
}

}  // namespace ptxprobe::device
