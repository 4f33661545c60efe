// bench-workloads BATCHES PAUSE_MS PLANTS_NAN SCRATCH_BYTES [NAME SIZE LAUNCHES SHARED_BYTES
// MODULE]...
//
// Times each workload and checks its result. As each ends, it prints one line of JSON, with times
// in microseconds a launch. ptxprobe-bench runs it.
#include <array>
#include <chrono>
#include <deque>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "benchmarks/problem.h"
#include "samples/common/driver_api.h"

// The driver that tests use lacks it.
#pragma weak cuMemGetInfo_v2

namespace workloads {
namespace {

using sample::check;
using Buffer = sample::DriverBuffer<uint32_t>;
using Microseconds = std::chrono::duration<double, std::micro>;

struct Effort {
  unsigned long batches;
  std::chrono::milliseconds pause;  ///< Before each batch, for the drain to empty the rings.
  bool plants_nan;                  ///< One more launch follows the rest, with a NaN in its input.
  size_t scratch_bytes;
};

struct Order {
  std::string name;
  uint32_t size;
  unsigned long launches;  ///< In a batch.
  unsigned shared_bytes;
  std::string module;
};

class Event {
 public:
  Event() { check(cuEventCreate(&event_, CU_EVENT_DEFAULT)); }
  ~Event() { cuEventDestroy(event_); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record() const { check(cuEventRecord(event_, nullptr)); }
  double microseconds_since(const Event& start) const {
    float milliseconds = 0;
    check(cuEventElapsedTime(&milliseconds, start.event_, event_));
    return 1000.0 * milliseconds;
  }

 private:
  CUevent event_ = nullptr;
};

/// A kernel with its arguments. Its module stays loaded, and so does its twin.
class Workload {
 public:
  explicit Workload(const Order& order)
      : order_(order), problem_(make_problem(order.name, order.size)) {
    std::ifstream file(order.module, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + order.module);
    image_ = (std::ostringstream() << file.rdbuf()).str();
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, image_.c_str()));
    check(cuModuleGetFunction(&function_, module, order.name.c_str()));
    if (order.shared_bytes != 0) {
      check(cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               static_cast<int>(order.shared_bytes)));
    }
    for (const Words& input : problem_.inputs) buffers_.emplace_back("input", input);
    problem_.inputs.clear();
    buffers_.emplace_back("output", problem_.output_words());
    // Those left at zero serve for the pointers to scratch memory that Triton appends.
    for (size_t i = 0; i < buffers_.size(); ++i) arguments_.at(i) = buffers_[i].get();
    arguments_.at(buffers_.size()) = problem_.size.value_or(0);
    for (size_t i = 0; i < arguments_.size(); ++i) pointers_[i] = &arguments_[i];
    check(cuCtxSynchronize());
  }

  unsigned long launches() const { return launches_; }

  /// With the wait for the last launch, in which ptxprobe brings out its results.
  double whole_time(unsigned long count) {
    const auto start = std::chrono::steady_clock::now();
    launch(count);
    check(cuCtxSynchronize());
    return Microseconds(std::chrono::steady_clock::now() - start).count() /
           static_cast<double>(count);
  }

  /// Filling `scratch` keeps the GPU busy while the first launch is being queued.
  double kernel_time(unsigned long count, CUdeviceptr scratch, size_t scratch_bytes) {
    const Event start;
    const Event stop;
    check(cuMemsetD8Async(scratch, 0, scratch_bytes, nullptr));
    start.record();
    launch(count);
    stop.record();
    check(cuCtxSynchronize());
    return stop.microseconds_since(start) / static_cast<double>(count);
  }

  /// Throws if the result is wrong.
  uint64_t checksum() const {
    const Words output = buffers_.back().read();
    verify(problem_, output);
    uint64_t hash = 0xcbf29ce484222325;
    for (const uint32_t word : output) hash = (hash ^ word) * 0x100000001b3;
    return hash;
  }

  void plant_nan() const {
    const uint32_t nan = 0x7FFF7FFF;  // As a float, and as two halves.
    check(cuMemcpyHtoD(buffers_.front().get() + sizeof nan * problem_.read_word, &nan, sizeof nan));
  }

 private:
  static constexpr size_t kMaxArguments = 8;

  void launch(unsigned long count) {
    for (unsigned long i = 0; i < count; ++i) {
      check(cuLaunchKernel(function_, problem_.grid_x, problem_.grid_y, 1, problem_.threads, 1, 1,
                           order_.shared_bytes, nullptr, pointers_.data(), nullptr));
    }
    launches_ += count;
  }

  Order order_;
  Problem problem_;
  std::string image_;
  CUfunction function_ = nullptr;
  std::deque<Buffer> buffers_;
  std::array<uint64_t, kMaxArguments> arguments_{};
  std::array<void*, kMaxArguments> pointers_{};
  unsigned long launches_ = 0;
};

/// On the whole device.
size_t gpu_bytes_in_use() {
  size_t free = 0;
  size_t total = 0;
  if (&cuMemGetInfo != nullptr) check(cuMemGetInfo(&free, &total));
  return total - free;
}

/// What this process shares with ptxprobe, which includes all that ptxprobe pins.
uint64_t shared_bytes_mapped() {
  uint64_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:ptxprobe") == std::string::npos) continue;
    bytes +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

void measure(const Order& order, const Effort& effort) {
  Workload workload(order);
  const size_t scratch_bytes = effort.scratch_bytes;
  CUdeviceptr scratch = 0;
  check(cuMemAlloc(&scratch, scratch_bytes));
  const size_t gpu_bytes_before = gpu_bytes_in_use();

  const double first = workload.whole_time(1);
  // The first launch from a call site costs the host more than the scratch fill hides. With single
  // launches that would show, so they get one more batch, which is dropped.
  const unsigned long dropped = effort.pause.count() != 0 ? 1 : 0;
  std::vector<std::pair<double, double>> times(dropped + effort.batches);
  for (auto& [kernel_time, whole_time] : times) {
    std::this_thread::sleep_for(effort.pause);
    kernel_time = workload.kernel_time(order.launches, scratch, scratch_bytes);
    std::this_thread::sleep_for(effort.pause);
    whole_time = workload.whole_time(order.launches);
  }
  std::string kernel;
  std::string whole;
  for (size_t batch = dropped; batch < times.size(); ++batch) {
    const std::string comma = batch == dropped ? "" : ",";
    kernel += comma + std::to_string(times[batch].first);
    whole += comma + std::to_string(times[batch].second);
  }
  const auto gpu_bytes = static_cast<int64_t>(gpu_bytes_in_use() - gpu_bytes_before);
  const uint64_t checksum = workload.checksum();
  if (effort.plants_nan) {
    workload.plant_nan();
    workload.whole_time(1);
  }
  check(cuMemFree(scratch));
  std::printf(R"({"workload":"%s","launches":%lu,"first":%f,"kernel":[%s],"whole":[%s],)"
              R"("checksum":"%016)" PRIx64 R"(","gpu_bytes":%)" PRId64 R"(,"shared_bytes":%)" PRIu64
              "}\n",
              order.name.c_str(), workload.launches(), first, kernel.c_str(), whole.c_str(),
              checksum, gpu_bytes, shared_bytes_mapped());
  std::fflush(stdout);
}

void print_device() {
  std::array<char, 256> name{};
  int major = 0;
  int minor = 0;
  int version = 0;
  check(cuDeviceGetName(name.data(), name.size() - 1, 0));
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  check(cuDriverGetVersion(&version));
  std::printf("{\"device\":\"%s\",\"sm\":%d,\"cuda\":\"%d.%d\"}\n", name.data(), 10 * major + minor,
              version / 1000, version % 1000 / 10);
}

}  // namespace
}  // namespace workloads

int main(int argc, char** argv) try {
  using namespace workloads;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto number = [&](size_t at) { return static_cast<uint32_t>(std::stoul(words.at(at))); };
  const sample::Context context;
  if (words.empty()) print_device();
  for (size_t at = 4; at < words.size(); at += 5) {
    measure({words[at], number(at + 1), number(at + 2), number(at + 3), words.at(at + 4)},
            {number(0), std::chrono::milliseconds(number(1)), number(2) != 0, number(3)});
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
