// slow-programs NAME [--fixed]: twelve programs that are each slow for one reason, and their fixes.
// A comment marks the line of each cause. It prints the nanoseconds that the work took.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kSteps = 100;
constexpr unsigned kBlock = 256;
constexpr unsigned kMany = 1 << 24;

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(1);
}

float* zeros(size_t count) {
  float* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(float)));
  check(cudaMemset(memory, 0, count * sizeof(float)));
  return memory;
}

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

}  // namespace

extern "C" __global__ void copy_field(const float* in, float* out, size_t stride) {
  const unsigned i = thread_index();
  out[i] = in[i * stride];  // Here: strides
}

extern "C" __global__ void sum_columns(const float* in, float* out, unsigned pitch) {
  __shared__ float tile[64 * 33];
  for (unsigned i = threadIdx.x; i < 64 * 33; i += kBlock) tile[i] = in[i];
  __syncthreads();
  float sum = 0;
  for (unsigned k = 0; k < 512; ++k) sum += tile[threadIdx.x % 32 * pitch + k];  // Here: banks
  out[thread_index()] = sum;
}

extern "C" __global__ void two_ways(float* data, unsigned group) {
  float x = data[thread_index()];
  if (threadIdx.x / group % 2 == 0) {  // Here: divergence
#pragma unroll 16
    for (int k = 0; k < 512; ++k) x = x * x + 0.25F;
  } else {
#pragma unroll 16
    for (int k = 0; k < 512; ++k) x = x * 0.5F + 1;
  }
  data[thread_index()] = x;
}

__device__ __forceinline__ void mix(float* data) {
  constexpr int kValues = 64;
  float v[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i) v[i] = data[thread_index()] + static_cast<float>(i);
#pragma unroll 1
  for (int round = 0; round < 16; ++round) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) v[i] = v[i] * 0.5F + v[(i + 7) % kValues];  // Here: spills
  }
  float sum = 0;
#pragma unroll
  for (const float value : v) sum += value;
  data[thread_index()] = sum * 1e-9F;
}
extern "C" __global__ void __maxnreg__(32) mix_in_few_registers(float* data) { mix(data); }
extern "C" __global__ void mix_in_registers(float* data) { mix(data); }

extern "C" __global__ void scale(const float* in, float* out) {
  out[thread_index()] = 2 * in[thread_index()];  // Here: occupancy
}

extern "C" __global__ void add_up(const float* in, float* total) {
  atomicAdd(total, in[thread_index()]);  // Here: atomics
}

extern "C" __global__ void add_up_by_block(const float* in, float* total) {
  __shared__ float sums[kBlock / 32];
  float value = in[thread_index()];
  for (unsigned step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (unsigned warp = 1; warp < kBlock / 32; ++warp) value += sums[warp];
  atomicAdd(total, value);
}

/// Each block has `rounds` of work, and the last one has `extra` more.
extern "C" __global__ void iterate(float* data, unsigned rounds, unsigned extra) {
  float x = data[thread_index()];
  if (blockIdx.x + 1 == gridDim.x) rounds += extra;
  for (unsigned k = 0; k < rounds; ++k) x = x * x + 0.25F;  // Here: tail
  data[thread_index()] = x;
}

template <class Constant>
__device__ void smooth(float* data) {
  float x = data[thread_index()];
  for (int k = 0; k < 128; ++k) x = x * Constant(0.999) + Constant(0.1);  // Here: doubles
  data[thread_index()] = x;
}
extern "C" __global__ void smooth_in_doubles(float* data) { smooth<double>(data); }
extern "C" __global__ void smooth_in_floats(float* data) { smooth<float>(data); }

extern "C" __global__ void increment(float* data) { data[thread_index()] += 1; }

namespace {

/// Sets a program up, and returns one of its steps.
using Step = std::function<void()>;

Step strides(bool is_fixed) {
  return [=, in = zeros(size_t{kMany} * 8), out = zeros(kMany)] {
    copy_field<<<kMany / kBlock, kBlock>>>(in, out, is_fixed ? 1 : 8);
  };
}

Step banks(bool is_fixed) {
  return [=, in = zeros(kMany), out = zeros(kMany)] {
    sum_columns<<<2048, kBlock>>>(in, out, is_fixed ? 33 : 32);
  };
}

Step divergence(bool is_fixed) {
  return
      [=, data = zeros(kMany)] { two_ways<<<kMany / kBlock, kBlock>>>(data, is_fixed ? 32 : 1); };
}

Step spills(bool is_fixed) {
  return [=, data = zeros(kMany)] {
    (is_fixed ? mix_in_registers : mix_in_few_registers)<<<8192, kBlock>>>(data);
  };
}

Step occupancy(bool is_fixed) {
  constexpr int kUnusedBytes = 160 << 10;
  check(cudaFuncSetAttribute(scale, cudaFuncAttributeMaxDynamicSharedMemorySize, kUnusedBytes));
  return [=, in = zeros(kMany), out = zeros(kMany)] {
    scale<<<kMany / kBlock, kBlock, is_fixed ? 0 : kUnusedBytes>>>(in, out);
  };
}

Step atomics(bool is_fixed) {
  return [=, in = zeros(kMany), total = zeros(1)] {
    (is_fixed ? add_up_by_block : add_up)<<<4096, kBlock>>>(in, total);
  };
}

Step tail(bool is_fixed) {
  constexpr unsigned kBlocks = 8192;
  return [=, data = zeros(kMany)] {
    iterate<<<kBlocks, kBlock>>>(data, is_fixed ? 2048 + 32 : 2048, is_fixed ? 0 : 32 * kBlocks);
  };
}

Step doubles(bool is_fixed) {
  return [=, data = zeros(kMany)] {
    (is_fixed ? smooth_in_floats : smooth_in_doubles)<<<kMany / kBlock, kBlock>>>(data);
  };
}

Step launches(bool is_fixed) {
  constexpr unsigned kRows = 256;
  return [=, data = zeros(kMany)] {
    if (is_fixed) return increment<<<kRows, kBlock>>>(data);
    for (unsigned row = 0; row < kRows; ++row)
      increment<<<1, kBlock>>>(data + row * kBlock);  // Here: launches
  };
}

Step needless_sync(bool is_fixed) {
  return [=, data = zeros(kMany)] {
    iterate<<<8192, kBlock>>>(data, 8192, 0);
    if (!is_fixed) check(cudaDeviceSynchronize());  // Here: sync
    // The host prepares the next step.
    for (const auto end = Clock::now() + std::chrono::microseconds(500); Clock::now() < end;) {
    }
  };
}

Step pageable(bool is_fixed) {
  static std::vector<float> host(kMany / 4, 1);
  const size_t bytes = host.size() * sizeof(float);
  if (is_fixed) check(cudaHostRegister(host.data(), bytes, cudaHostRegisterDefault));
  return [=, data = zeros(kMany)] {
    check(cudaMemcpyAsync(data, host.data(), bytes, cudaMemcpyHostToDevice));  // Here: pageable
    increment<<<kMany / 4 / kBlock, kBlock>>>(data);
  };
}

Step thrashing(bool is_fixed) {
  constexpr unsigned kCount = 1 << 20;
  float* data = nullptr;
  check(cudaMallocManaged(&data, kCount * sizeof(float)));  // Here: thrashing
  return [=] {
    increment<<<kCount / kBlock, kBlock>>>(data);
    if (is_fixed) return increment<<<kCount / kBlock, kBlock>>>(data);
    check(cudaDeviceSynchronize());
    for (unsigned i = 0; i < kCount; ++i) data[i] += 1;
  };
}

const std::map<std::string, Step (*)(bool)> kPrograms = {
    {"strides", strides},    {"banks", banks},         {"divergence", divergence},
    {"spills", spills},      {"occupancy", occupancy}, {"atomics", atomics},
    {"tail", tail},          {"doubles", doubles},     {"launches", launches},
    {"sync", needless_sync}, {"pageable", pageable},   {"thrashing", thrashing}};

}  // namespace

int main(int argc, char** argv) {
  const bool is_fixed = argc == 3 && std::string(argv[2]) == "--fixed";
  if (argc != (is_fixed ? 3 : 2) || kPrograms.count(argv[1]) == 0) {
    std::fprintf(stderr, "usage: slow-programs NAME [--fixed]\n");
    return 2;
  }
  const Step step = kPrograms.at(argv[1])(is_fixed);
  step();  // This one loads the code.
  check(cudaDeviceSynchronize());
  const auto start = Clock::now();
  for (int i = 0; i < kSteps; ++i) step();
  check(cudaDeviceSynchronize());
  check(cudaGetLastError());
  std::printf("%lld\n",
              static_cast<long long>(std::chrono::nanoseconds(Clock::now() - start).count()));
}
