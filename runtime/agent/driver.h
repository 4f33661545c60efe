// The CUDA driver functions that the agent itself calls, and scopes for making such calls.
#pragma once

#include <cuda.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "runtime/agent/launch_gate.h"
#include "runtime/agent/utilities.h"

namespace ptxprobe::agent {

/// The C library's dlsym, which the agent's hook of the same name hides.
using Dlsym = void* (*)(void*, const char*) noexcept;
Dlsym real_dlsym() noexcept;
/// The driver's own function, even if its symbol has been redirected to a hook. May be null.
void* driver_function(void* library, const char* symbol);

/// Makes the program's own call.
using Proceed = std::function<CUresult()>;

/// A call that the agent needed has failed.
class DriverError : public std::runtime_error {
 public:
  DriverError(const char* call, CUresult result)
      : std::runtime_error(std::string(call) + " gave CUDA error " + std::to_string(result) +
                           (result == CUDA_ERROR_OUT_OF_MEMORY ? " (out of memory)" : "")) {}
};

/// One exported function of the driver. If it is missing, calling it gives an error.
template <class... Parameters>
class Call {
 public:
  Call(void* library, const char* name)
      : name_(name),
        function_(reinterpret_cast<CUresult (*)(Parameters...)>(driver_function(library, name))) {}

  CUresult operator()(Parameters... arguments) const {
    const LaunchGate::Pass pass(name_);
    return function_ != nullptr ? function_(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
  }
  /// Whether the call succeeded.
  bool ok(Parameters... arguments) const { return (*this)(arguments...) == CUDA_SUCCESS; }
  /// Throws DriverError unless the call succeeds.
  void must(Parameters... arguments) const {
    if (const CUresult result = (*this)(arguments...); result != CUDA_SUCCESS) {
      throw DriverError(name_, result);
    }
  }
  /// As must(), and returns the output parameter, which is the first or else the last.
  template <class Output, class... Inputs>
  Output get(Inputs... inputs) const {
    Output output{};
    if constexpr (std::is_invocable_v<decltype(function_), Output*, Inputs...>) {
      must(&output, inputs...);
    } else {
      must(inputs..., &output);
    }
    return output;
  }

 private:
  const char* name_;
  CUresult (*function_)(Parameters...);
};

/// Bound straight to libcuda.so.1, so none of these passes through a hook.
struct Driver {
  void* library;

  // clang-format off
  Call<int*> device_count{library, "cuDeviceGetCount"};
  Call<int*, CUdevice_attribute, CUdevice> device_attribute{library, "cuDeviceGetAttribute"};
  Call<CUcontext*, CUdevice> retain_primary{library, "cuDevicePrimaryCtxRetain"};
  Call<CUdevice> release_primary{library, "cuDevicePrimaryCtxRelease_v2"};
  Call<CUdevice, unsigned*, int*> primary_state{library, "cuDevicePrimaryCtxGetState"};

  Call<CUcontext*> current_context{library, "cuCtxGetCurrent"};
  Call<CUcontext> push_context{library, "cuCtxPushCurrent_v2"};
  Call<CUcontext*> pop_context{library, "cuCtxPopCurrent_v2"};
  Call<CUdevice*> context_device{library, "cuCtxGetDevice"};
  Call<> synchronize_context{library, "cuCtxSynchronize"};
  Call<size_t*, CUlimit> get_limit{library, "cuCtxGetLimit"};
  Call<CUlimit, size_t> set_limit{library, "cuCtxSetLimit"};
  Call<int*, int*> priority_range{library, "cuCtxGetStreamPriorityRange"};

  Call<CUstream*, unsigned, int> create_stream{library, "cuStreamCreateWithPriority"};
  Call<CUstream> destroy_stream{library, "cuStreamDestroy_v2"};
  Call<CUstream, CUcontext*> stream_context{library, "cuStreamGetCtx"};
  Call<CUstream, unsigned*> stream_flags{library, "cuStreamGetFlags"};
  Call<CUstream, unsigned long long*> stream_id{library, "cuStreamGetId"};
  Call<CUstream> query_stream{library, "cuStreamQuery"};
  Call<CUstream> synchronize_stream{library, "cuStreamSynchronize"};
  Call<CUstream, CUstreamCaptureStatus*> capture_status{library, "cuStreamIsCapturing"};
  Call<CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*> capture_info{library, "cuStreamGetCaptureInfo_v2"};

  Call<CUdeviceptr*, size_t> allocate{library, "cuMemAlloc_v2"};
  Call<CUdeviceptr*, size_t, unsigned> allocate_managed{library, "cuMemAllocManaged"};
  Call<CUdeviceptr> free{library, "cuMemFree_v2"};
  Call<void*, size_t, unsigned> pin{library, "cuMemHostRegister_v2"};
  Call<void*> unpin{library, "cuMemHostUnregister"};
  Call<CUdeviceptr*, void*, unsigned> pinned_address{library, "cuMemHostGetDevicePointer_v2"};
  Call<CUdeviceptr, unsigned char, size_t, CUstream> fill{library, "cuMemsetD8Async"};
  Call<CUdeviceptr, const void*, size_t, CUstream> upload{library, "cuMemcpyHtoDAsync_v2"};

  Call<CUmodule*, const void*, unsigned, CUjit_option*, void**> load_module{library, "cuModuleLoadDataEx"};
  Call<unsigned, CUjit_option*, void**, CUlinkState*> begin_link{library, "cuLinkCreate_v2"};
  Call<CUlinkState, CUjitInputType, void*, size_t, const char*, unsigned, CUjit_option*, void**> add_to_link{library, "cuLinkAddData_v2"};
  Call<CUlinkState, void**, size_t*> complete_link{library, "cuLinkComplete"};
  Call<CUlinkState> end_link{library, "cuLinkDestroy"};
  Call<CUmodule> unload_module{library, "cuModuleUnload"};
  Call<CUfunction*, CUmodule, const char*> module_function{library, "cuModuleGetFunction"};
  Call<CUdeviceptr*, size_t*, CUmodule, const char*> module_global{library, "cuModuleGetGlobal_v2"};
  Call<CUdeviceptr*, size_t*, CUlibrary, const char*> library_global{library, "cuLibraryGetGlobal"};
  Call<CUdeviceptr*, size_t*, CUlibrary, const char*> library_managed{library, "cuLibraryGetManaged"};
  Call<CUfunction*, CUkernel> kernel_function{library, "cuKernelGetFunction"};
  Call<int*, CUfunction_attribute, CUfunction> function_attribute{library, "cuFuncGetAttribute"};
  Call<CUfunction, CUfunction_attribute, int> set_function_attribute{library, "cuFuncSetAttribute"};
  Call<CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
       void**, void**> launch{library, "cuLaunchKernel"};

  // The agent works without the rest.
  Call<char*, int, CUdevice> pci_bus_id{library, "cuDeviceGetPCIBusId"};
  Call<const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*> entry_point{library, "cuGetProcAddress_v2"};
  Call<CUcontext, unsigned long long*> context_id{library, "cuCtxGetId"};
  Call<CUcontext*, CUgreenCtx> context_of_green{library, "cuCtxFromGreenCtx"};
  Call<CUstream, CUcontext*, CUgreenCtx*> stream_contexts{library, "cuStreamGetCtx_v2"};
  Call<CUstreamCaptureMode*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Call<int*, CUfunction, int, size_t> occupancy{library, "cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  Call<CUfunction, CUfunc_cache> set_cache_preference{library, "cuFuncSetCacheConfig"};
  Call<CUfunction> load_function{library, "cuFuncLoad"};
  Call<unsigned*, CUmodule> function_count{library, "cuModuleGetFunctionCount"};
  Call<unsigned*, CUlibrary> kernel_count{library, "cuLibraryGetKernelCount"};
  Call<CUmodule*, CUfunction> function_module{library, "cuFuncGetModule"};
  Call<const char**, CUfunction> function_name{library, "cuFuncGetName"};
  Call<CUlibrary*, CUkernel> kernel_library{library, "cuKernelGetLibrary"};
  Call<const char**, CUkernel> kernel_name{library, "cuKernelGetName"};
  Call<CUkernel*, CUlibrary, const char*> library_kernel{library, "cuLibraryGetKernel"};
  Call<unsigned, CUpointer_attribute*, void**, CUdeviceptr> pointer_attributes{library, "cuPointerGetAttributes"};
  Call<void*, CUdeviceptr, size_t, CUstream> download{library, "cuMemcpyDtoHAsync_v2"};
  Call<CUevent*, unsigned> create_event{library, "cuEventCreate"};
  Call<CUevent> destroy_event{library, "cuEventDestroy_v2"};
  Call<CUevent, CUstream> record_event{library, "cuEventRecord"};
  Call<CUevent> query_event{library, "cuEventQuery"};
  Call<float*, CUevent, CUevent> event_time{library, "cuEventElapsedTime"};
  Call<CUgraph, CUgraphNode*, size_t*> graph_nodes{library, "cuGraphGetNodes"};
  Call<CUgraphNode, CUgraphNodeType*> node_type{library, "cuGraphNodeGetType"};
  Call<CUgraphNode, CUDA_KERNEL_NODE_PARAMS*> node_kernel{library, "cuGraphKernelNodeGetParams_v2"};
  Call<CUgraphNode, CUgraph*> node_graph{library, "cuGraphChildGraphNodeGetGraph"};
  Call<CUgraphNode, CUgraphNode*, CUgraphEdgeData*, size_t*> node_dependencies{library, "cuGraphNodeGetDependencies_v2"};
  Call<CUgraphNode, CUkernelNodeAttrID, CUkernelNodeAttrValue*> node_attribute{library, "cuGraphKernelNodeGetAttribute"};
  Call<CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*> set_node_kernel{library, "cuGraphExecKernelNodeSetParams_v2"};
  Call<CUgraph> destroy_graph{library, "cuGraphDestroy"};
  Call<CUfunction, size_t, size_t*, size_t*> function_parameter{library, "cuFuncGetParamInfo"};
  Call<CUkernel, size_t, size_t*, size_t*> kernel_parameter{library, "cuKernelGetParamInfo"};
  // clang-format on
};

/// This thread's context, or null.
inline CUcontext current_context(const Driver& driver) {
  CUcontext context = nullptr;
  return driver.current_context.ok(&context) ? context : nullptr;
}

inline bool is_primary_active(const Driver& driver, CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return driver.primary_state.ok(device, &flags, &active) && active != 0;
}

/// The primary context under the stream's green context, or null if it is in none. The two share
/// code and memory, and synchronising the primary one waits for both.
inline CUcontext primary_of_green(const Driver& driver, CUstream stream) {
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  const bool is_green = driver.stream_contexts.ok(stream, &primary, &green) && green != nullptr;
  return is_green ? primary : nullptr;
}

/// Distinguishes a context from later ones with the same handle, which a primary context always
/// reuses.
class ContextIdentity {
 public:
  ContextIdentity(const Driver& driver, CUcontext handle) : driver_(&driver), handle_(handle) {
    if (unsigned long long id = 0; driver.context_id.ok(handle, &id)) id_ = id;
  }

  CUcontext handle() const { return handle_; }
  /// False if the driver says that the handle now means another context, or none.
  bool is_alive() const {
    if (!id_) return true;
    unsigned long long id = 0;
    const CUresult result = driver_->context_id(handle_, &id);
    if (result == CUDA_SUCCESS) return id == *id_;
    return result != CUDA_ERROR_CONTEXT_IS_DESTROYED && result != CUDA_ERROR_INVALID_CONTEXT;
  }

 private:
  const Driver* driver_;
  CUcontext handle_;
  std::optional<unsigned long long> id_;
};

/// Makes a context current for a while. Throws DriverError.
class ContextScope : NonCopyable {
 public:
  ContextScope(const Driver& driver, CUcontext context)
      : driver_(driver), pushed_(current_context(driver) != context) {
    if (pushed_) driver_.push_context.must(context);
  }

  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) driver_.pop_context(&popped);
  }

 private:
  const Driver& driver_;
  bool pushed_;
};

/// Lets this thread allocate and synchronise without invalidating a stream capture that is under
/// way.
class RelaxedCapture : NonCopyable {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) {
    driver_.exchange_capture_mode(&mode_);
  }
  ~RelaxedCapture() { driver_.exchange_capture_mode(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// ContextScope and RelaxedCapture, for the agent's own work in one of the program's contexts.
struct RelaxedScope {
  RelaxedScope(const Driver& driver, CUcontext context) : scope(driver, context), relaxed(driver) {}

  ContextScope scope;
  RelaxedCapture relaxed;
};

}  // namespace ptxprobe::agent
