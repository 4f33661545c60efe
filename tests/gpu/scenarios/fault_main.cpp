// fault-scenario [STEP...]: launches kernels, waits for them and goes wrong, as the steps say.
// With no arguments it prints its pid, takes its steps from stdin, and prints 0 after each.
// It ends with status 77 at a step that needs a function which the driver lacks.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <iostream>
#include <map>

#include "runtime/abi/layout.h"
#include "samples/common/driver_api.h"
#include "tests/gpu/scenarios/fault_kernels.h"

namespace {

using namespace scenario::faults;
using ptxprobe::abi::Channel;
using sample::check;

constexpr size_t kBytes = kThreads * sizeof(unsigned);

cuuint64_t lookup_flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM;

/// The driver's function as the CUDA runtime finds it, in the variant that `per-thread` chooses.
template <class Function>
Function look_up(const char* name) {
  void* function = nullptr;
  cuGetProcAddress(name, &function, CUDA_VERSION, lookup_flags, nullptr);
  if (function == nullptr) _exit(77);
  return reinterpret_cast<Function>(function);
}
#define DRIVER(name) look_up<decltype(&(name))>(#name)

class Scenario {
 public:
  Scenario() {
    check(cuModuleLoadData(&module_, kPtx));
    check(cuMemAlloc(&out_, kBytes));
    check(cuMemAllocHost(reinterpret_cast<void**>(&pinned_), kBytes));
    check(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
    pinned_[0] = 0;
    add_launches();
    add_waits();
    add_faults();
  }

  void take(const std::string& step) const {
    sample::require(steps_.contains(step), "it is a step");
    steps_.at(step)();
  }

 private:
  CUfunction kernel(const char* name) const {
    CUfunction function = nullptr;
    check(cuModuleGetFunction(&function, module_, name));
    return function;
  }

  template <class... Arguments>
  static void launch(CUfunction function, unsigned blocks, unsigned threads,
                     Arguments... arguments) {
    void* pointers[] = {&arguments...};
    check(DRIVER(cuLaunchKernel)(function, blocks, 1, 1, threads, 1, 1, 0, nullptr, pointers,
                                 nullptr));
  }

  /// Expects the first `threads` words to be `value(i)`, and clears them.
  void expect(unsigned threads, const std::function<unsigned(unsigned)>& value) {
    std::vector<unsigned> words(threads);
    check(cuMemcpyDtoH(words.data(), out_, threads * sizeof(unsigned)));
    sample::require(words == sample::tabulate<unsigned>(threads, std::cref(value)),
                    "the results are right");
    check(cuMemsetD8(out_, 0, kBytes));
  }

  void add_launches() {
    steps_["per-thread"] = [] { lookup_flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM; };
    steps_["prefer-l1"] = [this] {
      check(DRIVER(cuFuncSetCacheConfig)(kernel("fill"), CU_FUNC_CACHE_PREFER_L1));
    };
    steps_["fill"] = [this] { launch(kernel("fill"), kBlocks, kBlockThreads, out_); };
    steps_["fill-in-blocking-stream"] = [this] {
      CUstream stream = nullptr;
      check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
      void* argument = &out_;
      check(cuLaunchKernel(kernel("fill"), kBlocks, 1, 1, kBlockThreads, 1, 1, 0, stream, &argument,
                           nullptr));
    };
    steps_["check-fill"] = [this] { expect(kThreads, [](unsigned i) { return i; }); };
    steps_["flood"] = [this] { launch(kernel("flood"), 1, kBlockThreads, out_, kFloodStores); };
    steps_["check-flood"] = [this] {
      expect(kBlockThreads, [](unsigned i) {
        unsigned value = 1;
        for (unsigned round = 0; round < kFloodStores; ++round) value = value * 33 + i * i;
        return value;
      });
    };
    steps_["spin"] = [this] { launch(kernel("spin"), kBlocks, kBlockThreads, out_, pinned_); };
    steps_["release"] = [this] { *static_cast<volatile unsigned*>(pinned_) = 1; };
    steps_["thousand"] = [this, fill = kernel("fill")] {
      for (int i = 1; i <= 1000; ++i) {
        launch(fill, 1, 1, out_);
        if (i % 250 == 0) check(cuStreamSynchronize(nullptr));
      }
    };
  }

  static void poll(const std::function<CUresult()>& query) {
    CUresult result = query();
    for (; result == CUDA_ERROR_NOT_READY; result = query()) usleep(100);
    check(result);
  }

  void add_waits() {
    steps_["sync"] = [] { check(cuCtxSynchronize()); };
    steps_["stream-sync"] = [] { check(DRIVER(cuStreamSynchronize)(nullptr)); };
    steps_["stream-query"] = [] { poll([] { return DRIVER(cuStreamQuery)(nullptr); }); };
    steps_["event-sync"] = [this] {
      check(DRIVER(cuEventRecord)(event_, nullptr));
      check(DRIVER(cuEventSynchronize)(event_));
    };
    steps_["event-query"] = [this] {
      check(DRIVER(cuEventRecord)(event_, nullptr));
      poll([this] { return DRIVER(cuEventQuery)(event_); });
    };
    steps_["copy-out"] = [this] { check(DRIVER(cuMemcpyDtoH)(pageable_.data(), out_, kBytes)); };
    steps_["copy-in"] = [this] { check(DRIVER(cuMemcpyHtoD)(out_, pinned_, kBytes)); };
    steps_["copy-any"] = [this] {
      check(DRIVER(cuMemcpy)(reinterpret_cast<CUdeviceptr>(pinned_), out_, kBytes));
    };
    steps_["copy-2d"] = [this] {
      const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcDevice = out_,
                               .srcPitch = kBytes,
                               .dstMemoryType = CU_MEMORYTYPE_HOST,
                               .dstHost = pageable_.data(),
                               .dstPitch = kBytes,
                               .WidthInBytes = kBytes,
                               .Height = 1};
      check(DRIVER(cuMemcpy2D)(&copy));
    };
    // Into pageable memory it is not asynchronous.
    steps_["copy-async"] = [this] {
      check(DRIVER(cuMemcpyDtoHAsync)(pageable_.data(), out_, kBytes, nullptr));
    };
  }

  /// Only where `leak` is probed.
  Channel find_rings() {
    CUdeviceptr address = 0;
    Channel channel{};
    launch(kernel("leak"), 1, 1, out_);
    check(cuMemcpyDtoH(&address, out_, sizeof address));
    check(cuMemcpyDtoH(&channel, address, sizeof channel));
    return channel;
  }

  void smear(CUdeviceptr start, size_t bytes) {
    launch(kernel("smear"), 1, 32, start, static_cast<unsigned>(bytes / 4), 0xa5a5a5a0U);
    check(cuCtxSynchronize());
  }

  void add_faults() {
    steps_["abort"] = [] { std::abort(); };
    steps_["_exit"] = [] { _exit(3); };
    steps_["kill"] = [] { std::raise(SIGKILL); };
    steps_["crash"] = [] { std::raise(SIGSEGV); };
    steps_["stray"] = [this] {
      launch(kernel("stray"), kBlocks, kBlockThreads, out_, kStrayStores, kStrayAddress);
      sample::require(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS, "the kernel faults");
    };
    steps_["exhaust"] = [] {
      CUdeviceptr taken = 0;
      for (size_t bytes = size_t{1} << 30; bytes >= 4096;) {
        if (cuMemAlloc(&taken, bytes) != CUDA_SUCCESS) bytes /= 2;
      }
    };
    steps_["smear-records"] = [this] {
      const Channel rings = find_rings();
      smear(rings.data, size_t{rings.ring_count} * rings.ring_bytes);
    };
    steps_["smear-positions"] = [this] {
      const Channel rings = find_rings();
      smear(rings.published, rings.ring_count * sizeof(uint32_t));
    };
    steps_["smear-states"] = [this] {
      const Channel rings = find_rings();
      smear(rings.rings, rings.ring_count * sizeof(ptxprobe::abi::Ring));
    };
  }

  const sample::Context context_;
  CUmodule module_ = nullptr;
  CUdeviceptr out_ = 0;
  unsigned* pinned_ = nullptr;
  std::vector<unsigned> pageable_ = std::vector<unsigned>(kThreads);
  CUevent event_ = nullptr;
  std::map<std::string, std::function<void()>> steps_;
};

}  // namespace

int main(int argc, char** argv) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGINT, SIG_DFL);  // A shell's background jobs ignore it.
  const Scenario scenario;
  for (int i = 1; i < argc; ++i) scenario.take(argv[i]);
  if (argc > 1) return 0;
  std::cout << getpid() << '\n' << std::flush;
  for (std::string step; std::cin >> step; std::cout << "0\n" << std::flush) scenario.take(step);
}
