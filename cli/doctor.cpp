// `ptxprobe doctor`: looks for everything that `run` needs, and says what to fix.
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <optional>

#include "cli/cache/disk_cache.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/report/text_values.h"
#include "injector/assemble/ptxas.h"
#include "injector/code/nvrtc.h"

namespace ptxprobe::cli {
namespace {

/// Probe code relies on independent thread scheduling and the memory model that came with it.
constexpr int kOldestMajor = 7;

class Findings {
 public:
  void good(std::string_view subject, std::string_view found) { add("ok", subject, found); }

  /// Something that `run` works without.
  void note(std::string_view subject, std::string_view found) { add("note", subject, found); }

  void problem(std::string_view subject, std::string_view found, std::string_view fix) {
    add("PROBLEM", subject, found);
    add("", "", fmt::format("fix: {}", fix));
    ++problems_;
  }

  /// Returns the exit status.
  int print() const {
    write_output("-", text_ + (problems_ == 0 ? "\n`ptxprobe run` has what it needs.\n"
                                              : "\n`ptxprobe run` cannot work until that is fixed. "
                                                "`check`, `list` and `rewrite` need no GPU.\n"));
    return problems_ == 0 ? 0 : kBadInput;
  }

 private:
  void add(std::string_view verdict, std::string_view subject, std::string_view text) {
    text_ += fmt::format("{:<8} {:<9} {}\n", verdict, subject, text);
  }

  std::string text_;
  int problems_ = 0;
};

/// A shared library. It is never unloaded, since the driver's threads outlive any call.
class Library {
 public:
  explicit Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {}

  explicit operator bool() const { return handle_ != nullptr; }

  /// Calls a C function that returns a status, of which 0 is success.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  }

 private:
  void* handle_;
};

std::string error_name(const Library& driver, int status) {
  const char* name = nullptr;
  driver.call("cuGetErrorName", status, &name);
  return name != nullptr ? name : fmt::format("error {}", status);
}

void check_gpus(const Library& driver, Findings& findings) {
  int count = 0;
  int status = driver.call("cuInit", 0U);
  if (status == CUDA_SUCCESS) status = driver.call("cuDeviceGetCount", &count);
  int usable = 0;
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
    if (major >= kOldestMajor) {
      findings.good(subject, found);
      ++usable;
    } else {
      findings.note(subject, found + ": too old to probe");
    }
  }
  if (count == 0) {
    findings.problem(
        "GPU", status == CUDA_SUCCESS ? "none" : "none: " + error_name(driver, status),
        "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; start a container with --gpus all");
  } else if (usable == 0) {
    findings.problem("GPU", "none is new enough", fmt::format("use sm_{}0 or later", kOldestMajor));
  }
}

/// Returns the newest CUDA release that the driver supports.
std::optional<ptxparse::Version> check_driver(Findings& findings) {
  const Library driver("libcuda.so.1");
  int number = 0;
  if (!driver || driver.call("cuDriverGetVersion", &number) != CUDA_SUCCESS) {
    findings.problem("driver", driver ? "libcuda.so.1 does not answer" : dlerror(),
                     "install the NVIDIA driver, or put its libcuda.so.1 on LD_LIBRARY_PATH; "
                     "start a container with --gpus all");
    return std::nullopt;
  }
  const ptxparse::Version release{number / 1000U, number % 1000U / 10};
  findings.good("driver", fmt::format("supports CUDA {}.{}", release.major, release.minor));
  check_gpus(driver, findings);
  return release;
}

void check_ptxas(const std::string& assembler, std::optional<ptxparse::Version> driver,
                 Findings& findings) {
  std::optional<injector::Ptxas> ptxas;
  try {
    ptxas = injector::select_ptxas(assembler);
  } catch (const std::runtime_error& error) {
    findings.problem("ptxas", error.what(), "give --assembler the path of a ptxas, or auto");
    return;
  }
  if (!ptxas) {
    findings.note("ptxas",
                  "not found, so the driver assembles probed kernels and spills go unreported; "
                  "to use one, put it on PATH or set CUDA_HOME");
    return;
  }
  const std::string found =
      fmt::format("{}, CUDA {}.{}", ptxas->path(), ptxas->release().major, ptxas->release().minor);
  if (driver && ptxas->release().major > driver->major) {
    findings.note("ptxas", found + ": newer than the driver; consider --assembler driver");
  } else {
    findings.good("ptxas", found);
  }
}

void check_nvrtc(Findings& findings) {
  const std::optional<injector::Nvrtc> nvrtc = injector::Nvrtc::find();
  if (nvrtc) {
    findings.good("NVRTC", fmt::format("{}, CUDA {}.{}", nvrtc->path(), nvrtc->release().major,
                                       nvrtc->release().minor));
  } else {
    findings.note("NVRTC", fmt::format("not found, so probes cannot have `code`; {}",
                                       injector::kHowToGetNvrtc));
  }
}

void check_cache(Findings& findings) {
  const DiskCache cache = DiskCache::from_environment();
  if (const std::optional<std::string> refusal = cache.refusal()) {
    findings.note("cache", "not used: " + *refusal);
  } else if (!cache.is_on()) {
    findings.note("cache", "off, so each run assembles its probed kernels anew");
  } else if (!cache.is_writable()) {
    findings.note("cache",
                  fmt::format("cannot write to {}; set PTXPROBE_CACHE_DIR to another folder",
                              cache.folder().string()));
  } else {
    const DiskCache::Usage usage = cache.usage();
    findings.good("cache", fmt::format("{}: {} in {} of at most {} KiB", cache.folder().string(),
                                       counted(usage.entries, "twin"), usage.bytes >> 10,
                                       cache.max_bytes() >> 10));
  }
}

void check_installation(Findings& findings) {
  constexpr const char* kReinstall =
      "install with `cmake --install`, and move bin/, lib/ and share/ only together";
  const std::string agent = install_root() / "lib/ptxprobe/libptxprobe-agent.so";
  if (access(agent.c_str(), R_OK) == 0) {
    findings.good("agent", agent);
  } else {
    findings.problem("agent", agent + " is missing", kReinstall);
  }
  if (const size_t count = builtins().size()) {
    findings.good("built-ins", counted(count, "spec"));
  } else {
    findings.note("built-ins", fmt::format("none, so -p cannot be used; {}", kReinstall));
  }
}

}  // namespace

int execute(const DoctorCommand& command) {
  Findings findings;
  const std::optional<ptxparse::Version> driver = check_driver(findings);
  check_ptxas(command.assembler, driver, findings);
  check_nvrtc(findings);
  check_cache(findings);
  check_installation(findings);
  return findings.print();
}

}  // namespace ptxprobe::cli
