#include "tests/gpu/planted/planted.cuh"

PLANTED(no_barrier) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[thread_index()];  // Here: no_barrier
  if (bug == 0) __syncthreads();
  out[thread_index()] = tile[127 - threadIdx.x];
}

PLANTED(tile_reused) {
  __shared__ float tile[128];
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < count; k += 128) {
    tile[threadIdx.x] = in[k + threadIdx.x];  // Here: tile_reused
    __syncthreads();
    sum += tile[127 - threadIdx.x];
    if (bug == 0) __syncthreads();
  }
  out[thread_index()] = sum;
}

PLANTED(only_a_warp_barrier) {
  __shared__ float sums[128];
  sums[threadIdx.x] = in[thread_index()];
  __syncthreads();
#pragma unroll 1
  for (unsigned step = 64; step > 0; step /= 2) {
    if (threadIdx.x < step)
      sums[threadIdx.x] += sums[threadIdx.x + step];  // Here: only_a_warp_barrier
    step > (bug == 0 ? 32 : 64) ? __syncthreads() : __syncwarp();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

PLANTED(two_writers) {
  __shared__ float last;
  if (threadIdx.x % (bug != 0 ? 32 : 128) == 0) last = in[threadIdx.x];  // Here: two_writers
  __syncthreads();
  out[thread_index()] = last;
}

PLANTED(counter_not_yet_zero) {
  __shared__ int hits;
  if (threadIdx.x == 0) hits = 0;  // Here: counter_not_yet_zero
  if (bug == 0) __syncthreads();
  atomicAdd(&hits, 1);
  __syncthreads();
  out[thread_index()] = hits;
}

// Warps 0 and 1 share one barrier, and warps 2 and 3 another.
PLANTED(wrong_named_barrier) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[thread_index()];  // Here: wrong_named_barrier
  asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64) : "memory");
  out[thread_index()] = tile[threadIdx.x ^ (bug != 0 ? 64 : 32)];
}

PLANTED(arrives_too_early) {
  __shared__ uint64_t state;
  __shared__ float tile[32];
  const Deadline deadline;
  const unsigned full = start_mbarrier(&state, 32);
  if (threadIdx.x < 32) {
    if (bug != 0) arrive(full);
    tile[threadIdx.x] = in[threadIdx.x];  // Here: arrives_too_early
    if (bug == 0) arrive(full);
  } else {
    AWAIT(full);
    out[thread_index()] = tile[threadIdx.x % 32];
  }
}

PLANTED(copy_not_awaited) {
  __shared__ float tile[128];
  const unsigned own = shared_address(&tile[threadIdx.x]);
  const float* source = in + thread_index();
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(own),
               "l"(source));  // Here: copy_not_awaited
  asm volatile("cp.async.commit_group;" ::: "memory");
  if (bug == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
  __syncthreads();
  out[thread_index()] = tile[127 - threadIdx.x];
  asm volatile("cp.async.wait_all;" ::: "memory");
}
