// The driver API: green contexts. They have streams of their own, but all of the device's SMs.
#include "tests/standin/driver/machine.h"

using namespace ptxprobe::standin;

extern "C" {

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return Machine::enter([&](Machine& m) {
    m.primary_context(device);
    require(type == CU_DEV_RESOURCE_TYPE_SM);
    give(resource, CUdevResource{type});
    resource->sm.smCount = m.settings.sms;
  });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                     const CUdevResource* whole, CUdevResource*, unsigned,
                                     unsigned) {
  return Machine::enter([&](Machine&) {
    require(whole != nullptr);
    give(count, 1);
    if (groups != nullptr) *groups = *whole;
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource*, unsigned) {
  return Machine::enter([&](Machine&) { give(description, nullptr); });
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc, CUdevice device, unsigned flags) {
  if (green == nullptr || flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  CUcontext primary = nullptr;
  const CUresult retained = cuDevicePrimaryCtxRetain(&primary, device);
  if (retained != CUDA_SUCCESS) return retained;
  return Machine::enter([&](Machine& m) {
    *green = &m.green_contexts.add({&m.contexts.add({.device = device, .primary = primary})});
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  CUdevice device = 0;
  const CUresult result = Machine::enter([&](Machine& m) {
    CUctx_st& context = *m.green_contexts.at(green, CUDA_ERROR_INVALID_CONTEXT).context;
    device = context.device;
    m.green_contexts.remove(*green);
    m.destroy(context);
  });
  return result == CUDA_SUCCESS ? cuDevicePrimaryCtxRelease(device) : result;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return Machine::enter([&](Machine& m) {
    give(context, m.green_contexts.at(green, CUDA_ERROR_INVALID_CONTEXT).context);
  });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  return Machine::enter([&](Machine& m) {
    CUcontext own = m.stream(stream).context;
    give(context, &own->home());
    give(green, nullptr);
    for (const auto& [handle, candidate] : m.green_contexts.all()) {
      if (candidate->context == own) *green = candidate.get();
    }
  });
}

}  // extern "C"
