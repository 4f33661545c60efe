// The marked line in the kernel makes a NaN. A test builds this with the host's line information.
#include <cstdio>

__device__ float root(float x) {
  return sqrtf(x);  // Here: helper
}

template <int kShift>
__global__ void roots(float* out) {
  out[threadIdx.x] = root(out[threadIdx.x] - kShift);  // Here: inlined
}

int main() {
  float* out = nullptr;
  cudaMalloc(&out, 32 * sizeof(float));
  cudaMemset(out, 0, 32 * sizeof(float));
  roots<1><<<1, 32>>>(out);  // Here: launch
  std::printf("%d\n", cudaDeviceSynchronize());
}
