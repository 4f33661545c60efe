// The least that a timeline of warps costs: probes written by hand, with no drain, sampling or
// lanes that end early.
#include <cstdint>
#include <cstdio>

#include "benchmarks/floors/timing.cuh"

namespace {

enum class Probe {
  None,
  Totals,  ///< What `warp-timeline` aggregates, with two atomics on one of kShards lines.
  Record,  ///< 16 bytes for each warp, at a place that follows from its number.
};

constexpr unsigned kFloats = 1U << 24;
constexpr unsigned kShards = 1024;
constexpr unsigned kShardWords = 16;

struct Buffers {
  float* x;
  float* y;
  float* z;
  uint64_t* shards;
  uint4* records;
};

template <Probe Kind>
__device__ uint64_t now() {
  uint64_t time = 0;
  if (Kind != Probe::None) asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

template <Probe Kind>
__device__ void end_warp(const Buffers& buffers, uint64_t start) {
  if (Kind == Probe::None) return;
  const uint64_t end = now<Kind>();
  unsigned sm = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (Kind == Probe::Record) {
    if (lane == 0) buffers.records[warp] = make_uint4(start, start >> 32, end - start, sm);
    return;
  }
  uint64_t value = 1;
  value = lane == 1 ? threadIdx.x < 32 : value;
  value = lane == 2 ? end - start : value;
  value = lane == 3 ? sm : value;
  value = lane == 4 ? ~start : value;
  value = lane == 5 ? start : value;
  value = lane == 6 ? end : value;
  uint64_t* cell = buffers.shards + warp % kShards * kShardWords + lane;
  if (lane < 3) asm volatile("red.global.add.u64 [%0], %1;" ::"l"(cell), "l"(value));
  if (lane >= 3 && lane < 7) asm volatile("red.global.max.u64 [%0], %1;" ::"l"(cell), "l"(value));
}

/// As the benchmark's.
template <Probe Kind>
__global__ void saxpy(Buffers buffers) {
  const uint64_t start = now<Kind>();
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  buffers.z[i] = 0.5F * buffers.x[i] + buffers.y[i];
  end_warp<Kind>(buffers, start);
}

/// 16 bytes a thread, as in PyTorch's elementwise kernels.
template <Probe Kind>
__global__ void scale(Buffers buffers) {
  const uint64_t start = now<Kind>();
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 x = reinterpret_cast<const float4*>(buffers.x)[i];
  reinterpret_cast<float4*>(buffers.z)[i] = make_float4(2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w);
  end_warp<Kind>(buffers, start);
}

template <Probe Kind>
void print_row(const char* name, Buffers buffers) {
  const float first = floors::microseconds(saxpy<Kind>, kFloats / 256, 256, buffers);
  const float second = floors::microseconds(scale<Kind>, kFloats / 4 / 128, 128, buffers);
  if (cudaPeekAtLastError() == cudaSuccess)
    std::printf("%s: saxpy %.1f us, scale %.1f us\n", name, first, second);
}

}  // namespace

int main() {
  Buffers buffers{};
  for (float** array : {&buffers.x, &buffers.y, &buffers.z})
    cudaMalloc(array, kFloats * sizeof(float));
  cudaMalloc(&buffers.shards, kShards * kShardWords * sizeof(uint64_t));
  cudaMalloc(&buffers.records, kFloats / 32 * sizeof(uint4));
  print_row<Probe::None>("plain", buffers);
  print_row<Probe::Totals>("totals", buffers);
  print_row<Probe::Record>("records", buffers);
  return floors::exit_status();
}
