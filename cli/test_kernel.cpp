#include "cli/test_kernel.h"

#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "cli/driver_library.h"
#include "support/subprocess.h"

namespace ptxprobe::cli {
namespace {

constexpr unsigned kThreads = 64;
constexpr std::chrono::seconds kTimeout{120};

// Each thread stores its index.
constexpr const char* kPtx = R"(.version 6.3
.target sm_75
.address_size 64
.visible .entry ptxprobe_doctor(.param .u64 out) {
  .reg .b32 %index;
  .reg .b64 %address;
  ld.param.u64 %address, [out];
  mov.u32 %index, %tid.x;
  mad.wide.u32 %address, %index, 4, %address;
  st.global.u32 [%address], %index;
  ret;
}
)";

// Events pass through the rings, and aggregates through the flush kernel.
constexpr const char* kProbe = "at: store, capture: [value], aggregate: {total: sum(value)}";

/// What is wrong with the JSON lines and the messages of a run.
std::optional<std::string> fault_in(const std::string& log) {
  using nlohmann::json;
  uint64_t from_events = 0;
  uint64_t from_counters = 0;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    const json object = json::parse(line, nullptr, false);
    if (!object.is_object()) continue;
    if (object.at("type") == "event")
      from_events += object.at("fields").at("value").get<uint64_t>();
    if (object.at("type") == "aggregate") from_counters = object.at("values").at("total");
    if (object.at("type") == "summary" && !object.at("skipped").empty()) {
      const json& skipped = object.at("skipped").front();
      return fmt::format("it ran unprobed ({}): {}", skipped.value("reason", ""),
                         skipped.value("detail", ""));
    }
  }
  constexpr uint64_t kTotal = kThreads * (kThreads - 1) / 2;
  if (from_events == kTotal && from_counters == kTotal) return std::nullopt;
  return fmt::format("its stores add up to {}, but the events gave {} and the counters {}", kTotal,
                     from_events, from_counters);
}

}  // namespace

void launch_test_kernel(int device) {
  const DriverLibrary driver;
  if (!driver) throw std::runtime_error("no NVIDIA driver was found");
  const auto must = [&](const char* name, auto... arguments) {
    if (const int status = driver.call(name, arguments...)) {
      throw std::runtime_error(fmt::format("{} gave {}", name, driver.error_name(status)));
    }
  };
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr out = 0;
  std::array<uint32_t, kThreads> stored{};
  std::array<void*, 1> parameters = {&out};
  must("cuInit", 0U);
  must("cuDevicePrimaryCtxRetain", &context, device);
  must("cuCtxSetCurrent", context);
  must("cuModuleLoadData", &module, kPtx);
  must("cuModuleGetFunction", &kernel, module, "ptxprobe_doctor");
  must("cuMemAlloc_v2", &out, sizeof stored);
  must("cuLaunchKernel", kernel, 1U, 1U, 1U, kThreads, 1U, 1U, 0U, CUstream(), parameters.data(),
       nullptr);
  must("cuMemcpyDtoH_v2", stored.data(), out, sizeof stored);
  std::array<uint32_t, kThreads> expected{};
  std::iota(expected.begin(), expected.end(), 0);
  if (stored != expected) throw std::runtime_error("the kernel stored wrong values");
}

std::optional<std::string> probe_test_kernel(int device, const std::string& assembler) {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  const ToolResult run =
      run_tool({self, "--assembler", assembler, "--format", "json", "-o", "-", "-e", kProbe, "--",
                self, "doctor", "--test-kernel", std::to_string(device)},
               {}, kTimeout);
  if (run.failure.empty()) return fault_in(run.log);
  return fmt::format("the run {}: {}", run.failure, run.log.substr(0, run.log.find('\n')));
}

}  // namespace ptxprobe::cli
