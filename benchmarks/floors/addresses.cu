// The least that a record of every address costs: bundles written by hand, for whole warps and
// regular addresses, with no drain, sampling or count of events. Each row adds a part of the ring
// protocol (runtime/abi/layout.h).
#include <cstddef>
#include <cstdint>
#include <cstdio>

#include "benchmarks/floors/timing.cuh"

namespace {

enum class Probe {
  None,
  Stores,    ///< At a place that follows from the warp's number.
  Reserves,  ///< In the ring of its warp slot, with one atomic.
  Commits,   ///< And a fence, after which another warp may ship the bundle.
};

constexpr int kSide = 4096;
constexpr int kPitch = kSide + 16;
constexpr unsigned kBlock = 256;
constexpr unsigned kSlotsOfSm = 64;
constexpr unsigned kRings = 256 * kSlotsOfSm;
constexpr unsigned kRingUnits = 4096;
constexpr unsigned kHeaderUnits = 2;
constexpr unsigned kAllLanes = ~0U;

struct Buffers {
  float* x;
  float* y;
  float* z;
  unsigned* heads;  ///< 32 bytes apart.
  uint4* rings;
};

template <Probe Kind, size_t Sites>
__device__ void record(const Buffers& buffers, const float* const (&addresses)[Sites]) {
  if (Kind == Probe::None) return;
  const unsigned lane = threadIdx.x % 32;
  const unsigned block = blockIdx.x + gridDim.x * blockIdx.y;
  uint4 own = make_uint4(block, kAllLanes, threadIdx.x / 32, 0);
  bool strays = false;
#pragma unroll
  for (unsigned i = 0; i < Sites; ++i) {
    const auto address = reinterpret_cast<uint64_t>(addresses[i]);
    const uint64_t first = __shfl_sync(kAllLanes, address, 0);
    const unsigned step = __shfl_sync(kAllLanes, static_cast<unsigned>(address), 1) - first;
    strays |= address != first + uint64_t{step * lane};
    if (lane == kHeaderUnits + i) own = make_uint4(first, first >> 32, step, kAllLanes);
  }
  if (__any_sync(kAllLanes, strays)) __trap();

  constexpr unsigned kUnits = kHeaderUnits + Sites;
  size_t unit = (size_t{block} * (kBlock / 32) + threadIdx.x / 32) * kUnits;
  unsigned* head = nullptr;
  if (Kind != Probe::Stores) {
    unsigned sm = 0;
    unsigned slot = 0;
    asm("mov.u32 %0, %%smid; mov.u32 %1, %%warpid;" : "=r"(sm), "=r"(slot));
    const unsigned ring = (sm * kSlotsOfSm + slot) % kRings;
    head = buffers.heads + 8 * ring;
    const unsigned position = lane == 0 ? atomicAdd(head, kUnits) : 0;
    unit = size_t{ring} * kRingUnits + __shfl_sync(kAllLanes, position, 0) % kRingUnits;
  }
  if (lane < kUnits) __stcg(buffers.rings + unit + lane, own);
  __syncwarp();
  if (Kind == Probe::Commits && lane == 0)
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(head + 1) : "memory");
}

/// These two are as the benchmark's.
template <Probe Kind>
__global__ void saxpy(Buffers buffers) {
  const unsigned i = blockIdx.x * kBlock + threadIdx.x;
  buffers.z[i] = 0.5F * buffers.x[i] + buffers.y[i];
  record<Kind>(buffers, {buffers.x + i, buffers.y + i, buffers.z + i});
}

template <Probe Kind>
__global__ void stencil(Buffers buffers) {
  const unsigned x = blockIdx.x * 32 + threadIdx.x % 32;
  const unsigned y = blockIdx.y * (kBlock / 32) + threadIdx.x / 32;
  const float* centre = buffers.x + (y + 1) * kPitch + 8 + x;
  float* out = buffers.z + y * kSide + x;
  *out = centre[-kPitch] + centre[-1] + centre[1] + centre[kPitch] - 4 * centre[0];
  record<Kind>(buffers, {centre - kPitch, centre - 1, centre + 1, centre + kPitch, centre, out});
}

template <Probe Kind>
void print_row(const char* name, Buffers buffers) {
  const float first = floors::microseconds(saxpy<Kind>, kSide * kSide / kBlock, kBlock, buffers);
  const float second =
      floors::microseconds(stencil<Kind>, {kSide / 32, kSide / (kBlock / 32)}, kBlock, buffers);
  if (cudaPeekAtLastError() == cudaSuccess)
    std::printf("%s: saxpy %.1f us, stencil %.1f us\n", name, first, second);
}

}  // namespace

int main() {
  Buffers buffers{};
  for (float** array : {&buffers.x, &buffers.y, &buffers.z})
    cudaMalloc(array, sizeof(float) * kPitch * (kSide + 2));
  cudaMalloc(&buffers.heads, sizeof(unsigned) * 8 * kRings);
  cudaMalloc(&buffers.rings, sizeof(uint4) * (kRings + 1) * kRingUnits);
  print_row<Probe::None>("plain", buffers);
  print_row<Probe::Stores>("stores", buffers);
  print_row<Probe::Reserves>("reserves", buffers);
  print_row<Probe::Commits>("commits", buffers);
  return floors::exit_status();
}
