// A library for plugin-host. Each launch stores a word in each of 32 threads.
#include <dlfcn.h>

#include <functional>

#include "samples/common/driver_api.h"

namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kRounds = 50;

constexpr const char* kFill = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry fill(.param .u64 out) {
  .reg .u32 %t;
  .reg .u64 %p;
  mov.u32 %t, %tid.x;
  ld.param.u64 %p, [out];
  mad.wide.u32 %p, %t, 4, %p;
  st.global.u32 [%p], %t;
  ret;
}
)";

// In each round, the odd lanes first wait on a counter; from sm_70 on, such a loop lets other lanes
// go ahead. Then neighbours swap through shared memory with no barrier, which is right only if the
// warp has joined again.
constexpr const char* kSwap = R"(.version 6.0
.target sm_60
.address_size 64
.visible .entry swap(.param .u64 out, .param .u32 rounds) {
  .shared .align 4 .b32 words[32];
  .reg .u32 %t, %own, %other, %value, %left, %odd;
  .reg .u64 %p;
  .reg .pred %even, %more;
  mov.u32 %t, %tid.x;
  ld.param.u64 %p, [out];
  ld.param.u32 %left, [rounds];
  mad.wide.u32 %p, %t, 4, %p;
  mov.u32 %own, words;
  mad.lo.u32 %own, %t, 4, %own;
  xor.b32 %other, %own, 4;
  and.b32 %odd, %t, 1;
  setp.eq.u32 %even, %odd, 0;
  mov.u32 %value, %t;
round:
  @%even bra swap_now;
detour:
  atom.global.add.u32 %odd, [%p], 1;
  add.u32 %odd, %odd, 1;
  rem.u32 %odd, %odd, %t;
  setp.ne.u32 %more, %odd, 0;
  @%more bra detour;
swap_now:
  st.volatile.shared.u32 [%own], %value;
  ld.volatile.shared.u32 %odd, [%other];
  mad.lo.u32 %value, %value, 3, %odd;
  sub.u32 %left, %left, 1;
  setp.ne.u32 %more, %left, 0;
  @%more bra round;
  st.global.u32 [%p], %value;
  ret;
}
)";

}  // namespace

/// Launches twice: through the function that the library is linked to, and one that it looks up.
extern "C" [[gnu::visibility("default")]] void fill() {
  const sample::Context context;
  const sample::DriverBuffer<unsigned> out("out", kLanes);
  sample::Module(kFill).run("fill", 1, kLanes, out.get());

  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  sample::check(cuModuleLoadData(&module, kFill));
  sample::check(cuModuleGetFunction(&kernel, module, "fill"));
  auto* launch = reinterpret_cast<decltype(&cuLaunchKernel)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel"));
  CUdeviceptr address = out.get();
  void* arguments[] = {&address};
  sample::check(launch(kernel, 1, 1, 1, kLanes, 1, 1, 0, nullptr, arguments, nullptr));
  sample::verify("out", out.read(), sample::tabulate<unsigned>(kLanes, std::identity()));
}

extern "C" [[gnu::visibility("default")]] void swap_in_lock_step() {
  const sample::Context context;
  const sample::DriverBuffer<unsigned> out("out", kLanes);
  sample::Module(kSwap).run("swap", 1, kLanes, out.get(), kRounds);
  std::vector<unsigned> values = sample::tabulate<unsigned>(kLanes, std::identity());
  for (unsigned round = 0; round < kRounds; ++round) {
    values = sample::tabulate<unsigned>(kLanes,
                                        [&](unsigned t) { return 3 * values[t] + values[t ^ 1]; });
  }
  sample::verify("out", out.read(), values);
}
