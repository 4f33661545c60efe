#include "runtime/agent/stacks/native_frames.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <filesystem>
#include <unordered_map>

namespace ptxprobe::agent {
namespace {

constexpr size_t kMostUnwoundAtOneDepth = 64;
constexpr size_t kMostDepths = 1024;

struct Unwound {
  /// From the innermost on, so that no slot is read unless the frames before it are the same.
  bool is_current() const {
    return std::ranges::equal(slots, addresses, {}, [](const uintptr_t* slot) { return *slot; });
  }

  std::vector<uintptr_t> addresses;
  std::vector<const uintptr_t*>
      slots;  ///< Where they lay. Fewer if one was not at its usual place.
  size_t most = 0;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  auto& unwound = *static_cast<Unwound*>(argument);
  const uintptr_t address = _Unwind_GetIP(context);
  if (address == 0) return _URC_END_OF_STACK;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives it as a number.
  const auto* slot = reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(context)) - 1;
  unwound.addresses.push_back(address);
  if (*slot == address) unwound.slots.push_back(slot);
  return unwound.addresses.size() == unwound.most ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/// By the address of the frame that asked.
using UnwoundStacks = std::unordered_map<const void*, std::vector<Unwound>>;

/// Unlike a thread_local, it outlives the destructors of statics, which may launch kernels.
UnwoundStacks& unwound_in_this_thread() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key{};
    if (pthread_key_create(&key, [](void* own) { delete static_cast<UnwoundStacks*>(own); }) != 0)
      throw std::runtime_error("no key for thread-specific data is left");
    return key;
  }();
  if (pthread_getspecific(kKey) == nullptr) pthread_setspecific(kKey, new UnwoundStacks);
  return *static_cast<UnwoundStacks*>(pthread_getspecific(kKey));
}

const link_map* object_at(const void* address) {
  Dl_info info{};
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object)
                                                                : nullptr;
}

}  // namespace

[[gnu::noinline]] std::span<const uintptr_t> return_addresses(size_t most) {
  const void* const depth = __builtin_frame_address(0);
  UnwoundStacks& all = unwound_in_this_thread();
  if (all.size() == kMostDepths) all.clear();
  std::vector<Unwound>& known = all[depth];
  const auto found = std::ranges::find_if(known, &Unwound::is_current);
  if (found != known.end()) return found->addresses;

  Unwound fresh{.most = most};
  _Unwind_Backtrace(add_frame, &fresh);
  // The first is this function's own call, which is gone once it returns.
  const bool has_slots = fresh.slots.size() == fresh.addresses.size();
  if (!fresh.addresses.empty()) fresh.addresses.erase(fresh.addresses.begin());
  fresh.slots.erase(fresh.slots.begin(), has_slots && !fresh.slots.empty() ? fresh.slots.begin() + 1
                                                                           : fresh.slots.end());
  if (known.size() == kMostUnwoundAtOneDepth) known.pop_back();
  return known.insert(known.begin(), std::move(fresh))->addresses;
}

std::vector<abi::NativeFrame> native_frames(std::span<const uintptr_t> addresses) {
  const link_map* const agent = object_at(reinterpret_cast<const void*>(&native_frames));
  std::vector<abi::NativeFrame> frames;
  for (const uintptr_t address : addresses) {
    const uintptr_t call = address - 1;
    const link_map* object =
        object_at(reinterpret_cast<const void*>(call));  // NOLINT(*-int-to-ptr)
    if (object == nullptr || object == agent) continue;
    std::error_code ignored;  // Its frames then have no names.
    const char* path = *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
    frames.push_back({std::filesystem::canonical(path, ignored), call - object->l_addr});
  }
  return frames;
}

}  // namespace ptxprobe::agent
