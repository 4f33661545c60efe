// The inner loops of tiled matrix products, whose scalar shared loads ptxas merges; and `wmma`.
#include <mma.h>

#include "tests/gpu/scenarios/scenarios.h"

using namespace scenario;

constexpr unsigned kTileSide = 128;
constexpr unsigned kDepth = 8;
constexpr unsigned kPatch =
    8;  // A thread reads 8 rows and 8 columns, and 16 threads share their rows.

// Layout 0 has `left` by rows. Layout 1 has it by columns. Layout 2 also gives a thread two runs of
// four columns, so that neighbouring threads read neighbouring runs.
template <int kLayout>
__global__ void tiled_product(const unsigned* in, unsigned* out) {
  __shared__ unsigned left[kTileSide * kDepth];
  __shared__ unsigned right[kDepth * kTileSide];
  for (unsigned i = threadIdx.x; i < kTileSide * kDepth; i += blockDim.x) {
    left[i] = in[i];
    right[i] = in[i] + 1;
  }
  __syncthreads();
  const unsigned row = threadIdx.x / 16 * kPatch;
  const unsigned column = threadIdx.x % 16;
  unsigned sum = 0;
#pragma unroll
  for (unsigned k = 0; k < kDepth; ++k) {
#pragma unroll
    for (unsigned i = 0; i < kPatch; ++i) {
      const unsigned a =
          kLayout == 0 ? left[(row + i) * kDepth + k] : left[k * kTileSide + row + i];
      const unsigned j = kLayout == 2 ? i / 4 * 64 + column * 4 + i % 4 : column * kPatch + i;
      sum += a * right[k * kTileSide + j];
    }
  }
  out[threadIdx.x] = sum;
}

void scenario::merged_accesses() {
  const Buffer<unsigned> in("in", std::vector<unsigned>(kTileSide * kDepth, 2));
  const Buffer<unsigned> out("out", 32);
  for (auto* kernel : {tiled_product<0>, tiled_product<1>, tiled_product<2>}) {
    // One warp, since the hardware also counts passes that other warps cause.
    kernel<<<1, 32>>>(in.get(), out.get());
    verify("out", out.read(), std::vector<unsigned>(32, kDepth * kPatch * 2 * 3));
  }
}

// Reads two 16 x 16 matrices of halves, and writes one of floats.
__global__ void square(const unsigned* pairs, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  load_matrix_sync(a, reinterpret_cast<const half*>(pairs), 16);
  load_matrix_sync(b, reinterpret_cast<const half*>(pairs), 16);
  fill_fragment(c, 0);
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, 16, mem_row_major);
}

void scenario::whole_matrices() {
  const Buffer<unsigned> in("in", std::vector<unsigned>(16 * 16 / 2, 0x40004000));  // Twos.
  const Buffer<float> out("out", 16 * 16);
  square<<<1, 32>>>(in.get(), out.get());
  require(out.read() == std::vector<float>(16 * 16, 16 * 2 * 2), "the product is right");
  std::puts("squared");
}
