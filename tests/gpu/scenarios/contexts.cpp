// One kernel name in many places: several contexts, and modules that replace one another.
#define CUDA_ENABLE_DEPRECATED
#include <unistd.h>

#include <array>
#include <thread>

#include "tests/gpu/scenarios/process_scenarios.h"

namespace scenario {
namespace {

// stamp(out, ticket) stores stamp_value(), and adds 1 to `stamps` for each thread.
std::string stamp_ptx(unsigned version) {
  return R"(
.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 stamps = 0;
.visible .entry stamp(.param .u64 out, .param .u32 ticket) {
  .reg .u32 %t, %v;
  .reg .u64 %p;
  mov.u32 %t, %tid.x;
  ld.param.u32 %v, [ticket];
  mad.lo.u32 %v, %v, 1000, %t;
  add.u32 %v, %v, )" +
         std::to_string(stamp_value(version, 0, 0)) + R"(;
  ld.param.u64 %p, [out];
  mad.wide.u32 %p, %t, 4, %p;
  st.global.u32 [%p], %v;
  red.global.add.u32 [stamps], 1;
  ret;
}
)";
}

void start_stamp(CUfunction function, CUdeviceptr out, unsigned ticket, CUstream stream = nullptr) {
  void* arguments[] = {&out, &ticket};
  check(cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, 0, stream, arguments, nullptr));
}

void stamp(CUfunction function, unsigned version, unsigned ticket) {
  const DriverBuffer<unsigned> out("out", kThreads);
  start_stamp(function, out.get(), ticket);
  const auto expected = [&](unsigned t) { return stamp_value(version, ticket, t); };
  require(out.read() == tabulate<unsigned>(kThreads, expected), "each thread has stamped");
}

void require_stamps(CUdeviceptr stamps, unsigned launches) {
  unsigned count = 0;
  check(cuMemcpyDtoH(&count, stamps, sizeof count));
  require(count == launches * kThreads, "this copy of `stamps` has counted its own launches");
}

/// Loads a module into the current context, launches it with each ticket, and unloads it.
void use_module(unsigned version, const std::vector<unsigned>& tickets) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr stamps = 0;
  std::size_t size = 0;
  check(cuModuleLoadData(&module, stamp_ptx(version).c_str()));
  check(cuModuleGetFunction(&function, module, "stamp"));
  check(cuModuleGetGlobal(&stamps, &size, module, "stamps"));
  for (const unsigned ticket : tickets) stamp(function, version, ticket);
  require_stamps(stamps, tickets.size());
  check(cuModuleUnload(module));
}

CUlibrary load_library(unsigned version) {
  CUlibrary library = nullptr;
  check(cuLibraryLoadData(&library, stamp_ptx(version).c_str(), nullptr, nullptr, 0, nullptr,
                          nullptr, 0));
  return library;
}

/// Launches it with each ticket in the current context, where it must not have run before.
void use_library(CUlibrary library, unsigned version, const std::vector<unsigned>& tickets) {
  CUkernel kernel = nullptr;
  CUdeviceptr stamps = 0;
  std::size_t size = 0;
  check(cuLibraryGetKernel(&kernel, library, "stamp"));
  for (const unsigned ticket : tickets)
    stamp(reinterpret_cast<CUfunction>(kernel), version, ticket);
  check(cuLibraryGetGlobal(&stamps, &size, library, "stamps"));
  require_stamps(stamps, tickets.size());
}

CUcontext create_context() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuDeviceGet(&device, 0));
#if CUDA_VERSION >= 13000
  check(cuCtxCreate(&context, nullptr, 0, device));
#else
  check(cuCtxCreate(&context, 0, device));
#endif
  return context;
}

/// A part of the first device, with a stream.
class GreenContext {
 public:
  GreenContext() {
    CUdevResource whole{};
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    CUcontext context = nullptr;
    check(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    check(cuDevSmResourceSplitByCount(&part, &parts, &whole, nullptr, 0, 8));
    check(cuDevResourceGenerateDesc(&description, &part, 1));
    check(cuGreenCtxCreate(&green_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    check(cuCtxFromGreenCtx(&context, green_));
    check(cuCtxPushCurrent(context));
    check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    check(cuCtxPopCurrent(&context));
  }
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext() {
    check(cuStreamDestroy(stream_));
    check(cuGreenCtxDestroy(green_));
  }

  CUstream stream() const { return stream_; }

 private:
  CUgreenCtx green_ = nullptr;
  CUstream stream_ = nullptr;
};

CUfunction load_stamp(unsigned version) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&module, stamp_ptx(version).c_str()));
  check(cuModuleGetFunction(&function, module, "stamp"));
  return function;
}

}  // namespace

// Each context has a host thread, a module of its own (version 1) and a share in one library
// (version 0). Context i draws the tickets from i * kStampsEach for both.
void contexts() {
  const sample::Context primary;
  CUlibrary library = load_library(0);
  std::array<std::thread, kContexts> threads;
  for (unsigned i = 0; i < kContexts; ++i) {
    CUcontext borrowed = nullptr;
    if (i == 0) check(cuCtxGetCurrent(&borrowed));
    threads.at(i) = std::thread([=] {
      CUcontext context = borrowed != nullptr ? borrowed : create_context();
      check(cuCtxSetCurrent(context));
      const auto tickets =
          tabulate<unsigned>(kStampsEach, [&](unsigned k) { return i * kStampsEach + k; });
      use_module(1, tickets);
      use_library(library, 0, tickets);
      if (borrowed == nullptr) check(cuCtxDestroy(context));
    });
  }
  for (std::thread& thread : threads) thread.join();
  check(cuLibraryUnload(library));
}

// Each version is loaded as a module (ticket 0) and as a library (ticket 1), twice over.
void reloaded() {
  const sample::Context context;
  for (unsigned load = 0; load < 2 * kVersions; ++load) {
    const unsigned version = load % kVersions;
    use_module(version, {0});
    CUlibrary library = load_library(version);
    use_library(library, version, {1});
    check(cuLibraryUnload(library));
  }
}

// Launches once with each ticket below kGreenContexts, as a module (version 0) and as a library
// (version 1), each time in a new green context that ends without a wait. Its stream is first
// captured from, while the primary context launches version 2.
void green_contexts() {
  const sample::Context primary;
  const DriverBuffer<unsigned> out("out", kThreads);
  CUfunction function = load_stamp(0);
  CUkernel kernel = nullptr;
  check(cuLibraryGetKernel(&kernel, load_library(1), "stamp"));
  for (unsigned ticket = 0; ticket < kGreenContexts; ++ticket) {
    const GreenContext green;
    CUfunction fresh = load_stamp(2);
    CUgraph graph = nullptr;
    check(cuStreamBeginCapture(green.stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    start_stamp(fresh, out.get(), ticket);
    check(cuStreamEndCapture(green.stream(), &graph));
    check(cuGraphDestroy(graph));
    start_stamp(function, out.get(), ticket, green.stream());
    start_stamp(reinterpret_cast<CUfunction>(kernel), out.get(), ticket, green.stream());
  }
}

// Ticket 0 comes before the first detach, and ticket 1 before the one that destroys the context.
void detached() {
  check(cuInit(0));
  CUcontext context = create_context();
  CUdeviceptr out = 0;
  check(cuCtxAttach(&context, 0));
  check(cuMemAlloc(&out, kThreads * sizeof(unsigned)));
  CUfunction function = load_stamp(0);
  for (const unsigned ticket : {0, 1}) {
    start_stamp(function, out, ticket);
    check(cuCtxDetach(context));
  }
}

void stamp_once() {
  const sample::Context context;
  use_module(0, {static_cast<unsigned>(getpid()) % 1000});
  std::printf("stamped by %d\n", getpid());
}

}  // namespace scenario
