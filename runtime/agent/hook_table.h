// The driver's entry points that the agent intercepts, and how a look-up comes to find the hooks.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>

#include "runtime/agent/driver.h"
#include "runtime/agent/host/hook_list.h"

// HOOK(symbol, its name for cuGetProcAddress, the CUDA version that gave it that signature, whether
// its null stream is the per-thread one). Older versions come first.
#define PTXPROBE_COMMON_HOOKS(HOOK)                                                             \
  HOOK(cuGetProcAddress, cuGetProcAddress, 11030, false)                                        \
  HOOK(cuGetProcAddress_v2, cuGetProcAddress, 12000, false)                                     \
  HOOK(cuModuleLoad, cuModuleLoad, 2000, false)                                                 \
  HOOK(cuModuleLoadData, cuModuleLoadData, 2000, false)                                         \
  HOOK(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010, false)                                     \
  HOOK(cuModuleLoadFatBinary, cuModuleLoadFatBinary, 2000, false)                               \
  HOOK(cuModuleUnload, cuModuleUnload, 2000, false)                                             \
  HOOK(cuModuleGetFunction, cuModuleGetFunction, 2000, false)                                   \
  HOOK(cuModuleEnumerateFunctions, cuModuleEnumerateFunctions, 12040, false)                    \
  HOOK(cuLibraryLoadData, cuLibraryLoadData, 12000, false)                                      \
  HOOK(cuLibraryLoadFromFile, cuLibraryLoadFromFile, 12000, false)                              \
  HOOK(cuLibraryUnload, cuLibraryUnload, 12000, false)                                          \
  HOOK(cuLibraryGetKernel, cuLibraryGetKernel, 12000, false)                                    \
  HOOK(cuLibraryGetModule, cuLibraryGetModule, 12000, false)                                    \
  HOOK(cuLibraryEnumerateKernels, cuLibraryEnumerateKernels, 12040, false)                      \
  HOOK(cuKernelGetFunction, cuKernelGetFunction, 12000, false)                                  \
  HOOK(cuFuncSetAttribute, cuFuncSetAttribute, 9000, false)                                     \
  HOOK(cuKernelSetAttribute, cuKernelSetAttribute, 12000, false)                                \
  HOOK(cuLaunchKernel, cuLaunchKernel, 4000, false)                                             \
  HOOK(cuLaunchKernel_ptsz, cuLaunchKernel, 7000, true)                                         \
  HOOK(cuLaunchKernelEx, cuLaunchKernelEx, 11060, false)                                        \
  HOOK(cuLaunchKernelEx_ptsz, cuLaunchKernelEx, 11060, true)                                    \
  HOOK(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000, false)                       \
  HOOK(cuLaunchCooperativeKernel_ptsz, cuLaunchCooperativeKernel, 9000, true)                   \
  HOOK(cuLaunchCooperativeKernelMultiDevice, cuLaunchCooperativeKernelMultiDevice, 9000, false) \
  HOOK(cuLaunch, cuLaunch, 2000, false)                                                         \
  HOOK(cuLaunchGrid, cuLaunchGrid, 2000, false)                                                 \
  HOOK(cuLaunchGridAsync, cuLaunchGridAsync, 2000, false)                                       \
  HOOK(cuGraphInstantiate, cuGraphInstantiate, 10000, false)                                    \
  HOOK(cuGraphInstantiate_v2, cuGraphInstantiate, 11000, false)                                 \
  HOOK(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, false)                  \
  HOOK(cuGraphInstantiateWithParams, cuGraphInstantiateWithParams, 12000, false)                \
  HOOK(cuGraphInstantiateWithParams_ptsz, cuGraphInstantiateWithParams, 12000, true)            \
  HOOK(cuGraphDestroy, cuGraphDestroy, 10000, false)                                            \
  HOOK(cuGraphDestroyNode, cuGraphDestroyNode, 10000, false)                                    \
  HOOK(cuGraphNodeSetParams, cuGraphNodeSetParams, 12020, false)                                \
  HOOK(cuGraphNodeSetEnabled, cuGraphNodeSetEnabled, 11060, false)                              \
  HOOK(cuGraphExecNodeSetParams, cuGraphExecNodeSetParams, 12020, false)                        \
  HOOK(cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams, 10010, false)            \
  HOOK(cuGraphExecKernelNodeSetParams_v2, cuGraphExecKernelNodeSetParams, 12000, false)         \
  HOOK(cuGraphExecChildGraphNodeSetParams, cuGraphExecChildGraphNodeSetParams, 11010, false)    \
  HOOK(cuGraphExecUpdate, cuGraphExecUpdate, 10020, false)                                      \
  HOOK(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000, false)                                   \
  HOOK(cuGraphExecDestroy, cuGraphExecDestroy, 10000, false)                                    \
  HOOK(cuGraphLaunch, cuGraphLaunch, 10000, false)                                              \
  HOOK(cuGraphLaunch_ptsz, cuGraphLaunch, 10000, true)                                          \
  HOOK(cuStreamBeginCapture, cuStreamBeginCapture, 10000, false)                                \
  HOOK(cuStreamBeginCapture_ptsz, cuStreamBeginCapture, 10000, true)                            \
  HOOK(cuStreamBeginCapture_v2, cuStreamBeginCapture, 10010, false)                             \
  HOOK(cuStreamBeginCapture_v2_ptsz, cuStreamBeginCapture, 10010, true)                         \
  HOOK(cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph, 12030, false)                  \
  HOOK(cuStreamBeginCaptureToGraph_ptsz, cuStreamBeginCaptureToGraph, 12030, true)              \
  HOOK(cuStreamEndCapture, cuStreamEndCapture, 10000, false)                                    \
  HOOK(cuStreamEndCapture_ptsz, cuStreamEndCapture, 10000, true)                                \
  HOOK(cuCtxGetLimit, cuCtxGetLimit, 3010, false)                                               \
  HOOK(cuCtxSetLimit, cuCtxSetLimit, 3010, false)                                               \
  HOOK(cuCtxSynchronize, cuCtxSynchronize, 2000, false)                                         \
  HOOK(cuCtxSynchronize_v2, cuCtxSynchronize, 13000, false)                                     \
  HOOK(cuStreamSynchronize, cuStreamSynchronize, 2000, false)                                   \
  HOOK(cuStreamSynchronize_ptsz, cuStreamSynchronize, 7000, true)                               \
  HOOK(cuStreamQuery, cuStreamQuery, 2000, false)                                               \
  HOOK(cuStreamQuery_ptsz, cuStreamQuery, 7000, true)                                           \
  HOOK(cuEventRecord, cuEventRecord, 2000, false)                                               \
  HOOK(cuEventRecord_ptsz, cuEventRecord, 7000, true)                                           \
  HOOK(cuEventRecordWithFlags, cuEventRecordWithFlags, 11010, false)                            \
  HOOK(cuEventRecordWithFlags_ptsz, cuEventRecordWithFlags, 11010, true)                        \
  HOOK(cuEventQuery, cuEventQuery, 2000, false)                                                 \
  HOOK(cuEventDestroy, cuEventDestroy, 2000, false)                                             \
  HOOK(cuEventDestroy_v2, cuEventDestroy, 4000, false)                                          \
  HOOK(cuFuncSetCacheConfig, cuFuncSetCacheConfig, 3000, false)                                 \
  HOOK(cuKernelSetCacheConfig, cuKernelSetCacheConfig, 12000, false)                            \
  HOOK(cuEventSynchronize, cuEventSynchronize, 2000, false)                                     \
  HOOK(cuMemcpyDtoH_v2, cuMemcpyDtoH, 3020, false)                                              \
  HOOK(cuMemcpyDtoH_v2_ptds, cuMemcpyDtoH, 7000, true)                                          \
  HOOK(cuStreamDestroy, cuStreamDestroy, 2000, false)                                           \
  HOOK(cuStreamDestroy_v2, cuStreamDestroy, 4000, false)                                        \
  HOOK(cuCtxDestroy, cuCtxDestroy, 2000, false)                                                 \
  HOOK(cuCtxDestroy_v2, cuCtxDestroy, 4000, false)                                              \
  HOOK(cuCtxAttach, cuCtxAttach, 2000, false)                                                   \
  HOOK(cuCtxDetach, cuCtxDetach, 2000, false)                                                   \
  HOOK(cuGreenCtxDestroy, cuGreenCtxDestroy, 12040, false)                                      \
  HOOK(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, false)                         \
  HOOK(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000, false)                       \
  HOOK(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000, false)                   \
  HOOK(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000, false)                           \
  HOOK(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000, false)

#define PTXPROBE_HOOKS(HOOK)  \
  PTXPROBE_COMMON_HOOKS(HOOK) \
  PTXPROBE_TRANSFER_HOOKS(HOOK) PTXPROBE_RESOURCE_HOOKS(HOOK) PTXPROBE_MEMORY_HOOKS(HOOK)

// cuda.h maps these names to their newest versions. Here they are the first.
#undef cuGetProcAddress
#undef cuGraphInstantiate
#undef cuGraphExecKernelNodeSetParams
#undef cuGraphExecUpdate
#undef cuStreamBeginCapture
#undef cuStreamDestroy
#undef cuEventDestroy
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset

namespace ptxprobe::agent {

enum class Hook : size_t {
#define PTXPROBE_ENUMERATOR(symbol, ...) symbol,
  PTXPROBE_HOOKS(PTXPROBE_ENUMERATOR)
#undef PTXPROBE_ENUMERATOR
      Count
};

/// The hook that is exported as `symbol`. Safe before any constructor has run.
std::optional<Hook> find_hook(const char* symbol);
void* address_of(Hook hook);
const char* symbol_of(Hook hook);
/// Its name for cuGetProcAddress, which has no suffix.
const char* name_of(Hook hook);
/// Whether its null stream is the per-thread one.
bool is_per_thread(Hook hook);

/// Pairs the hooks with one driver's functions.
class HookTable {
 public:
  explicit HookTable(const Driver& driver);

  /// Null if the driver lacks it.
  void* real(Hook hook) const { return real_[static_cast<size_t>(hook)]; }

  bool traces_host() const { return traces_host_; }
  bool maps_memory() const { return maps_memory_; }
  /// If not, look-ups give the driver's function, and the hook only passes its calls on.
  bool is_active(Hook hook) const;

  /// The hook for a function that cuGetProcAddress has found under `name`, or else that function.
  /// It goes by address, so a version with an unknown signature is left alone.
  void* substitute(const char* name, void* function) const;
  /// Whether such a version is one that changes executable graphs or destroys nodes.
  bool misses_graph_changes() const { return misses_graph_changes_; }

 private:
  const Driver& driver_;
  bool traces_host_;
  bool maps_memory_;
  std::array<void*, static_cast<size_t>(Hook::Count)> real_{};
  mutable std::atomic<bool> misses_graph_changes_ = false;
};

}  // namespace ptxprobe::agent
