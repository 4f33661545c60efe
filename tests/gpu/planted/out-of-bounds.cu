#include "tests/gpu/planted/planted.cuh"

PLANTED(read_past) {
  const int i = thread_index();
  out[i] = in[i + bug];  // Here: read_past
}

PLANTED(write_past) {
  const int i = thread_index();
  out[i + bug] = in[i];  // Here: write_past
}

PLANTED(read_before) {
  const int i = thread_index();
  out[i] = in[i - bug];  // Here: read_before
}

PLANTED(into_a_neighbour) {
  const int i = thread_index();
  const volatile int64_t gap = bug * (out - in);
  out[i] = in[i + gap];  // Here: into_a_neighbour
}

PLANTED(wide_load) {
  const int i = thread_index();
  if (i >= count / 4 + bug) return;
  const float4 x = reinterpret_cast<const float4*>(in)[i];  // Here: wide_load
  out[i] = x.x + x.y + x.z + x.w;
}

PLANTED(loop_bound) {
  float sum = 0;
  for (int k = threadIdx.x; k < count + bug; k += 8) sum += in[k];  // Here: loop_bound
  out[thread_index()] = sum;
}

PLANTED(histogram_bin) {
  const int bin = static_cast<int>(in[thread_index()]) - 1 + bug;
  atomicAdd(&out[bin], 1);  // Here: histogram_bin
}

PLANTED(chosen_pointer) {
  const int i = thread_index();
  const float* source = i % 2 == 0 ? out : in;
  const float x = source[i + bug * (i % 2)];  // Here: chosen_pointer
  out[i] = x;
}

__device__ float table[16];

PLANTED(global_array) {
  const int i = thread_index();
  table[i % 16 + bug] = 1;  // Here: global_array
}

PLANTED(shared_array) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[thread_index()];
  __syncthreads();
  out[thread_index()] = tile[127 - threadIdx.x + bug];  // Here: shared_array
}

PLANTED(dynamic_shared_array) {
  __shared__ float first[4];
  extern __shared__ float row[];
  if (threadIdx.x < 4) first[threadIdx.x] = in[threadIdx.x];
  row[threadIdx.x] = in[thread_index()];
  __syncthreads();
  const float x = row[127 - threadIdx.x + bug];  // Here: dynamic_shared_array
  out[thread_index()] = x + first[threadIdx.x % 4];
}

PLANTED(local_array) {
  float own[64];
#pragma unroll 1
  for (int k = 0; k < 64; ++k) own[k] = in[k];
  out[thread_index()] = own[threadIdx.x % 64 + bug];  // Here: local_array
}

PLANTED(far_away) {
  const int i = thread_index();
  out[i + (int64_t{bug} << 38)] = in[i];  // Here: far_away
}

// The host plants these faults.

PLANTED(after_free) {
  const int i = thread_index();
  out[i] = in[i];  // Here: after_free
}

PLANTED(null_pointer) {
  const int i = thread_index();
  out[i] = in[i];  // Here: null_pointer
}

// `in` holds a pointer to `out`.
PLANTED(loaded_pointer) {
  float* row = *reinterpret_cast<float* const*>(in);
  row[thread_index() + bug] = 1;  // Here: loaded_pointer
}
