// Hooks on copies and memsets.
#include <numeric>
#include <string_view>

#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

using abi::MemoryKind;

/// The source or the destination of a transfer.
struct Endpoint {
  uint64_t address = 0;                ///< 0 for a CUDA array.
  MemoryKind hint = MemoryKind::None;  ///< The kind that the driver call implies.
};

Endpoint endpoint(const void* host) { return {reinterpret_cast<uint64_t>(host), MemoryKind::Host}; }
Endpoint endpoint(CUdeviceptr device) { return {device, MemoryKind::Device}; }
constexpr Endpoint kArray{0, MemoryKind::Device};

bool is_blocking(const HookCall& call) {
  return !std::string_view(call.hook.name).ends_with("Async");
}

/// Makes the program's call. A memset has no `from`.
CUresult trace_transfer(const HookCall& call, Endpoint to, std::optional<Endpoint> from,
                        uint64_t bytes, CUstream handle) {
  const Stream stream = call.stream(handle);
  if (bytes != 0)
    call.agent.buffers.note_transfer(call.hook.name, to.address, from ? from->address : 0);
  HostTrace* trace = call.agent.host_trace();
  // In a capture it is not carried out, and an event would become part of the graph.
  if (trace == nullptr || bytes == 0 || call.agent.is_capturing(stream)) return call.proceed();
  TracedCall traced = call.traced(from ? abi::HostKind::Copy : abi::HostKind::Fill);
  abi::HostEvent& event = traced.event();
  event.bytes = bytes;
  event.address = to.address;
  event.memory = trace->memory_at(to.address, to.hint);
  if (from) {
    event.source = from->address;
    event.source_memory = trace->memory_at(from->address, from->hint);
  }
  const auto is_on_host = [](MemoryKind kind) {
    return kind == MemoryKind::Host || kind == MemoryKind::Pinned;
  };
  const bool needs_no_gpu = is_on_host(event.memory) && is_on_host(event.source_memory);
  const CUresult result =
      (needs_no_gpu ? traced.in(stream) : traced.timed_in(stream)).make_and_log(call.proceed);
  if (is_on_host(event.memory) && is_blocking(call)) trace->harvest();  // As after a wait.
  return result;
}

CUresult copy(const HookCall& call, Endpoint to, Endpoint from, uint64_t bytes, CUstream stream) {
  Contexts& contexts = call.agent.contexts;
  const uint64_t ticket = contexts.ticket();
  const CUresult result = trace_transfer(call, to, from, bytes, stream);
  if (result != CUDA_SUCCESS || !call.agent.has_backlog()) return result;
  // A copy to host memory may have waited for kernels, and so may a blocking one from there.
  if (to.hint != MemoryKind::Device || (is_blocking(call) && from.hint != MemoryKind::Device)) {
    quietly([&] { contexts.copied(call.stream(stream), ticket, is_blocking(call)); });
  }
  return result;
}

/// This copy always waits for its stream, unless it is empty.
CUresult copy_to_host(const HookCall& call, void* to, CUdeviceptr from, size_t bytes) {
  if (bytes == 0) return call.proceed();
  return call.agent.flush_after(call.stream(), [&] {
    return trace_transfer(call, endpoint(to), endpoint(from), bytes, nullptr);
  });
}

CUresult copy_unified(const HookCall& call, CUdeviceptr to, CUdeviceptr from, size_t bytes,
                      CUstream stream = nullptr) {
  return copy(call, {to}, {from}, bytes, stream);
}

CUresult copy_linear(const HookCall& call, auto to, auto from, size_t bytes,
                     CUstream stream = nullptr) {
  return copy(call, endpoint(to), endpoint(from), bytes, stream);
}

CUresult copy_peer(const HookCall& call, CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext,
                   size_t bytes, CUstream stream = nullptr) {
  return copy_linear(call, to, from, bytes, stream);
}

CUresult copy_to_array(const HookCall& call, CUarray, size_t /*offset*/, auto from, size_t bytes,
                       CUstream stream = nullptr) {
  return copy(call, kArray, endpoint(from), bytes, stream);
}

CUresult copy_from_array(const HookCall& call, auto to, CUarray, size_t /*offset*/, size_t bytes,
                         CUstream stream = nullptr) {
  return copy(call, endpoint(to), kArray, bytes, stream);
}

CUresult copy_between_arrays(const HookCall& call, CUarray, size_t, CUarray, size_t, size_t bytes) {
  return copy(call, kArray, kArray, bytes, nullptr);
}

Endpoint box_endpoint(CUmemorytype type, const void* host, CUdeviceptr device, uint64_t offset) {
  switch (type) {
    case CU_MEMORYTYPE_HOST: return {endpoint(host).address + offset, MemoryKind::Host};
    case CU_MEMORYTYPE_DEVICE: return {device + offset, MemoryKind::Device};
    case CU_MEMORYTYPE_ARRAY: return kArray;
    default: return {device + offset};
  }
}

/// `box` describes a 2D, 3D or 3D peer copy.
CUresult copy_box(const HookCall& call, const auto* box, CUstream stream = nullptr) {
  if (box == nullptr) return call.proceed();
  uint64_t to_row = box->dstY;
  uint64_t from_row = box->srcY;
  uint64_t bytes = box->WidthInBytes * box->Height;
  if constexpr (requires { box->Depth; }) {
    to_row += box->dstZ * box->dstHeight;
    from_row += box->srcZ * box->srcHeight;
    bytes *= box->Depth;
  }
  return copy(call,
              box_endpoint(box->dstMemoryType, box->dstHost, box->dstDevice,
                           to_row * box->dstPitch + box->dstXInBytes),
              box_endpoint(box->srcMemoryType, box->srcHost, box->srcDevice,
                           from_row * box->srcPitch + box->srcXInBytes),
              bytes, stream);
}

/// One event for the whole batch, with the first copy's addresses.
CUresult copy_batch(const HookCall& call, const CUdeviceptr* to, const CUdeviceptr* from,
                    const size_t* sizes, size_t count, auto... rest) {
  if (to == nullptr || from == nullptr || sizes == nullptr || count == 0) return call.proceed();
  for (size_t i = 1; i < count; ++i)
    call.agent.buffers.note_transfer(call.hook.name, to[i], from[i]);
  const uint64_t bytes = std::accumulate(sizes, sizes + count, uint64_t{0});
  return copy(call, {*to}, {*from}, bytes, std::get<CUstream>(std::tuple(rest...)));
}

CUresult fill_linear(const HookCall& call, CUdeviceptr to, auto value, size_t count,
                     CUstream stream = nullptr) {
  return trace_transfer(call, endpoint(to), {}, count * sizeof value, stream);
}

CUresult fill_2d(const HookCall& call, CUdeviceptr to, size_t /*pitch*/, auto value, size_t width,
                 size_t rows, CUstream stream = nullptr) {
  return fill_linear(call, to, value, width * rows, stream);
}

}  // namespace

PTXPROBE_TRANSFER_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
