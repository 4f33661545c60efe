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

// These overwrite what the faulty operation came from.

PLANTED(two_results_in_place) {
  float* pair = const_cast<float*>(in) + 2 * (thread_index() % (count / 2));
  if (blockIdx.x != 0) return;
  const float first = pair[0];
  const float second = pair[1];
  *const_cast<volatile float*>(pair) = first + second;
  pair[1] = out[threadIdx.x] = second / (first - 11 * bug);  // Here: two_results_in_place
}

PLANTED(loaded_after_a_store) {
  const int i = thread_index();
  const float old = in[i];
  const_cast<float*>(in)[i] = 2 * old;
  out[i] = (out[i] + 3) / (old - 12 * bug);  // Here: loaded_after_a_store
}

PLANTED(pivot_overwritten) {
  float* row = const_cast<float*>(in) + blockIdx.x * blockDim.x;
  const float pivot = row[0] - bug;
  const float own = row[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) row[0] = 77;
  __syncthreads();
  if (threadIdx.x == 100) out[blockIdx.x] = own / pivot;  // Here: pivot_overwritten
}

PLANTED(index_overwritten) {
  const int i = thread_index();
  const float x = in[static_cast<int>(out[i]) + i];
  out[i] = 1e9;
  __syncthreads();
  out[i] = 5 / (x - 13 * bug);  // Here: index_overwritten
}

// The origins of these lie far from any store.

PLANTED(early_in_a_sum) {
  const int i = thread_index();
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < count; ++k) {
    if (k % 3 != i % 3) continue;
    sum += 7 / (in[k] - 38 * bug);  // Here: early_in_a_sum
  }
  out[i] = sum;
}

PLANTED(in_one_branch) {
  const int i = thread_index();
  float x = in[i];
  if (x > 200) {
    x = logf(x - 200) + sinf(x);
  } else if (x > 100) {
    x = powf(x, 1.5F) * rsqrtf(x - 100 - bug * 1.5F);  // Here: in_one_branch
  }
  out[i] = tanhf(x) + x;
}

PLANTED(among_many_values) {
  __shared__ float tile[128 + 48];
  for (unsigned k = threadIdx.x; k < 128 + 48; k += blockDim.x) tile[k] = in[k];
  __syncthreads();
  float sum = 9 / (tile[threadIdx.x] - 14 * bug);  // Here: among_many_values
#pragma unroll
  for (int k = 1; k < 48; ++k) sum += tile[threadIdx.x + k];
  out[thread_index()] = sum;
}

static __device__ __noinline__ float shifted_square(float x) { return x * x + 1; }

PLANTED(passed_to_a_function) {
  const int i = thread_index();
  const float ratio = 4 / (in[i] - 15 * bug);  // Here: passed_to_a_function
  out[i] = shifted_square(ratio);
}

// The square overflows in both versions, but only where the mask takes its place.
PLANTED(beside_a_masked_overflow) {
  const int i = thread_index();
  const float large = in[i] * (i % 2 == 0 ? 1e30F : 1);
  const float score = i % 2 == 0 ? -INFINITY : large * large;
  reinterpret_cast<__nv_bfloat162*>(out)[i] =
      __floats2bfloat162_rn(score, 6 / (in[i] - 17 * bug));  // Here: beside_a_masked_overflow
}

// Only ptxas's fusion of the product and the difference leaves anything of it.
PLANTED(fused_variance) {
  const int i = thread_index();
  const float mean = i == 18 && bug != 0 ? in[i] * 0.1F : in[i];
  const float squares = __fmul_rn(in[i] * (i == 18 && bug != 0 ? 0.1F : 1), mean + out[i]);
  float variance;
  asm("{ .reg .f32 t; mul.f32 t, %1, %1; sub.f32 %0, t, %2; }"
      : "=f"(variance)
      : "f"(mean), "f"(squares));
  out[i] = sqrtf(-fabsf(variance));  // Here: fused_variance
}

// One register holds an integer, a float or a half, as in a kernel that switches on a tensor's
// type. The integer looks like a NaN as a float, and the float's low bits do as a half.
PLANTED(among_other_types) {
  const int i = thread_index();
  volatile unsigned* bits = reinterpret_cast<unsigned*>(out) + i;
  *bits = i % 3 == 0 ? -1 : 0x3f807e00;
  const float x = 1 / (in[i] - 21 * bug);  // Here: among_other_types
  unsigned word = *bits;
  if (i % 3 == 2) word = __float_as_uint(x);
  if (i == 1000) word = __half_as_ushort(__float2half(x));
  *bits = word;
  if (i == 1001) out[0] = static_cast<float>(static_cast<int>(word));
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
