// Tensor-core products of bf16 matrices whose elements are all `pair`'s halves. Large ones
// overflow.
#include <cstdint>

// One lane's part of A is `first_pair`. A NaN there reaches the results of other lanes.
extern "C" __global__ void mma_product(float* out, unsigned pair,  // Problem: argument
                                       unsigned first_pair) {
  float d[4] = {};
  const unsigned a = threadIdx.x == 0 ? first_pair : pair;
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, "
      "{%5, %5}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a), "r"(pair));  // Problem: mma
  out[threadIdx.x] = d[0];
}

extern "C" __global__ void wgmma_product(float* out, unsigned pair) {
  __shared__ __align__(128) unsigned b[128];
  b[threadIdx.x] = pair;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  const std::uint64_t descriptor = __cvta_generic_to_shared(b) >> 4 | 8ULL << 16 | 8ULL << 32;
  float d[4] = {};
  asm volatile(
      "wgmma.fence.sync.aligned;\n"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, {%4, %4, %4, %4}, "
      "%5, 1, 1, 1, 0;\n"
      "wgmma.commit_group.sync.aligned;\n"
      "wgmma.wait_group.sync.aligned 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(pair), "l"(descriptor)  // Problem: wgmma
      : "memory");
  out[threadIdx.x] = d[0];
}
