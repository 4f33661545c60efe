// run-steps STEPS...: a training loop in small. Device i runs `set_up` once, with 1 block, and then
// STEPS[i] steps. A step launches `strided` with 8 blocks and `dense` with 4. Both add 1 to a word
// for each thread, but the words of `strided` are 32 bytes apart. They are in unified memory.
// With --threads first, each STEPS has a thread of its own, and they take the devices in turn.
// With --graph first, a step is a replay of a graph. With --late first, a step launches one warp of
// `dense` 25 times, `strided` joins after a quarter of the steps, and `set_up` comes last.
#include <thread>

#include "samples/common/driver_api.h"

namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kStridedBlocks = 8;
constexpr size_t kStride = 8;
constexpr size_t kWords = kStride * kStridedBlocks * kThreads;

std::string kernel_ptx(const std::string& name, unsigned line, size_t stride) {
  return ".visible .entry " + name + R"((.param .u64 data) {
  .reg .u32 %b, %t, %x;
  .reg .u64 %p;
  .reg .pred %more;
  .loc 1 )" +
         std::to_string(line) + R"( 5
  mov.u32 %x, 0;
work:
  add.u32 %x, %x, 1;
  setp.lt.u32 %more, %x, 20;
  @%more bra work;
  mov.u32 %b, %ctaid.x;
  mov.u32 %t, %tid.x;
  mad.lo.u32 %t, %b, 256, %t;
  ld.param.u64 %p, [data];
  mad.wide.u32 %p, %t, )" +
         std::to_string(4 * stride) + R"(, %p;
  ld.global.u32 %x, [%p];
  add.u32 %x, %x, 1;
  st.global.u32 [%p], %x;
  ret;
}
)";
}

void replay_steps(const sample::Module& module, CUdeviceptr data, unsigned steps) {
  CUgraph graph = nullptr;
  sample::check(cuGraphCreate(&graph, 0));
  void* argument = &data;
  CUgraphNode last = nullptr;
  for (const auto& [name, blocks] : {std::pair("strided", kStridedBlocks), {"dense", 4}}) {
    const CUDA_KERNEL_NODE_PARAMS launch = {
        module.function(name), blocks, 1, 1, kThreads, 1, 1, 0, &argument};
    CUgraphNode before = last;
    sample::check(cuGraphAddKernelNode(&last, graph, &before, before != nullptr ? 1 : 0, &launch));
  }
  CUgraphExec executable = nullptr;
  sample::check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (unsigned step = 0; step < steps; ++step) {
    sample::check(cuGraphLaunch(executable, nullptr));
    sample::check(cuCtxSynchronize());
  }
  sample::check(cuGraphExecDestroy(executable));
  sample::check(cuGraphDestroy(graph));
}

/// Returns how many launches that were.
unsigned run_late_steps(const sample::Module& module, CUdeviceptr data, unsigned steps) {
  constexpr unsigned kSmallLaunches = 25;
  for (unsigned step = 0; step < steps; ++step) {
    if (step >= steps / 4) module.run("strided", kStridedBlocks, kThreads, data);
    for (unsigned i = 0; i < kSmallLaunches; ++i) module.run("dense", 1, 32, data);
  }
  return steps * kSmallLaunches + steps - steps / 4;
}

enum class Mode : uint8_t { Plain, Graph, Late };

void run_steps(unsigned steps, Mode mode) {
  const sample::Module module(
      ".version 7.0\n.target sm_75\n.address_size 64\n.file 1 \"steps.cu\"\n" +
      kernel_ptx("set_up", 10, 1) + kernel_ptx("strided", 20, kStride) +
      kernel_ptx("dense", 30, 1));
  CUdeviceptr data = 0;
  sample::check(cuMemAllocManaged(&data, kWords * sizeof(unsigned), CU_MEM_ATTACH_GLOBAL));
  auto* words = reinterpret_cast<unsigned*>(data);
  std::fill_n(words, kWords, 0);
  const unsigned launches = mode == Mode::Late ? run_late_steps(module, data, steps) : 2 * steps;
  module.run("set_up", 1, kThreads, data);
  if (mode == Mode::Graph) replay_steps(module, data, steps);
  for (unsigned step = 0; step < steps && mode == Mode::Plain; ++step) {
    module.run("strided", kStridedBlocks, kThreads, data);
    module.run("dense", 4, kThreads, data);
  }
  sample::require(words[0] == 1 + launches, "each launch ran once");
  sample::check(cuMemFree(data));
}

void run_on_device(int ordinal, const std::string& steps, Mode mode) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  sample::check(cuDeviceGet(&device, ordinal));
  sample::check(cuDevicePrimaryCtxRetain(&context, device));
  sample::check(cuCtxSetCurrent(context));
  run_steps(static_cast<unsigned>(std::stoul(steps)), mode);
  sample::check(cuDevicePrimaryCtxRelease(device));
}

}  // namespace

int main(int argc, char** argv) {
  sample::check(cuInit(0));
  if (argc > 1 && std::string(argv[1]) == "--threads") {
    const sample::Context outlasts_them;
    int devices = 0;
    sample::check(cuDeviceGetCount(&devices));
    std::vector<std::jthread> threads;
    for (int i = 2; i < argc; ++i)
      threads.emplace_back(run_on_device, (i - 2) % devices, argv[i], Mode::Plain);
  } else if (argc == 3 && std::string(argv[1]) == "--graph") {
    run_on_device(0, argv[2], Mode::Graph);
  } else if (argc == 3 && std::string(argv[1]) == "--late") {
    run_on_device(0, argv[2], Mode::Late);
  } else {
    for (int i = 1; i < argc; ++i) run_on_device(i - 1, argv[i], Mode::Plain);
  }
  std::puts("done");
}
