#include "runtime/agent/profile/cupti.h"

#include <dlfcn.h>

#include "runtime/agent/driver.h"

namespace ptxprobe::agent {
namespace {

constexpr const char* kInstallCupti =
    "install the CUDA toolkit's CUPTI (12.6 or later, and no newer than the driver), or set "
    "PTXPROBE_CUPTI to the path of its libcupti.so";

}  // namespace

Cupti::Cupti(const std::vector<std::string>& paths) {
  // Two copies in one process would each try to be the driver's only tool.
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (library_ == nullptr) library_ = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  }
  for (const std::string& path : paths) {
    if (library_ == nullptr) library_ = dlopen(path.c_str(), RTLD_LAZY);
  }
  dlerror();  // Clears the agent's own failed look-ups.
  if (library_ == nullptr) throw CuptiError(std::string("CUPTI was not found; ") + kInstallCupti);
}

void* Cupti::function(const char* name) const {
  if (void* found = real_dlsym()(library_, name)) return found;
  dlerror();
  throw CuptiError(std::string("this CUPTI lacks ") + name + "; " + kInstallCupti);
}

void Cupti::check(const char* name, CUptiResult result) const {
  switch (result) {
    case CUPTI_SUCCESS: return;
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
      throw CuptiError(
          "this user may not read the GPU's counters; run as root, or load the nvidia module with "
          "NVreg_RestrictProfilingToAdminUsers=0");
    case CUPTI_ERROR_HARDWARE_BUSY:
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      throw CuptiError(
          "another profiler has CUPTI or this GPU's counters; run without it, or pause DCGM with "
          "`dcgmi profile --pause`");
    default: break;
  }
  const char* text = "an unknown error";
  PTXPROBE_TRY_CUPTI(*this, cuptiGetResultString, result, &text);
  throw CuptiError(
      std::string(name) + " gave " + text +
      "; check that CUPTI supports this GPU and driver, and that no other profiler runs");
}

}  // namespace ptxprobe::agent
