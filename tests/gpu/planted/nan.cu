#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "tests/gpu/planted/planted.cuh"

PLANTED(zero_by_zero) {
  const int i = thread_index();
  const float x = in[i] - 200 * bug;
  out[i] = x / (x + x);  // Here: zero_by_zero
}

PLANTED(negative_root) {
  const int i = thread_index();
  const float variance = in[i] - 2 * bug;
  out[i] = 3 * sqrtf(variance);  // Here: negative_root
}

PLANTED(log_of_zero) {
  const int i = thread_index();
  const float p = in[i] - bug;
  const float surprise = logf(p);  // Here: log_of_zero
  out[i] = p * surprise;
}

// The sigmoid overflows in both versions.
PLANTED(after_a_sigmoid) {
  const int i = thread_index();
  const float gate = 1 / (1 + expf(in[i]));
  out[i] = gate + 1 / (in[i] - 7 * bug);  // Here: after_a_sigmoid
}

PLANTED(masked_row) {
  const int i = thread_index();
  const float score = i % 32 < i / 32 + 1 - bug ? in[i] : -INFINITY;
  float top = score;
  for (int step = 16; step > 0; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0U, top, step));
  const float shifted = score - top;  // Here: masked_row
  out[i] = expf(shifted);
}

PLANTED(through_shared_memory) {
  __shared__ float tile[128];
  const int i = thread_index();
  tile[threadIdx.x] = 1 / (in[i] - 9 * bug);  // Here: through_shared_memory
  __syncthreads();
  out[i] = tile[127 - threadIdx.x] * (in[0] - 1);
}

PLANTED(in_a_loop) {
  const int i = thread_index();
  float product = 1;
#pragma unroll 1
  for (int k = 0; k < 4 + 16 * bug; ++k) product *= in[i];  // Here: in_a_loop
  out[i] = product + 1;
}

PLANTED(half_overflow) {
  const int i = thread_index();
  const __half x = __float2half(in[i] * (1 + 999 * bug));  // Here: half_overflow
  reinterpret_cast<__half*>(out)[i] = x;
}

PLANTED(packed_halves) {
  const int i = thread_index();
  const __half2 x = __floats2half2_rn(1, in[i] - 1 + bug);
  reinterpret_cast<__half2*>(out)[i] = __hmul2(x, x);  // Here: packed_halves
}

PLANTED(bfloat_overflow) {
  const int i = thread_index();
  const __nv_bfloat16 x = __float2bfloat16(in[i] * (bug != 0 ? 1e30F : 1));
  reinterpret_cast<__nv_bfloat16*>(out)[i] = __hmul(x, x);  // Here: bfloat_overflow
}

PLANTED(double_overflow) {
  const int i = thread_index();
  const double x = in[i] * (bug != 0 ? 1e200 : 1);
  if (i < count / 2) reinterpret_cast<double*>(out)[i] = x * x;  // Here: double_overflow
}

PLANTED(fp8_nan) {
  const int i = thread_index();
  const float x = sqrtf(in[i] - 2 * bug);  // Here: fp8_nan
  reinterpret_cast<__nv_fp8_e4m3*>(out)[i] = __nv_fp8_e4m3(x);
}

PLANTED(atomic_sum) {
  atomicAdd(out, bug != 0 ? 1e37F : 1);  // Here: atomic_sum
}

// The host plants these faults.

PLANTED(copied_from_the_host) {
  const int i = thread_index();
  const float x = in[i];  // Here: copied_from_the_host
  out[i] = 0 * x;
}

PLANTED(earlier_launch) {
  const int i = thread_index();
  out[i] = 1 / (in[i] - 5 * bug);  // Here: earlier_launch
}

PLANTED(centre) {
  const int i = thread_index();
  out[i] = in[i] - in[4];
}
