// Timing a hand-written kernel.
#pragma once

#include <cstdio>

namespace floors {

/// For each of 100 launches, after as many to warm up.
template <class Argument>
float microseconds(void (*kernel)(Argument), dim3 grid, unsigned block, Argument argument) {
  constexpr int kLaunches = 100;
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  for (int i = -kLaunches; i < kLaunches; ++i) {
    if (i == 0) cudaEventRecord(start);
    kernel<<<grid, block>>>(argument);
  }
  cudaEventRecord(stop);
  cudaEventSynchronize(stop);
  float milliseconds = 0;
  cudaEventElapsedTime(&milliseconds, start, stop);
  cudaEventDestroy(start);
  cudaEventDestroy(stop);
  return 1000 * milliseconds / kLaunches;
}

/// The program's status. It prints any error of an earlier call.
inline int exit_status() {
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess) std::fprintf(stderr, "error: %s\n", cudaGetErrorString(error));
  return error == cudaSuccess ? 0 : 1;
}

}  // namespace floors
