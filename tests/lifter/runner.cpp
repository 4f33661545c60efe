#include "tests/lifter/runner.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "lifter/check.h"
#include "lifter/joined_module.h"
#include "ptxparse/printer.h"
#include "support/subprocess.h"

namespace ptxprobe::lifter {
namespace {

constexpr size_t kBufferBytes = 16 << 20;

void require(CUresult status, std::string_view what) {
  if (status != CUDA_SUCCESS)
    throw std::runtime_error(
        fmt::format("{} failed with CUDA error {}", what, static_cast<int>(status)));
}

constexpr const char* kToolkitsPtxas = PTXPROBE_CUDA_BIN_DIR "/ptxas";

std::string run_ptxas(const char* ptxas, const std::string& ptx,
                      ptxparse::Architecture architecture,
                      const std::vector<std::string>& options) {
  std::vector<std::string> command = {ptxas, "-arch=" + architecture.name(), "-o", kToolOutput,
                                      kToolInput};
  command.insert(command.end(), options.begin(), options.end());
  ToolResult result = run_tool(command, ptx, std::chrono::minutes(10));
  if (!result.failure.empty()) throw std::runtime_error("ptxas: " + result.log.substr(0, 2000));
  return std::move(result.output);
}

}  // namespace

std::string assemble(const std::string& ptx, ptxparse::Architecture architecture,
                     const std::vector<std::string>& options) {
  return run_ptxas(kToolkitsPtxas, ptx, architecture, options);
}

std::string assemble_lifted(const std::string& ptx, ptxparse::Architecture architecture) {
  const char* other = std::getenv("PTXPROBE_TEST_PTXAS");
  return run_ptxas(other != nullptr ? other : kToolkitsPtxas, ptx, architecture, {});
}

void dump(const std::string& name, const std::string& text) {
  if (const char* folder = std::getenv("PTXPROBE_DUMP"))
    std::ofstream(std::string(folder) + '/' + name) << text;
}

const Nvdisasm& test_nvdisasm() {
  static const Nvdisasm kFound = [] {
    const std::optional<Nvdisasm> own =
        Nvdisasm::first_of({PTXPROBE_BINARY_DIR "/libexec/ptxprobe/nvdisasm"});
    return own ? *own : Nvdisasm::find().value();
  }();
  return kFound;
}

std::vector<LiftedModule> lift_modules(const std::vector<std::string>& cubins) {
  std::vector<std::vector<ptxparse::CubinKernel>> kernels;
  std::vector<std::string_view> codes;
  for (const std::string& cubin : cubins) {
    auto& own = kernels.emplace_back();
    for (const std::string& name : ptxparse::Cubin(cubin).kernels())
      codes.push_back(own.emplace_back(ptxparse::read_cubin_kernel(cubin, name).value()).code);
  }
  auto decoded = test_nvdisasm().decode(codes, ptxparse::Cubin(cubins.at(0)).architecture());
  auto next = decoded.begin();
  std::vector<LiftedModule> modules;
  for (const auto& own : kernels) {
    LiftedModule& lifted = modules.emplace_back();
    JoinedModule joined;
    for (const ptxparse::CubinKernel& kernel : own) {
      try {
        joined.add(annotated(lifted.kernels[kernel.name] = lift(kernel, std::move(*next++))), 0);
      } catch (const Unliftable& error) {
        lifted.refusals[kernel.name] = error.what();
      }
    }
    lifted.ptx = ptxparse::print(joined.module());
  }
  return modules;
}

Device::Device() {
  require(cuInit(0), "cuInit");
#if CUDA_VERSION >= 13000
  require(cuCtxCreate(&context_, nullptr, 0, 0), "making a context");
#else
  require(cuCtxCreate(&context_, 0, 0), "making a context");
#endif
  require(cuMemAlloc(&buffer_, kBufferBytes), "allocating");
  std::array<char, 256> name{};
  require(cuDeviceGetName(name.data(), name.size() - 1, 0), "asking for a name");
  if (std::string_view(name.data()).find("tand-in") != std::string_view::npos) return;
  int major = 0;
  int minor = 0;
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
  real_sm_ = 10 * major + minor;
}

Device::~Device() { cuCtxDestroy(context_); }

CUmodule Device::load(std::string image) {
  // The stand-in is an sm_90, and its interpreter is the same for every target.
  if (const size_t at = image.find(".target sm_1");
      at != std::string::npos && !image.starts_with("\177ELF"))
    image.replace(at, image.find('\n', at) - at, ".target sm_90");
  CUmodule module = nullptr;
  require(cuModuleLoadData(&module, image.c_str()), "loading");
  return module;
}

std::vector<uint32_t> Device::run(CUmodule module, const std::string& kernel, Size grid, Size block,
                                  uint32_t shared_bytes, std::vector<uint32_t> memory,
                                  std::vector<void*> other_parameters) const {
  CUfunction function = nullptr;
  CUdeviceptr buffer = buffer_;
  other_parameters.insert(other_parameters.begin(), &buffer);
  require(cuModuleGetFunction(&function, module, kernel.c_str()), "looking up " + kernel);
  require(cuMemcpyHtoD(buffer, memory.data(), 4 * memory.size()), "copying");
  require(cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                         shared_bytes, nullptr, other_parameters.data(), nullptr),
          "launching " + kernel);
  require(cuMemcpyDtoH(memory.data(), buffer, 4 * memory.size()), "running " + kernel);
  return memory;
}

}  // namespace ptxprobe::lifter
