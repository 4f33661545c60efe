// The NVIDIA driver, for the commands that must also work without one.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <string>

namespace ptxprobe::cli {

/// It is never unloaded, since the driver's threads outlive any call.
class DriverLibrary {
 public:
  explicit operator bool() const { return handle_ != nullptr; }

  /// Calls a function that returns a status, of which 0 is success.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  }

  std::string error_name(int status) const {
    const char* name = nullptr;
    call("cuGetErrorName", status, &name);
    return name != nullptr ? name : "error " + std::to_string(status);
  }

 private:
  void* handle_ = dlopen("libcuda.so.1", RTLD_LAZY);
};

}  // namespace ptxprobe::cli
