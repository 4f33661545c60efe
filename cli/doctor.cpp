// `ptxprobe doctor`: looks for everything that `run` needs, and says what to fix.
#include <dlfcn.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <optional>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/driver_library.h"
#include "cli/messages.h"
#include "cli/test_kernel.h"
#include "injector/assemble/ptxas.h"
#include "injector/code/nvrtc.h"
#include "injector/service/disk_cache.h"
#include "lifter/nvdisasm.h"
#include "session/profile/profiling.h"
#include "support/files.h"
#include "support/text.h"

namespace ptxprobe::cli {
namespace {

/// The oldest for which CUDA 13 builds the flush kernel.
constexpr int kOldestSm = 75;

class Checklist {
 public:
  void good(std::string_view subject, std::string_view found) { add("ok", subject, found); }

  /// Something that `run` works without.
  void note(std::string_view subject, std::string_view found) { add("note", subject, found); }

  void problem(std::string_view subject, std::string_view found, std::string_view fix) {
    add("PROBLEM", subject, found);
    add("", "", fmt::format("fix: {}", fix));
    ++problems_;
  }

  bool has_problems() const { return problems_ != 0; }

  /// Returns the exit status.
  int print() const {
    write_output("-", text_ + (problems_ == 0 ? "\n`ptxprobe run` has what it needs.\n"
                                              : "\n`ptxprobe run` cannot work until that is fixed. "
                                                "`check`, `list` and `rewrite` need no GPU.\n"));
    return problems_ == 0 ? 0 : kBadInput;
  }

 private:
  void add(std::string_view state, std::string_view subject, std::string_view text) {
    text_ += fmt::format("{:<8} {:<9} {}\n", state, subject, printable(text));
  }

  std::string text_;
  int problems_ = 0;
};

/// Returns the first that can be probed.
std::optional<int> check_gpus(const DriverLibrary& driver, Checklist& checks) {
  int count = 0;
  int status = driver.call("cuInit", 0U);
  if (status == CUDA_SUCCESS) status = driver.call("cuDeviceGetCount", &count);
  std::optional<int> usable;
  for (int index = 0; index < count; ++index) {
    CUdevice device = 0;
    std::array<char, 256> name{};
    int major = 0;
    int minor = 0;
    driver.call("cuDeviceGet", &device, index);
    driver.call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
    driver.call("cuDeviceGetAttribute", &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device);
    driver.call("cuDeviceGetAttribute", &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device);
    const std::string subject = fmt::format("GPU {}", index);
    const std::string found = fmt::format("{}, sm_{}{}", name.data(), major, minor);
    if (major * 10 + minor >= kOldestSm) {
      checks.good(subject, found);
      usable = usable.value_or(index);
    } else {
      checks.note(subject, found + ": too old to probe");
    }
  }
  if (count == 0) {
    checks.problem(
        "GPU", status == CUDA_SUCCESS ? "none" : "none: " + driver.error_name(status),
        "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; start a container with --gpus all");
  } else if (!usable) {
    checks.problem("GPU", "none is new enough", fmt::format("use sm_{} or later", kOldestSm));
  }
  return usable;
}

/// Returns the newest CUDA release that the driver supports.
std::optional<ptxparse::Version> check_driver(const DriverLibrary& driver, Checklist& checks) {
  int number = 0;
  if (!driver || driver.call("cuDriverGetVersion", &number) != CUDA_SUCCESS) {
    checks.problem("driver", driver ? "libcuda.so.1 does not answer" : dlerror(),
                   "install the NVIDIA driver, or put its libcuda.so.1 on LD_LIBRARY_PATH; "
                   "start a container with --gpus all");
    return std::nullopt;
  }
  const ptxparse::Version release{number / 1000U, number % 1000U / 10};
  checks.good("driver", fmt::format("supports CUDA {}.{}", release.major, release.minor));
  return release;
}

void check_ptxas(const std::string& assembler, std::optional<ptxparse::Version> driver,
                 Checklist& checks) {
  std::optional<injector::Ptxas> ptxas;
  try {
    ptxas = injector::select_ptxas(assembler, driver);
  } catch (const std::runtime_error& error) {
    checks.problem("ptxas", error.what(), "give --assembler the path of a ptxas, or auto");
    return;
  }
  if (!ptxas) {
    checks.note(
        "ptxas",
        "not found, so the driver assembles probed kernels, and those whose rounding has to be "
        "checked need a ptxas among the program's Python packages; to use one, put it on PATH or "
        "set CUDA_HOME");
    return;
  }
  const std::string found =
      fmt::format("{}, CUDA {}.{}", ptxas->path(), ptxas->release().major, ptxas->release().minor);
  if (!ptxas->suits(driver)) {
    checks.note("ptxas",
                found + ": newer than the driver, which so assembles probed kernels itself");
  } else {
    checks.good("ptxas", found);
  }
}

void check_nvdisasm(Checklist& checks) try {
  if (const std::optional<lifter::Nvdisasm> nvdisasm = lifter::Nvdisasm::find()) {
    checks.good("nvdisasm", nvdisasm->path());
  } else {
    checks.note("nvdisasm", fmt::format("not found, so kernels without PTX are probed only if the "
                                        "program's Python packages have one; {}",
                                        lifter::kHowToGetNvdisasm));
  }
} catch (const std::runtime_error& error) {
  checks.problem("nvdisasm", error.what(), "correct or unset PTXPROBE_NVDISASM");
}

void check_nvrtc(Checklist& checks) {
  const std::optional<injector::Nvrtc> nvrtc = injector::Nvrtc::find();
  if (nvrtc) {
    checks.good("NVRTC", fmt::format("{}, CUDA {}.{}", nvrtc->path(), nvrtc->release().major,
                                     nvrtc->release().minor));
  } else {
    checks.note("NVRTC", fmt::format("not found, so probes cannot have `code`; {}",
                                     injector::kHowToGetNvrtc));
  }
}

void check_cupti(Checklist& checks) {
  for (const std::string& path : session::cupti_paths()) {
    if (dlopen(path.c_str(), RTLD_LAZY) != nullptr) return checks.good("CUPTI", path);
  }
  checks.note("CUPTI",
              "not found, so there are stalls and counters only if the program has loaded its own; "
              "install the CUDA toolkit's, or set PTXPROBE_CUPTI to the path of a libcupti.so");
}

void check_cache(Checklist& checks) {
  const injector::DiskCache cache = injector::DiskCache::from_environment();
  if (const std::optional<std::string> refusal = cache.refusal()) {
    checks.note("cache", "not used: " + *refusal);
  } else if (!cache.is_on()) {
    checks.note("cache", "off, so each run assembles its probed kernels anew");
  } else if (!cache.is_writable()) {
    checks.note("cache", fmt::format("cannot write to {}; set PTXPROBE_CACHE_DIR to another folder",
                                     cache.folder().string()));
  } else {
    const injector::DiskCache::Usage usage = cache.usage();
    checks.good("cache", fmt::format("{}: {} in {} of at most {} KiB", cache.folder().string(),
                                     counted(usage.entries, "entry", "entries"), usage.bytes >> 10,
                                     cache.max_bytes() >> 10));
  }
}

void check_installation(Checklist& checks) {
  constexpr const char* kReinstall =
      "install with `cmake --install`, and move bin/, lib/ and share/ only together";
  const std::string agent = agent_folder() / "libptxprobe-agent.so";
  if (access(agent.c_str(), R_OK) == 0) {
    checks.good("agent", agent);
  } else {
    checks.problem("agent", agent + " is missing", kReinstall);
  }
  if (const size_t count = builtins().size()) {
    checks.good("built-ins", counted(count, "spec"));
  } else {
    checks.note("built-ins", fmt::format("none, so -p cannot be used; {}", kReinstall));
  }
}

void check_probing(int device, const std::string& assembler, Checklist& checks) {
  if (const std::optional<std::string> fault = probe_test_kernel(device, assembler)) {
    checks.problem("probing", fmt::format("a test kernel failed on GPU {}: {}", device, *fault),
                   "try --assembler driver; see that the GPU has free memory, and that the driver "
                   "is as new as the toolkit that built ptxprobe");
  } else {
    checks.good("probing", fmt::format("a probed kernel gave the right answers on GPU {}", device));
  }
}

}  // namespace

int execute(const DoctorCommand& command) {
  if (command.test_kernel_device) {
    launch_test_kernel(*command.test_kernel_device);
    return 0;
  }
  Checklist checks;
  const DriverLibrary driver;
  const std::optional<ptxparse::Version> release = check_driver(driver, checks);
  const std::optional<int> device = release ? check_gpus(driver, checks) : std::nullopt;
  check_ptxas(command.assembler, release, checks);
  check_nvdisasm(checks);
  check_nvrtc(checks);
  check_cupti(checks);
  check_cache(checks);
  check_installation(checks);
  if (device && !checks.has_problems()) check_probing(*device, command.assembler, checks);
  return checks.print();
}

}  // namespace ptxprobe::cli
