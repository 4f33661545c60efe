// The driver API: names of errors, the per-thread-stream variants, and cuGetProcAddress.
#include <string_view>

#include "tests/standin/driver/machine.h"

using namespace ptxprobe::standin;

namespace {

template <typename... Parameters>
CUresult with_thread_stream(CUresult (*function)(Parameters...), Parameters... arguments) {
  Machine::per_thread_default() = true;
  const CUresult result = function(arguments...);
  Machine::per_thread_default() = false;
  return result;
}

#define ERROR_NAME(name) {name, #name}
constexpr std::pair<CUresult, const char*> kErrorNames[] = {
    ERROR_NAME(CUDA_SUCCESS),
    ERROR_NAME(CUDA_ERROR_INVALID_VALUE),
    ERROR_NAME(CUDA_ERROR_OUT_OF_MEMORY),
    ERROR_NAME(CUDA_ERROR_NOT_INITIALIZED),
    ERROR_NAME(CUDA_ERROR_NO_DEVICE),
    ERROR_NAME(CUDA_ERROR_INVALID_DEVICE),
    ERROR_NAME(CUDA_ERROR_INVALID_IMAGE),
    ERROR_NAME(CUDA_ERROR_INVALID_CONTEXT),
    ERROR_NAME(CUDA_ERROR_NO_BINARY_FOR_GPU),
    ERROR_NAME(CUDA_ERROR_UNSUPPORTED_LIMIT),
    ERROR_NAME(CUDA_ERROR_INVALID_PTX),
    ERROR_NAME(CUDA_ERROR_FILE_NOT_FOUND),
    ERROR_NAME(CUDA_ERROR_INVALID_HANDLE),
    ERROR_NAME(CUDA_ERROR_NOT_FOUND),
    ERROR_NAME(CUDA_ERROR_NOT_READY),
    ERROR_NAME(CUDA_ERROR_ILLEGAL_ADDRESS),
    ERROR_NAME(CUDA_ERROR_LAUNCH_TIMEOUT),
    ERROR_NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED),
    ERROR_NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
    ERROR_NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
    ERROR_NAME(CUDA_ERROR_ILLEGAL_INSTRUCTION),
    ERROR_NAME(CUDA_ERROR_MISALIGNED_ADDRESS),
    ERROR_NAME(CUDA_ERROR_LAUNCH_FAILED),
    ERROR_NAME(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
    ERROR_NAME(CUDA_ERROR_NOT_PERMITTED),
    ERROR_NAME(CUDA_ERROR_NOT_SUPPORTED),
    ERROR_NAME(CUDA_ERROR_ILLEGAL_STATE),
    ERROR_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
    ERROR_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
    ERROR_NAME(CUDA_ERROR_UNKNOWN)};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists.
#define UNWRAP(...) __VA_ARGS__
#define PER_THREAD(name, suffix, parameters, arguments) \
  CUresult name##suffix parameters { return with_thread_stream(name, UNWRAP arguments); }
// NOLINTEND(bugprone-macro-parentheses)

// The header gives this name to the newest version; the symbol is the first one.
#undef cuGetProcAddress

extern "C" {

// clang-format off
PER_THREAD(cuMemcpyHtoD_v2, _ptds, (CUdeviceptr to, const void* from, size_t n), (to, from, n))
PER_THREAD(cuMemcpyDtoH_v2, _ptds, (void* to, CUdeviceptr from, size_t n), (to, from, n))
PER_THREAD(cuMemcpyDtoD_v2, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t n), (to, from, n))
PER_THREAD(cuMemcpy, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t n), (to, from, n))
PER_THREAD(cuMemcpyAsync, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s),
           (to, from, n, s))
PER_THREAD(cuMemcpy2D_v2, _ptds, (const CUDA_MEMCPY2D* box), (box))
PER_THREAD(cuMemcpy2DAsync_v2, _ptsz, (const CUDA_MEMCPY2D* box, CUstream s), (box, s))
PER_THREAD(cuMemsetD8_v2, _ptds, (CUdeviceptr to, unsigned char x, size_t n), (to, x, n))
PER_THREAD(cuMemsetD32_v2, _ptds, (CUdeviceptr to, unsigned x, size_t n), (to, x, n))
PER_THREAD(cuMemcpyHtoDAsync_v2, _ptsz, (CUdeviceptr to, const void* from, size_t n, CUstream s),
           (to, from, n, s))
PER_THREAD(cuMemcpyDtoHAsync_v2, _ptsz, (void* to, CUdeviceptr from, size_t n, CUstream s),
           (to, from, n, s))
PER_THREAD(cuMemcpyDtoDAsync_v2, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream s),
           (to, from, n, s))
PER_THREAD(cuMemsetD8Async, _ptsz, (CUdeviceptr to, unsigned char x, size_t n, CUstream s),
           (to, x, n, s))
PER_THREAD(cuMemsetD32Async, _ptsz, (CUdeviceptr to, unsigned x, size_t n, CUstream s),
           (to, x, n, s))
PER_THREAD(cuStreamSynchronize, _ptsz, (CUstream s), (s))
PER_THREAD(cuStreamQuery, _ptsz, (CUstream s), (s))
PER_THREAD(cuStreamGetCtx, _ptsz, (CUstream s, CUcontext* context), (s, context))
PER_THREAD(cuStreamWaitEvent, _ptsz, (CUstream s, CUevent event, unsigned flags), (s, event, flags))
PER_THREAD(cuStreamIsCapturing, _ptsz, (CUstream s, CUstreamCaptureStatus* status), (s, status))
PER_THREAD(cuStreamBeginCapture_v2, _ptsz, (CUstream s, CUstreamCaptureMode mode), (s, mode))
PER_THREAD(cuStreamEndCapture, _ptsz, (CUstream s, CUgraph* graph), (s, graph))
PER_THREAD(cuEventRecord, _ptsz, (CUevent event, CUstream s), (event, s))
PER_THREAD(cuGraphLaunch, _ptsz, (CUgraphExec graph, CUstream s), (graph, s))
PER_THREAD(cuLaunchKernel, _ptsz,
           (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
            unsigned bz, unsigned shared, CUstream s, void** parameters, void** extra),
           (f, gx, gy, gz, bx, by, bz, shared, s, parameters, extra))
PER_THREAD(cuLaunchCooperativeKernel, _ptsz,
           (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
            unsigned bz, unsigned shared, CUstream s, void** parameters),
           (f, gx, gy, gz, bx, by, bz, shared, s, parameters))
PER_THREAD(cuLaunchKernelEx, _ptsz,
           (const CUlaunchConfig* config, CUfunction f, void** parameters, void** extra),
           (config, f, parameters, extra))
// clang-format on

// Versions that some toolkits' headers don't declare.
CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);
CUresult cuCtxCreate_v3(CUcontext*, CUexecAffinityParam*, int, unsigned, CUdevice);
CUresult cuCtxGetDevice_v2(CUdevice*, CUcontext);
CUresult cuCtxSynchronize_v2(CUcontext);
CUresult cuKernelGetLibrary(CUlibrary*, CUkernel);

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *name = nullptr;
  for (const auto& [result, spelling] : kErrorNames) {
    if (result == error) *name = spelling;
  }
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags) {
  const CUresult result = cuGetProcAddress_v2(symbol, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

}  // extern "C"

namespace {

struct EntryPoint {
  std::string_view name;
  void* function;
  void* per_thread = nullptr;
  int since = 0;  ///< The CUDA version from which the name means this function.
};

// `#name` is the name as written, and `name` the version that the header maps it to.
#define ENTRY(name) {#name, reinterpret_cast<void*>(name)}
#define STREAM_ENTRY(name, variant) \
  {#name, reinterpret_cast<void*>(name), reinterpret_cast<void*>(name##variant)}
#define VERSION(name, suffix, since) {#name, reinterpret_cast<void*>(name##suffix), nullptr, since}

// clang-format off
const EntryPoint kEntryPoints[] = {
    ENTRY(cuInit), ENTRY(cuDriverGetVersion), ENTRY(cuGetErrorName), ENTRY(cuGetErrorString),
    ENTRY(cuGetProcAddress), VERSION(cuGetProcAddress, _v2, 12000),

    ENTRY(cuDeviceGet), ENTRY(cuDeviceGetCount), ENTRY(cuDeviceGetName), ENTRY(cuDeviceGetPCIBusId),
    ENTRY(cuDeviceGetAttribute), ENTRY(cuDevicePrimaryCtxRetain), ENTRY(cuDevicePrimaryCtxRelease),
    ENTRY(cuDevicePrimaryCtxReset), ENTRY(cuDevicePrimaryCtxGetState),
    VERSION(cuCtxCreate, _v2, 0), VERSION(cuCtxCreate, _v3, 11040),
#if CUDA_VERSION >= 12050
    VERSION(cuCtxCreate, _v4, 12050),
#endif
    ENTRY(cuCtxDestroy), ENTRY(cuCtxGetCurrent), ENTRY(cuCtxSetCurrent), ENTRY(cuCtxPushCurrent),
    ENTRY(cuCtxPopCurrent), ENTRY(cuCtxGetId), ENTRY(cuCtxGetStreamPriorityRange),
    ENTRY(cuCtxGetLimit), ENTRY(cuCtxSetLimit),
    ENTRY(cuDeviceGetDevResource), ENTRY(cuDevSmResourceSplitByCount),
    ENTRY(cuDevResourceGenerateDesc), ENTRY(cuGreenCtxCreate), ENTRY(cuGreenCtxDestroy),
    ENTRY(cuCtxFromGreenCtx),
    ENTRY(cuCtxGetDevice), VERSION(cuCtxGetDevice, _v2, 13000),
    ENTRY(cuCtxSynchronize), VERSION(cuCtxSynchronize, _v2, 13000),

    ENTRY(cuModuleLoad), ENTRY(cuModuleLoadData), ENTRY(cuModuleLoadDataEx),
    ENTRY(cuModuleLoadFatBinary), ENTRY(cuModuleUnload), ENTRY(cuModuleGetFunction),
    ENTRY(cuModuleGetGlobal), ENTRY(cuLibraryLoadData), ENTRY(cuLibraryLoadFromFile),
    ENTRY(cuLibraryUnload), ENTRY(cuLibraryGetKernel), ENTRY(cuLibraryGetModule),
    ENTRY(cuLibraryGetGlobal), ENTRY(cuLibraryGetManaged), ENTRY(cuKernelGetFunction),
    ENTRY(cuKernelGetLibrary), ENTRY(cuKernelGetName), ENTRY(cuKernelGetAttribute),
    ENTRY(cuKernelSetAttribute), ENTRY(cuFuncGetModule), ENTRY(cuFuncGetName),
    ENTRY(cuFuncGetAttribute), ENTRY(cuFuncSetAttribute), ENTRY(cuFuncGetParamInfo),
    ENTRY(cuFuncSetCacheConfig),
    ENTRY(cuKernelGetParamInfo), ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor),

    ENTRY(cuMemAlloc), ENTRY(cuMemAllocManaged), ENTRY(cuMemAllocHost), ENTRY(cuMemHostAlloc),
    ENTRY(cuMemFree), ENTRY(cuMemFreeHost), ENTRY(cuMemHostRegister), ENTRY(cuMemHostUnregister),
    ENTRY(cuMemHostGetDevicePointer), ENTRY(cuPointerGetAttributes), ENTRY(cuMemAllocPitch),
    ENTRY(cuMemAllocAsync), ENTRY(cuMemFreeAsync), ENTRY(cuMemGetInfo),
    STREAM_ENTRY(cuMemcpy2D, _v2_ptds), STREAM_ENTRY(cuMemcpy2DAsync, _v2_ptsz),
    STREAM_ENTRY(cuMemcpy, _ptds), STREAM_ENTRY(cuMemcpyAsync, _ptsz),
    STREAM_ENTRY(cuMemcpyHtoD, _v2_ptds), STREAM_ENTRY(cuMemcpyHtoDAsync, _v2_ptsz),
    STREAM_ENTRY(cuMemcpyDtoH, _v2_ptds), STREAM_ENTRY(cuMemcpyDtoHAsync, _v2_ptsz),
    STREAM_ENTRY(cuMemcpyDtoD, _v2_ptds), STREAM_ENTRY(cuMemcpyDtoDAsync, _v2_ptsz),
    STREAM_ENTRY(cuMemsetD8, _v2_ptds), STREAM_ENTRY(cuMemsetD8Async, _ptsz),
    STREAM_ENTRY(cuMemsetD32, _v2_ptds), STREAM_ENTRY(cuMemsetD32Async, _ptsz),

    ENTRY(cuStreamCreate), ENTRY(cuStreamCreateWithPriority), ENTRY(cuStreamDestroy),
    STREAM_ENTRY(cuStreamSynchronize, _ptsz), STREAM_ENTRY(cuStreamQuery, _ptsz),
    STREAM_ENTRY(cuStreamGetCtx, _ptsz), STREAM_ENTRY(cuStreamWaitEvent, _ptsz),
    STREAM_ENTRY(cuStreamIsCapturing, _ptsz), ENTRY(cuThreadExchangeStreamCaptureMode),
    STREAM_ENTRY(cuStreamBeginCapture, _v2_ptsz), STREAM_ENTRY(cuStreamEndCapture, _ptsz),
    ENTRY(cuEventCreate), ENTRY(cuEventDestroy), ENTRY(cuEventQuery), ENTRY(cuEventSynchronize),
    ENTRY(cuEventElapsedTime),
    STREAM_ENTRY(cuEventRecord, _ptsz), STREAM_ENTRY(cuLaunchKernel, _ptsz),
    STREAM_ENTRY(cuLaunchKernelEx, _ptsz), STREAM_ENTRY(cuLaunchCooperativeKernel, _ptsz),

    ENTRY(cuGraphCreate), ENTRY(cuGraphDestroy), ENTRY(cuGraphDestroyNode), ENTRY(cuGraphGetNodes),
    ENTRY(cuGraphAddKernelNode), ENTRY(cuGraphAddChildGraphNode), ENTRY(cuGraphNodeGetType),
    ENTRY(cuGraphKernelNodeGetParams), ENTRY(cuGraphKernelNodeSetParams),
    ENTRY(cuGraphChildGraphNodeGetGraph), VERSION(cuGraphNodeGetDependencies, _v2, 12030),
    ENTRY(cuGraphInstantiateWithFlags), ENTRY(cuGraphExecDestroy), ENTRY(cuGraphExecUpdate),
    ENTRY(cuGraphExecKernelNodeSetParams), ENTRY(cuGraphExecChildGraphNodeSetParams),
    ENTRY(cuGraphExecNodeSetParams), ENTRY(cuGraphNodeSetEnabled),
    STREAM_ENTRY(cuGraphLaunch, _ptsz)};
// clang-format on

}  // namespace

extern "C" CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version,
                                        cuuint64_t flags, CUdriverProcAddressQueryResult* status) {
  if (symbol == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  *function = nullptr;
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.name != symbol || entry.since > version) continue;
    *function = per_thread && entry.per_thread != nullptr ? entry.per_thread : entry.function;
  }
  if (status != nullptr) {
    *status =
        *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}
