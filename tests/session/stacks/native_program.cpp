// A driver-API program with line information, which launches a kernel from several places.
#include "samples/common/driver_api.h"

namespace {

using sample::check;

// Its store is on line 3 of helper.cuh, inlined at line 9 of kernel.cu.
constexpr const char* kPtx = R"(.version 7.2
.target sm_75
.address_size 64
.visible .entry k(.param .u64 out) {
  .reg .u64 %p;
  .loc 1 9 0
  ld.param.u64 %p, [out];
  .loc 2 3 0, function_name $name, inlined_at 1 9 0
  st.global.u32 [%p], 0;
  ret;
}
.file 1 "/src/kernel.cu"
.file 2 "/src/helper.cuh"
.section .debug_str { $name: .b8 0 }
)";

}  // namespace

int main() {
  const sample::Context context;
  CUmodule module = nullptr;
  CUfunction k = nullptr;
  CUdeviceptr out = 0;
  CUstream stream = nullptr;
  check(cuModuleLoadData(&module, kPtx));
  check(cuModuleGetFunction(&k, module, "k"));
  check(cuMemAlloc(&out, 4));
  check(cuStreamCreate(&stream, 0));
  void* p = &out;

  // More places than a twin starts with counters for, all at one depth of the stack.
  for (int round = 0; round < 3; ++round) {
    check(cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, stream, &p, nullptr));  // Here: 1
    check(cuLaunchKernel(k, 1, 1, 1, 2, 1, 1, 0, stream, &p, nullptr));  // Here: 2
    check(cuLaunchKernel(k, 1, 1, 1, 3, 1, 1, 0, stream, &p, nullptr));  // Here: 3
    check(cuLaunchKernel(k, 1, 1, 1, 4, 1, 1, 0, stream, &p, nullptr));  // Here: 4
    check(cuLaunchKernel(k, 1, 1, 1, 5, 1, 1, 0, stream, &p, nullptr));  // Here: 5
  }

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(cuLaunchKernel(k, 1, 1, 1, 6, 1, 1, 0, stream, &p, nullptr));  // Here: 6
  check(cuLaunchKernel(k, 1, 1, 1, 7, 1, 1, 0, stream, &p, nullptr));  // Here: 7
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiate(&executable, graph, 0));
  check(cuGraphDestroy(graph));
  for (int round = 0; round < 3; ++round) check(cuGraphLaunch(executable, stream));  // Here: replay
  check(cuStreamSynchronize(stream));
}
