// Error checks, a context and device memory for programs on the CUDA driver API.
#pragma once

#include <cuda.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "samples/common/report.h"

namespace sample {

/// Ends the program, naming the caller's line, unless `status` is success.
inline void check(CUresult status, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (status == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(status, &name);
  std::fprintf(stderr, "%s:%d: %s\n", file, line, name != nullptr ? name : "unknown CUDA error");
  std::exit(1);
}

/// The path of `name` in share/ptxprobe, for a program in libexec/ptxprobe.
inline std::string data_path(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../../share/ptxprobe" /
         name;
}

/// The contents of that file.
inline std::string read_data(const std::string& name) {
  std::ifstream in(data_path(name), std::ios::binary);
  require(in.is_open(), (data_path(name) + " can be read").c_str());
  return {std::istreambuf_iterator<char>(in), {}};
}

/// Keeps the first device's primary context current.
class Context {
 public:
  Context() {
    check(cuInit(0));
    check(cuDeviceGet(&device_, 0));
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, device_));
    check(cuCtxSetCurrent(context));
  }
  ~Context() { cuDevicePrimaryCtxRelease(device_); }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

 private:
  CUdevice device_ = 0;
};

/// A module loaded from PTX text.
class Module {
 public:
  explicit Module(const std::string& ptx) { check(cuModuleLoadData(&module_, ptx.c_str())); }
  ~Module() { cuModuleUnload(module_); }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  CUfunction function(const char* kernel) const {
    CUfunction found = nullptr;
    check(cuModuleGetFunction(&found, module_, kernel));
    return found;
  }

  /// Runs `kernel` on a one-dimensional grid and waits for it.
  template <class... Arguments>
  void run(const char* kernel, unsigned blocks, unsigned threads, Arguments... arguments) const {
    void* pointers[] = {&arguments...};
    check(cuLaunchKernel(function(kernel), blocks, 1, 1, threads, 1, 1, 0, nullptr, pointers,
                         nullptr));
    check(cuCtxSynchronize());
  }

 private:
  CUmodule module_ = nullptr;
};

/// An array in device memory, whose address is noted under `name`.
template <class T>
class DriverBuffer {
 public:
  DriverBuffer(const char* name, const std::vector<T>& values) : count_(values.size()) {
    check(cuMemAlloc(&address_, count_ * sizeof(T)));
    check(cuMemcpyHtoD(address_, values.data(), count_ * sizeof(T)));
    note(name, address_);
  }
  /// `count` zeros.
  DriverBuffer(const char* name, std::size_t count) : DriverBuffer(name, std::vector<T>(count)) {}
  ~DriverBuffer() { cuMemFree(address_); }
  DriverBuffer(const DriverBuffer&) = delete;
  DriverBuffer& operator=(const DriverBuffer&) = delete;

  CUdeviceptr get() const { return address_; }

  /// Copies the array out.
  std::vector<T> read() const {
    std::vector<T> values(count_);
    check(cuMemcpyDtoH(values.data(), address_, count_ * sizeof(T)));
    return values;
  }

 private:
  CUdeviceptr address_ = 0;
  std::size_t count_;
};

}  // namespace sample
