// trace-devices THREADS...: device i runs one block of THREADS[i] threads, in which each thread
// stores its index. An argument of 0 leaves the device alone.
#include "samples/common/driver_api.h"

namespace {

constexpr const char* kPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.file 1 "fill.cu"
.visible .entry fill(.param .u64 out) {
  .reg .u32 %i;
  .reg .u64 %p;
  .loc 1 3 0
  mov.u32 %i, %tid.x;
  ld.param.u64 %p, [out];
  mad.wide.u32 %p, %i, 4, %p;
  st.global.u32 [%p], %i;
  ret;
}
)";

void fill(unsigned threads) {
  const sample::Module module(kPtx);
  const sample::DriverBuffer<unsigned> out("out", threads);
  module.run("fill", 1, threads, out.get());
  sample::require(out.read().back() == threads - 1, "fill has filled");
}

}  // namespace

int main(int argc, char** argv) {
  sample::check(cuInit(0));
  for (int i = 1; i < argc; ++i) {
    const auto threads = static_cast<unsigned>(std::strtoul(argv[i], nullptr, 10));
    if (threads == 0) continue;
    CUdevice device = 0;
    CUcontext context = nullptr;
    sample::check(cuDeviceGet(&device, i - 1));
    sample::check(cuDevicePrimaryCtxRetain(&context, device));
    sample::check(cuCtxSetCurrent(context));
    fill(threads);
    sample::check(cuDevicePrimaryCtxRelease(device));
  }
  std::puts("done");
}
