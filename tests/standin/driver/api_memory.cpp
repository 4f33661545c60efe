// The driver API: allocations, copies and fills.
#include <algorithm>
#include <cstring>

#include "tests/standin/driver/machine.h"
#include "tests/standin/interpreter/settings.h"
#include "tests/standin/interpreter/tensor_map.h"

using namespace ptxprobe::standin;

namespace {

uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

/// A range of mapped memory, kept alive for the queued operation that holds it.
std::shared_ptr<uint8_t> mapped(const Machine& m, CUdeviceptr address, size_t bytes) {
  const Region* region = m.memory.find(address, bytes);
  require(region != nullptr);
  return {region->storage, region->data + (address - region->address)};
}

bool is_pinned(const Machine& m, const void* pointer) {
  return m.memory.find(address_of(pointer), 1) != nullptr;
}

/// Of what is about to be allocated.
CUctx_st& new_owner(Machine& m) {
  m.check_captures();
  return m.context().home();
}

CUresult release(uint64_t address, bool is_registered, CUresult otherwise) {
  return Machine::enter([&](Machine& m) {
    m.check_captures();
    m.synchronise(m.context().home());
    const Region* region = m.memory.find(address, 1);
    require(region != nullptr && (region->storage == nullptr) == is_registered, otherwise);
    require(m.contexts.find(region->owner) != nullptr && m.memory.release(address), otherwise);
  });
}

CUresult copy_in(CUdeviceptr to, const void* from, size_t bytes, CUstream handle, bool waits) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    if (bytes == 0) return;
    require(from != nullptr);
    // Pinned memory is read when the copy runs; other memory is staged at once.
    const auto* source = static_cast<const uint8_t*>(from);
    std::vector<uint8_t> staged(source, is_pinned(m, from) ? source : source + bytes);
    const uint64_t ticket =
        m.enqueue_action(stream, [=, target = mapped(m, to, bytes), staged = std::move(staged)] {
          std::memcpy(target.get(), staged.empty() ? source : staged.data(), bytes);
        });
    if (waits) m.wait_for(ticket, stream.context);
  });
}

CUresult copy_out(void* to, CUdeviceptr from, size_t bytes, CUstream handle, bool waits) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    if (bytes == 0) return;
    require(to != nullptr);
    const uint64_t ticket = m.enqueue_action(
        stream, [=, source = mapped(m, from, bytes)] { std::memcpy(to, source.get(), bytes); });
    if (waits || !is_pinned(m, to)) m.wait_for(ticket, stream.context);
  });
}

template <typename Element>
CUresult fill(CUdeviceptr to, Element value, size_t count, CUstream handle) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    if (count == 0) return;
    require(to % sizeof value == 0);
    m.enqueue_action(stream, [=, target = mapped(m, to, count * sizeof value)] {
      std::fill_n(reinterpret_cast<Element*>(target.get()), count, value);
    });
  });
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Machine::enter([&](Machine& m) {
    require(bytes != 0);
    const size_t unit = Settings::from_environment().padding;
    if (bytes < SIZE_MAX - unit) bytes = (bytes + unit - 1) / unit * unit;
    give(address, m.memory.allocate(bytes, m.context().device, &new_owner(m)).address);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Machine::enter([&](Machine& m) {
    give(total, m.memory.device_limit());
    give(free, *total - m.memory.used(false, m.context().device));
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
  return Machine::enter([&](Machine& m) {
    require(bytes != 0);
    give(address, m.memory.allocate_on_host(bytes, &new_owner(m)).address);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return Machine::enter(
      [&](Machine& m) { give(pointer, m.memory.allocate_on_host(bytes, &new_owner(m)).data); });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

CUresult cuMemFree(CUdeviceptr address) {
  return address == 0 ? CUDA_SUCCESS : release(address, false, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemFreeHost(void* pointer) { return cuMemFree(address_of(pointer)); }

CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned) {
  return Machine::enter([&](Machine& m) {
    require(pointer != nullptr && bytes != 0);
    require(m.memory.map_host(pointer, bytes, &new_owner(m)),
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return release(address_of(pointer), true, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return Machine::enter([&](Machine& m) {
    m.context();
    require(flags == 0 && is_pinned(m, pointer));
    give(address, address_of(pointer));
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy_in(to, from, bytes, nullptr, true);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy_in(to, from, bytes, stream, false);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy_out(to, from, bytes, nullptr, true);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_out(to, from, bytes, stream, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return Machine::enter([&](Machine& m) {
    m.enqueue_action(m.stream(stream),
                     [=, target = mapped(m, to, bytes), source = mapped(m, from, bytes)] {
                       std::memmove(target.get(), source.get(), bytes);
                     });
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, nullptr);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, value, count, nullptr);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  if (rank == 0 || rank > TensorMap::kMaxRank) return CUDA_ERROR_INVALID_VALUE;
  if (type != CU_TENSOR_MAP_DATA_TYPE_UINT32 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      swizzle != CU_TENSOR_MAP_SWIZZLE_NONE || std::count(steps, steps + rank, 1) != rank) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  TensorMap map{.address = reinterpret_cast<uint64_t>(address)};
  std::copy_n(extents, rank, map.extents.begin());
  std::copy_n(box, rank, map.box.begin());
  std::copy_n(strides, rank - 1, map.strides.begin() + 1);
  std::memcpy(result, &map, sizeof(map));
  return CUDA_SUCCESS;
}

}  // extern "C"
