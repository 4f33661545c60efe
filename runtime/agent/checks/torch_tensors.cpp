// The allocator tells PyTorch's profiler of each block, through a function of another library,
// which the agent defines too. Only its `allocate` knows the size that was asked for.
#include "runtime/agent/checks/torch_tensors.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "runtime/agent/agent.h"

#define PTXPROBE_TORCH_REPORT "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

namespace ptxprobe::agent {
namespace {

/// Returned as c10::DataPtr is: through memory.
struct TorchPointer {
  // NOLINTNEXTLINE(modernize-use-equals-default): that would return it in a register.
  ~TorchPointer() {}
};
using TorchAllocate = TorchPointer (*)(void* allocator, size_t bytes);

constexpr size_t kAllocateSlot = 2;  // In c10::Allocator, after its two destructors.
constexpr int8_t kCudaDevice = 1;

constinit TorchAllocate torch_allocate = nullptr;
constinit thread_local size_t requested_bytes = 0;

/// PyTorch's exceptions pass through it, so it has nothing to clean up.
TorchPointer allocate_for_torch(void* allocator, size_t bytes) {
  requested_bytes = bytes;
  return torch_allocate(allocator, bytes);
}

/// In the loaded library of that name, or in those that it needs. Null if there is none.
void* symbol_of(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  void* found = handle != nullptr ? real_dlsym()(handle, name) : nullptr;
  dlerror();
  return found;
}

void note_block(uint64_t address, int64_t change) {
  if (!may_need(abi::Need::Buffers)) return;
  const InsideAgent inside;
  const std::shared_ptr<Agent> agent = Agent::get();
  if (!agent) return;
  if (change < 0) return agent->buffers.free(true, address);
  learn_tensor_sizes();
  const auto room = static_cast<size_t>(change);
  const size_t asked = std::exchange(requested_bytes, 0);
  agent->buffers.add(Buffer::Kind::Tensor, address, asked != 0 && asked <= room ? asked : room,
                     room);
}

}  // namespace

void learn_tensor_sizes() noexcept {
  static constinit std::atomic<bool> has_tried = false;
  if (has_tried.exchange(true)) return;
  auto* const* allocator = static_cast<TorchAllocate** const*>(
      symbol_of("libc10_cuda.so", "_ZN3c104cuda20CUDACachingAllocator9allocatorE"));
  if (allocator == nullptr || *allocator == nullptr) return;
  TorchAllocate* const slot = **allocator + kAllocateSlot;
  torch_allocate = *slot;
  const TorchAllocate own = allocate_for_torch;
  const Descriptor memory(open("/proc/self/mem", O_WRONLY | O_CLOEXEC));  // The table is read-only.
  if (pwrite(memory.get(), static_cast<const void*>(&own), sizeof own,
             reinterpret_cast<off_t>(slot)) < 0)
    quietly([] {
      Agent::report({"tensors count as long as their blocks, which are rounded up", true});
    });
}

struct TorchDevice {
  int8_t type;
  int8_t index;
};

void report_to_torch(void* block, int64_t change, size_t allocated, size_t reserved,
                     TorchDevice device) __asm__(PTXPROBE_TORCH_REPORT);

void report_to_torch(void* block, int64_t change, size_t allocated, size_t reserved,
                     TorchDevice device) {
  static constinit std::atomic<void*> original = nullptr;
  if (Dl_info caller{}; original == nullptr && dladdr(__builtin_return_address(0), &caller) != 0)
    original = symbol_of(caller.dli_fname, PTXPROBE_TORCH_REPORT);
  if (device.type == kCudaDevice) note_block(reinterpret_cast<uint64_t>(block), change);
  const auto pass_on = reinterpret_cast<decltype(&report_to_torch)>(original.load());
  if (pass_on != nullptr && pass_on != report_to_torch)
    pass_on(block, change, allocated, reserved, device);
}

void add_torch_replacement(std::map<void*, void*>& replacements) {
  if (void* own = symbol_of("libc10.so", PTXPROBE_TORCH_REPORT))
    replacements.emplace(own, reinterpret_cast<void*>(report_to_torch));
}

}  // namespace ptxprobe::agent
