// The driver functions that the agent intercepts. There is one list for each file of handlers.
//
// A row is X(name, suffix, version, parameters, when, handler[, per-thread suffix]):
//   name, suffix  make up the exported symbol. cuGetProcAddress takes the name alone.
//   version       the CUDA version that introduced this signature. Older versions come first.
//   parameters    how many it has. Their types come from cudaTypedefs.h.
//   when          a HookUse.
//   handler       see intercept.h.
// The last column adds a second hook, for the variant whose null stream is the per-thread one.
#pragma once

#include <cudaTypedefs.h>

// cudaTypedefs.h hides these old versions, and older toolkits lack the last.
using PFN_cuGraphInstantiate_v10000 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*,
                                                   size_t);
using PFN_cuGraphInstantiate_v11000 = PFN_cuGraphInstantiate_v10000;
using PFN_cuStreamBeginCapture_v10000 = CUresult (*)(CUstream);
using PFN_cuStreamDestroy_v2000 = PFN_cuStreamDestroy_v4000;
using PFN_cuEventDestroy_v2000 = PFN_cuEventDestroy_v4000;
using PFN_cuCtxDestroy_v2000 = PFN_cuCtxDestroy_v4000;
using PFN_cuDevicePrimaryCtxRelease_v7000 = PFN_cuDevicePrimaryCtxRelease_v11000;
using PFN_cuDevicePrimaryCtxReset_v7000 = PFN_cuDevicePrimaryCtxReset_v11000;
using PFN_cuCtxSynchronize_v13000 = CUresult (*)(CUcontext);

#if CUDA_VERSION >= 12050
#define PTXPROBE_SINCE_12050(row) row
#else
#define PTXPROBE_SINCE_12050(row)
#endif
#if CUDA_VERSION >= 12080
#define PTXPROBE_SINCE_12080(row) row
#else
#define PTXPROBE_SINCE_12080(row)
#endif
#if CUDA_VERSION >= 13000
#define PTXPROBE_SINCE_13000(row) row
#else
#define PTXPROBE_SINCE_13000(row)
#endif

#define PTXPROBE_LOADER_HOOKS(X)                           \
  X(cuGetProcAddress, , 11030, 4, Always, substitute_hook) \
  X(cuGetProcAddress, _v2, 12000, 5, Always, substitute_hook)

#define PTXPROBE_MODULE_HOOKS(X)                                   \
  X(cuModuleLoad, , 2000, 2, Always, loaded_file)                  \
  X(cuModuleLoadData, , 2000, 2, Always, loaded_module)            \
  X(cuModuleLoadDataEx, , 2010, 5, Always, loaded_module)          \
  X(cuModuleLoadFatBinary, , 2000, 2, Always, loaded_module)       \
  X(cuModuleUnload, , 2000, 1, Always, unload)                     \
  X(cuModuleGetFunction, , 2000, 3, Always, got_handle)            \
  X(cuModuleEnumerateFunctions, , 12040, 3, Always, enumerated)    \
  X(cuLibraryLoadData, , 12000, 8, Always, loaded_library)         \
  X(cuLibraryLoadFromFile, , 12000, 8, Always, loaded_file)        \
  X(cuLibraryUnload, , 12000, 1, Always, unload)                   \
  X(cuLibraryGetKernel, , 12000, 3, Always, got_handle)            \
  X(cuLibraryGetModule, , 12000, 2, Always, got_handle)            \
  X(cuLibraryEnumerateKernels, , 12040, 3, Always, enumerated)     \
  X(cuKernelGetFunction, , 12000, 2, Always, got_handle)           \
  X(cuFuncSetAttribute, , 9000, 3, Always, changed_attribute)      \
  X(cuKernelSetAttribute, , 12000, 4, Always, changed_attribute)   \
  X(cuFuncSetCacheConfig, , 3000, 2, Always, changed_cache_config) \
  X(cuKernelSetCacheConfig, , 12000, 3, Always, changed_cache_config)

#define PTXPROBE_LAUNCH_HOOKS(X)                                                  \
  X(cuLaunchKernel, , 4000, 11, Always, launch_kernel, _ptsz)                     \
  X(cuLaunchKernelEx, , 11060, 4, Always, launch_configured, _ptsz)               \
  X(cuLaunchCooperativeKernel, , 9000, 10, Always, launch_kernel, _ptsz)          \
  X(cuLaunchCooperativeKernelMultiDevice, , 9000, 3, Always, launched_on_devices) \
  X(cuLaunch, , 2000, 1, Always, launched_legacy)                                 \
  X(cuLaunchGrid, , 2000, 3, Always, launched_legacy)                             \
  X(cuLaunchGridAsync, , 2000, 4, Always, launched_legacy)

#define PTXPROBE_GRAPH_HOOKS(X)                                             \
  X(cuGraphInstantiate, , 10000, 5, Always, instantiated)                   \
  X(cuGraphInstantiate, _v2, 11000, 5, Always, instantiated)                \
  X(cuGraphInstantiateWithFlags, , 11040, 3, Always, instantiated)          \
  X(cuGraphInstantiateWithParams, , 12000, 3, Always, instantiated, _ptsz)  \
  X(cuGraphDestroy, , 10000, 1, Always, destroy_in_graphs)                  \
  X(cuGraphDestroyNode, , 10000, 1, Always, destroy_in_graphs)              \
  X(cuGraphExecDestroy, , 10000, 1, Always, destroy_in_graphs)              \
  X(cuGraphNodeSetParams, , 12020, 2, Always, set_source_node)              \
  X(cuGraphNodeSetEnabled, , 11060, 3, Always, enable_node)                 \
  X(cuGraphExecNodeSetParams, , 12020, 3, Always, set_node)                 \
  X(cuGraphExecKernelNodeSetParams, , 10010, 3, Always, set_kernel_node)    \
  X(cuGraphExecKernelNodeSetParams, _v2, 12000, 3, Always, set_kernel_node) \
  X(cuGraphExecChildGraphNodeSetParams, , 11010, 3, Always, set_child_node) \
  X(cuGraphExecUpdate, , 10020, 4, Always, update_graph)                    \
  X(cuGraphExecUpdate, _v2, 12000, 3, Always, update_graph)                 \
  X(cuGraphLaunch, , 10000, 2, Always, launch_graph, _ptsz)

#define PTXPROBE_STREAM_HOOKS(X)                                           \
  X(cuCtxSynchronize, , 2000, 0, Always, synchronize_context)              \
  X(cuCtxSynchronize, _v2, 13000, 1, Always, synchronize_context)          \
  X(cuStreamSynchronize, , 2000, 1, Always, synchronize_stream, _ptsz)     \
  X(cuStreamQuery, , 2000, 1, Always, query_stream, _ptsz)                 \
  X(cuStreamDestroy, , 2000, 1, Always, destroy_stream)                    \
  X(cuStreamDestroy, _v2, 4000, 1, Always, destroy_stream)                 \
  X(cuStreamBeginCapture, , 10000, 1, Always, begin_capture, _ptsz)        \
  X(cuStreamBeginCapture, _v2, 10010, 2, Always, begin_capture, _ptsz)     \
  X(cuStreamBeginCaptureToGraph, , 12030, 6, Always, begin_capture, _ptsz) \
  X(cuStreamEndCapture, , 10000, 2, Always, end_capture, _ptsz)            \
  X(cuEventSynchronize, , 2000, 1, Always, synchronize_event)              \
  X(cuEventRecord, , 2000, 2, Always, recorded_event, _ptsz)               \
  X(cuEventRecordWithFlags, , 11010, 3, Always, recorded_event, _ptsz)     \
  X(cuEventQuery, , 2000, 1, Always, queried_event)                        \
  X(cuEventDestroy, , 2000, 1, Always, destroy_event)                      \
  X(cuEventDestroy, _v2, 4000, 1, Always, destroy_event)                   \
  X(cuStreamCreate, , 2000, 2, Traced, create_stream)                      \
  X(cuStreamCreateWithPriority, , 5050, 3, Traced, create_stream)

#define PTXPROBE_CONTEXT_HOOKS(X)                                      \
  X(cuCtxGetLimit, , 3010, 2, Always, got_limit)                       \
  X(cuCtxSetLimit, , 3010, 2, Always, changed_limit)                   \
  X(cuCtxDestroy, , 2000, 1, Always, destroy_context)                  \
  X(cuCtxDestroy, _v2, 4000, 1, Always, destroy_context)               \
  X(cuCtxAttach, , 2000, 2, Always, attached_context)                  \
  X(cuCtxDetach, , 2000, 1, Always, detach_context)                    \
  X(cuGreenCtxDestroy, , 12040, 1, Always, destroy_green_context)      \
  X(cuDevicePrimaryCtxRetain, , 7000, 2, Always, retain_primary)       \
  X(cuDevicePrimaryCtxRelease, , 7000, 1, Always, release_primary)     \
  X(cuDevicePrimaryCtxRelease, _v2, 11000, 1, Always, release_primary) \
  X(cuDevicePrimaryCtxReset, , 7000, 1, Always, reset_primary)         \
  X(cuDevicePrimaryCtxReset, _v2, 11000, 1, Always, reset_primary)     \
  X(cuCtxCreate, _v2, 3020, 3, Traced, create_context)                 \
  X(cuCtxCreate, _v3, 11040, 5, Traced, create_context)                \
  PTXPROBE_SINCE_12050(X(cuCtxCreate, _v4, 12050, 4, Traced, create_context))

#define PTXPROBE_MEMSET_HOOKS(X, bits)                               \
  X(cuMemsetD##bits, _v2, 3020, 3, Followed, fill_linear, _ptds)     \
  X(cuMemsetD##bits##Async, , 3020, 4, Followed, fill_linear, _ptsz) \
  X(cuMemsetD2D##bits, _v2, 3020, 5, Followed, fill_2d, _ptds)       \
  X(cuMemsetD2D##bits##Async, , 3020, 6, Followed, fill_2d, _ptsz)

// Results are flushed after a copy that may have waited for kernels, so those are always hooked.
#define PTXPROBE_TRANSFER_HOOKS(X)                                                        \
  X(cuMemcpy, , 4000, 3, Always, copy_unified, _ptds)                                     \
  X(cuMemcpyAsync, , 4000, 4, Always, copy_unified, _ptsz)                                \
  X(cuMemcpyPeer, , 4000, 5, Followed, copy_peer, _ptds)                                  \
  X(cuMemcpyPeerAsync, , 4000, 6, Followed, copy_peer, _ptsz)                             \
  X(cuMemcpyDtoH, _v2, 3020, 3, Always, copy_to_host, _ptds)                              \
  X(cuMemcpyHtoD, _v2, 3020, 3, Always, copy_linear, _ptds)                               \
  X(cuMemcpyDtoD, _v2, 3020, 3, Followed, copy_linear, _ptds)                             \
  X(cuMemcpyDtoHAsync, _v2, 3020, 4, Always, copy_linear, _ptsz)                          \
  X(cuMemcpyHtoDAsync, _v2, 3020, 4, Followed, copy_linear, _ptsz)                        \
  X(cuMemcpyDtoDAsync, _v2, 3020, 4, Followed, copy_linear, _ptsz)                        \
  X(cuMemcpyHtoA, _v2, 3020, 4, Always, copy_to_array, _ptds)                             \
  X(cuMemcpyDtoA, _v2, 3020, 4, Traced, copy_to_array, _ptds)                             \
  X(cuMemcpyHtoAAsync, _v2, 3020, 5, Traced, copy_to_array, _ptsz)                        \
  X(cuMemcpyAtoH, _v2, 3020, 4, Always, copy_from_array, _ptds)                           \
  X(cuMemcpyAtoD, _v2, 3020, 4, Traced, copy_from_array, _ptds)                           \
  X(cuMemcpyAtoHAsync, _v2, 3020, 5, Always, copy_from_array, _ptsz)                      \
  X(cuMemcpyAtoA, _v2, 3020, 5, Traced, copy_between_arrays, _ptds)                       \
  X(cuMemcpy2D, _v2, 3020, 1, Always, copy_box, _ptds)                                    \
  X(cuMemcpy2DUnaligned, _v2, 3020, 1, Always, copy_box, _ptds)                           \
  X(cuMemcpy2DAsync, _v2, 3020, 2, Always, copy_box, _ptsz)                               \
  X(cuMemcpy3D, _v2, 3020, 1, Always, copy_box, _ptds)                                    \
  X(cuMemcpy3DAsync, _v2, 3020, 2, Always, copy_box, _ptsz)                               \
  X(cuMemcpy3DPeer, , 4000, 1, Followed, copy_box, _ptds)                                 \
  X(cuMemcpy3DPeerAsync, , 4000, 2, Followed, copy_box, _ptsz)                            \
  PTXPROBE_SINCE_12080(X(cuMemcpyBatchAsync, , 12080, 9, Followed, copy_batch, _ptsz))    \
  PTXPROBE_SINCE_13000(X(cuMemcpyBatchAsync, _v2, 13000, 8, Followed, copy_batch, _ptsz)) \
  PTXPROBE_MEMSET_HOOKS(X, 8) PTXPROBE_MEMSET_HOOKS(X, 16) PTXPROBE_MEMSET_HOOKS(X, 32)

#define PTXPROBE_MEMORY_HOOKS(X)                                                     \
  X(cuMemAlloc, _v2, 3020, 2, Mapped, allocate_device)                               \
  X(cuMemAllocPitch, _v2, 3020, 5, Mapped, allocate_pitched)                         \
  X(cuMemAllocManaged, , 6000, 3, Mapped, allocate_managed)                          \
  X(cuMemAllocHost, _v2, 3020, 2, Mapped, allocate_pinned)                           \
  X(cuMemHostAlloc, , 2020, 3, Mapped, allocate_pinned)                              \
  X(cuMemHostRegister, _v2, 6050, 3, Mapped, register_host)                          \
  X(cuMemMap, , 10020, 5, Mapped, map_memory)                                        \
  X(cuMemAllocAsync, , 11020, 3, Mapped, allocate_in_stream, _ptsz)                  \
  X(cuMemAllocFromPoolAsync, , 11020, 4, Mapped, allocate_in_stream, _ptsz)          \
  X(cuMemFree, _v2, 3020, 1, Mapped, free_memory)                                    \
  X(cuMemFreeHost, , 2000, 1, Mapped, free_memory)                                   \
  X(cuMemHostUnregister, , 4000, 1, Mapped, free_memory)                             \
  X(cuMemUnmap, , 10020, 2, Mapped, free_memory)                                     \
  X(cuMemFreeAsync, , 11020, 2, Mapped, free_in_stream, _ptsz)                       \
  X(cuModuleGetGlobal, _v2, 3020, 4, Mapped, got_variable<&Driver::module_global>)   \
  X(cuLibraryGetGlobal, , 12000, 4, Mapped, got_variable<&Driver::library_global>)   \
  X(cuLibraryGetManaged, , 12000, 4, Mapped, got_variable<&Driver::library_managed>) \
  X(cuMemHostGetDevicePointer, _v2, 3020, 3, Mapped, got_device_alias)               \
  X(cuIpcOpenMemHandle, _v2, 11000, 3, Mapped, got_untracked<kImported>)             \
  X(cuMemPoolImportPointer, , 11020, 3, Mapped, got_untracked<kImported>)            \
  X(cuExternalMemoryGetMappedBuffer, , 10000, 3, Mapped, got_untracked<kExternal>)   \
  X(cuGraphicsResourceGetMappedPointer, _v2, 3020, 3, Mapped, got_untracked<kGraphics>)

#define PTXPROBE_HOOKS(X)    \
  PTXPROBE_LOADER_HOOKS(X)   \
  PTXPROBE_MODULE_HOOKS(X)   \
  PTXPROBE_LAUNCH_HOOKS(X)   \
  PTXPROBE_GRAPH_HOOKS(X)    \
  PTXPROBE_STREAM_HOOKS(X)   \
  PTXPROBE_CONTEXT_HOOKS(X)  \
  PTXPROBE_TRANSFER_HOOKS(X) \
  PTXPROBE_MEMORY_HOOKS(X)
