// Hooks on allocations and frees, and on the other ways in which a program gets global memory. They
// feed the host trace, the memory map and the checks.
#include <bit>

#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

using abi::MemoryKind;

struct Allocator {
  MemoryKind memory;
  Padding padding;
  bool outlives_context = false;

  Buffer::Kind kind() const {
    using enum Buffer::Kind;
    if (padding == Padding::Unknown) return outlives_context ? Mapped : Unpadded;
    return outlives_context ? Pooled : Allocation;
  }
};

/// `*place` and `*unit` are read after the call. The size is `count` times `*unit`.
CUresult allocate(const HookCall& call, Allocator allocator, const auto* place, size_t count,
                  const size_t* unit = nullptr, std::optional<Stream> stream = {}) {
  TracedCall traced = call.traced(abi::HostKind::Allocate);
  const CUresult result = (stream ? traced.in(*stream) : traced.in(CUcontext{})).make(call.proceed);
  if (result != CUDA_SUCCESS || place == nullptr) return result;
  abi::HostEvent& event = traced.event();
  event.address = std::bit_cast<uint64_t>(*place);
  event.bytes = count * (unit != nullptr ? *unit : 1);
  event.memory = allocator.memory;
  traced.log_allocation(!allocator.outlives_context);
  call.agent.buffers.add(allocator.kind(), event.address, event.bytes);
  MemoryFacts& facts = call.agent.memory_facts;
  if (!quietly([&] { facts.map().add(event.address, event.bytes, allocator.padding); })) {
    facts.mark_incomplete("an allocation could not be noted");
  }
  return result;
}

CUresult allocate_device(const HookCall& call, CUdeviceptr* place, size_t bytes) {
  return allocate(call, {MemoryKind::Device, Padding::Block}, place, bytes);
}

CUresult allocate_pitched(const HookCall& call, CUdeviceptr* place, size_t* pitch, size_t /*width*/,
                          size_t rows, unsigned) {
  return allocate(call, {MemoryKind::Device, Padding::Block}, place, rows, pitch);
}

CUresult allocate_managed(const HookCall& call, CUdeviceptr* place, size_t bytes, unsigned) {
  const CUresult result = allocate(call, {MemoryKind::Managed, Padding::Aligned}, place, bytes);
  Profiler* profiler = result == CUDA_SUCCESS ? call.agent.running_profiler() : nullptr;
  if (profiler != nullptr) quietly([&] { profiler->add_managed(*place, bytes); });
  return result;
}

CUresult allocate_pinned(const HookCall& call, void** place, size_t bytes, auto...) {
  return allocate(call, {MemoryKind::Pinned, Padding::Aligned}, place, bytes);
}

CUresult register_host(const HookCall& call, void* address, size_t bytes, unsigned) {
  return allocate(call, {MemoryKind::Pinned, Padding::Unknown}, &address, bytes);
}

CUresult map_memory(const HookCall& call, CUdeviceptr address, size_t bytes, auto...) {
  return allocate(call, {MemoryKind::Device, Padding::Unknown, true}, &address, bytes);
}

/// A captured allocation belongs to a graph, which allocates and frees it in each replay.
CUresult allocate_in_stream(const HookCall& call, CUdeviceptr* place, size_t bytes, auto... rest) {
  const Stream stream = call.stream(std::get<CUstream>(std::tuple(rest...)));
  if (call.agent.is_capturing(stream)) return call.proceed();
  return allocate(call, {MemoryKind::Device, Padding::Aligned, true}, place, bytes, nullptr,
                  stream);
}

CUresult free_memory(const HookCall& call, auto address, size_t bytes = 0,
                     std::optional<Stream> stream = {}) {
  MemoryMap& map = call.agent.memory_facts.map();
  HostTrace* trace = call.agent.host_trace();
  const uint64_t map_version = map.version();
  const uint64_t trace_version = trace != nullptr ? trace->allocations.version() : 0;
  call.agent.buffers.free(false, std::bit_cast<uint64_t>(address), bytes);
  TracedCall traced = call.traced(abi::HostKind::Free);
  if (stream) traced.in(*stream);
  const CUresult result = traced.make(call.proceed);
  if (result != CUDA_SUCCESS) return result;
  abi::HostEvent& event = traced.event();
  event.address = std::bit_cast<uint64_t>(address);
  event.bytes = bytes;
  if (Profiler* profiler = call.agent.running_profiler()) profiler->remove_managed(event.address);
  if (trace != nullptr) quietly([&] { trace->allocations.remove(event, trace_version); });
  map.remove(event.address, bytes, map_version);
  return result;
}

CUresult free_in_stream(const HookCall& call, CUdeviceptr address, CUstream handle) {
  const Stream stream = call.stream(handle);
  return call.agent.is_capturing(stream) ? call.proceed() : free_memory(call, address, 0, stream);
}

/// If the program did not ask for the size, the driver's `LookUp` is asked again.
template <auto LookUp>
void got_variable(const HookCall& call, const CUdeviceptr* place, const size_t* size, auto owner,
                  const char* name) {
  if (place == nullptr) return;
  size_t bytes = size != nullptr ? *size : 0;
  if (CUdeviceptr same = 0; size == nullptr)
    (call.agent.driver.*LookUp)(&same, &bytes, owner, name);
  call.agent.memory_facts.map().add_variable(*place, bytes);
  call.agent.buffers.add_variable(*place, bytes);
}

void got_device_alias(const HookCall& call, const CUdeviceptr* alias, const void* host, unsigned) {
  if (alias == nullptr || *alias == reinterpret_cast<CUdeviceptr>(host)) return;
  call.agent.memory_facts.mark_incomplete("the GPU has host memory at a second address");
}

constexpr char kImported[] = "the program has another process's memory";
constexpr char kExternal[] = "the program has external memory";
constexpr char kGraphics[] = "the program has a graphics buffer";
template <const char* Cause>
void got_untracked(const HookCall& call, auto...) {
  call.agent.memory_facts.mark_incomplete(Cause);
  call.agent.buffers.note_untracked();
}

}  // namespace

PTXPROBE_MEMORY_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
