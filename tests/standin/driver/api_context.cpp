// The driver API: initialisation, devices and contexts.
#include <cstdio>

#include "tests/standin/driver/machine.h"

using namespace ptxprobe::standin;

namespace {

constexpr size_t kMaxStackBytes = 512 << 10;
constexpr size_t kStackAlignment = 16;

int device_attribute(const Settings& settings, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return settings.sms;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return settings.warp_slots * kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return settings.warp_slots;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 65536;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kMaxSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMaxSharedBytesOptIn;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return kMaxSharedBytesOptIn + kSharedStart;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return kSharedStart;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: return 0;
    default:
      std::fprintf(stderr, "stand-in: not modelled: device attribute %d\n", attribute);
      throw DriverError{CUDA_ERROR_NOT_SUPPORTED};
  }
}

CUresult create_context(CUcontext* context, CUdevice device) {
  return Machine::enter([&](Machine& m) {
    m.primary_context(device);
    give(context, &m.contexts.add({device}));
    Machine::context_stack().push_back(*context);
  });
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return flags == 0 ? Machine::initialise() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return Machine::enter([&](Machine& m) { give(count, m.settings.devices); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Machine::enter([&](Machine& m) { give(device, m.primary_context(ordinal).device); });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return Machine::enter([&](Machine& m) {
    require(name != nullptr && length > 0);
    std::snprintf(name, length, "PTX interpreter %d (stand-in, no GPU)",
                  m.primary_context(device).device);
  });
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return Machine::enter([&](Machine& m) {
    require(text != nullptr && length > 0);
    std::snprintf(text, length, "0000:00:00.%d", m.primary_context(device).device);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Machine::enter([&](Machine& m) {
    m.primary_context(device);
    give(value, device_attribute(m.settings, attribute));
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Machine::enter([&](Machine& m) {
    give(context, &m.primary_context(device));
    (*context)->is_active = true;
    ++(*context)->references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Machine::enter([&](Machine& m) {
    CUctx_st& context = m.primary_context(device);
    require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--context.references == 0) m.reset(context);
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return Machine::enter([&](Machine& m) { m.reset(m.primary_context(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return Machine::enter([&](Machine& m) {
    give(active, m.primary_context(device).is_active);
    give(flags, 0);
  });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  return create_context(context, device);
}

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam*, int, unsigned, CUdevice device) {
  return create_context(context, device);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  return create_context(context, device);
}
#endif

CUresult cuCtxDestroy(CUcontext handle) {
  return Machine::enter([&](Machine& m) {
    CUctx_st& context = m.contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
    require(!context.is_primary, CUDA_ERROR_INVALID_CONTEXT);
    m.destroy(context);
  });
}

CUresult cuCtxAttach(CUcontext* context, unsigned flags) {
  return Machine::enter([&](Machine& m) {
    require(flags == 0);
    give(context, &m.context());
    ++(*context)->references;
  });
}

CUresult cuCtxDetach(CUcontext handle) {
  return Machine::enter([&](Machine& m) {
    require(handle == &m.context() && !handle->is_primary, CUDA_ERROR_INVALID_CONTEXT);
    if (handle->references-- == 0) m.destroy(*handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Machine::enter([&](Machine&) {
    give(context, Machine::context_stack().empty() ? nullptr : Machine::context_stack().back());
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Machine::enter([&](Machine& m) {
    std::vector<CUcontext>& stack = Machine::context_stack();
    if (context != nullptr) m.contexts.at(context, CUDA_ERROR_INVALID_CONTEXT);
    if (!stack.empty()) stack.pop_back();
    if (context != nullptr) stack.push_back(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Machine::enter([&](Machine& m) {
    Machine::context_stack().push_back(&m.contexts.at(context, CUDA_ERROR_INVALID_CONTEXT));
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Machine::enter([&](Machine&) {
    std::vector<CUcontext>& stack = Machine::context_stack();
    require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (context != nullptr) *context = stack.back();
    stack.pop_back();
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return Machine::enter([&](Machine& m) { give(device, m.context(context).device); });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return Machine::enter([&](Machine& m) {
    CUctx_st& context = m.context(handle);
    if (context.id == 0) context.id = ++m.last_context_id;
    give(id, context.id);
  });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return Machine::enter([&](Machine& m) { m.synchronise(m.context(context)); });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return Machine::enter([&](Machine& m) {
    require(limit == CU_LIMIT_STACK_SIZE, CUDA_ERROR_UNSUPPORTED_LIMIT);
    give(value, m.context().stack_limit);
  });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return Machine::enter([&](Machine& m) {
    require(limit == CU_LIMIT_STACK_SIZE, CUDA_ERROR_UNSUPPORTED_LIMIT);
    require(value <= kMaxStackBytes);
    m.synchronise(m.context());
    m.context().stack_limit = (value + kStackAlignment - 1) / kStackAlignment * kStackAlignment;
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return Machine::enter([&](Machine& m) {
    m.context();
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}

}  // extern "C"
