// A libcuda.so.1 with a few functions, each of which returns a number of its own.
#include <cuda.h>

#include <string_view>

namespace {

CUresult unexported_synchronize() { return CUresult(1004); }
CUresult future_synchronize() { return CUresult(1005); }

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUresult(1000); }
CUresult cuCtxSynchronize() { return CUresult(1001); }
CUresult cuCtxSynchronize_v2(CUcontext) { return CUresult(1002); }
CUresult cuStreamQuery(CUstream) { return CUresult(1003); }
CUresult cuStreamQuery_ptsz(CUstream) { return CUresult(1006); }

CUresult cuGetProcAddress_v2(const char* symbol, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult*) {
  const std::string_view name = symbol;
  *function = nullptr;
  if (name == "cuInit") *function = reinterpret_cast<void*>(cuInit);
  if (name == "cuGetProcAddress") *function = reinterpret_cast<void*>(cuGetProcAddress_v2);
  if (name == "cuStreamQuery") {
    *function = reinterpret_cast<void*>(flags == 2 ? cuStreamQuery_ptsz : cuStreamQuery);
  }
  if (name == "cuCtxSynchronize") {
    *function = version >= 99000   ? reinterpret_cast<void*>(future_synchronize)
                : version >= 13000 ? reinterpret_cast<void*>(cuCtxSynchronize_v2)
                                   : reinterpret_cast<void*>(unexported_synchronize);
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
