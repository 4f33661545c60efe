// Maps the driver's symbols and entry points to the agent's hooks, and back.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <optional>
#include <type_traits>

#include "runtime/abi/messages.h"
#include "runtime/agent/driver.h"
#include "runtime/agent/hooks/hook_list.h"

namespace ptxprobe::agent {

// Each hook is a function hook_SYMBOL that is exported as SYMBOL. cuda.h redefines many of the
// symbols as macros for their newest versions, so the code cannot spell them.
#define PTXPROBE_DECLARE_HOOK(name, suffix, version, count, when, handler, ...)             \
  std::remove_pointer_t<PFN_##name##_v##version> hook_##name##suffix __asm__(#name #suffix) \
      __VA_OPT__(, hook_##name##suffix##__VA_ARGS__ __asm__(#name #suffix #__VA_ARGS__));
PTXPROBE_HOOKS(PTXPROBE_DECLARE_HOOK)

#define PTXPROBE_ENUMERATE_HOOK(name, suffix, version, count, when, handler, ...) \
  hook_##name##suffix, __VA_OPT__(hook_##name##suffix##__VA_ARGS__, )
enum class Hook : size_t { PTXPROBE_HOOKS(PTXPROBE_ENUMERATE_HOOK) Count };
inline constexpr auto kHookCount = static_cast<size_t>(Hook::Count);

/// In which runs a hook is active.
enum class HookUse {
  Always,
  Traced,    ///< With `--host-trace`.
  Followed,  ///< With that, or a check that needs to know the program's buffers, or CUPTI.
  Mapped,    ///< With one of the first two, or a spec that needs the memory map.
};

struct HookInfo {
  const char* symbol;
  const char* name;  ///< For cuGetProcAddress: the symbol without its suffixes.
  int version;
  bool is_per_thread;  ///< Its null stream is the per-thread default stream.
  HookUse use;
  void* (*address)();  ///< A function, since a cast to void* is not a constant expression.
};

// These two are safe before any constructor has run.
const HookInfo& describe(Hook hook);
std::optional<Hook> find_hook(const char* symbol);

/// One of the environment variables in runtime/abi/messages.h: its present value, or else the one
/// at load time. Null if it had none.
const char* setting(const char* variable) noexcept;
uint32_t needs_in_environment() noexcept;

/// Whether Python has imported ptxprobe, so that any need may come up later.
inline constinit std::atomic<bool> is_imported = false;
inline bool may_need(abi::Need need) noexcept {
  return is_imported || abi::has_need(needs_in_environment(), need);
}
/// Whether allocations are followed.
inline bool maps_memory() { return may_need(abi::Need::MemoryMap); }

/// A library that is opened with RTLD_DEEPBIND searches its own dependencies before the preloaded
/// ones, so it would bind to the driver's functions and to the C library's dlsym. This patches the
/// driver's own symbol table to point at the hooks, after which every look-up finds them. It loads
/// the driver if need be. Returns false if some symbols could not be patched.
bool redirect_driver_symbols();
inline constinit std::atomic<bool> are_driver_symbols_redirected = false;

/// Overwrites each of the map's first addresses with its second, in the variables and the tables of
/// imports of all loaded code but the driver and the agent. Returns false if it could not.
bool rebind_loaded_code(const std::map<void*, void*>& replacements);

/// Pairs the hooks with the loaded driver's functions.
class HookTable {
 public:
  explicit HookTable(const Driver& driver);

  /// Null if the driver lacks it.
  void* real(Hook hook) const { return real_[static_cast<size_t>(hook)]; }

  /// If not, look-ups give the driver's function, and the hook only passes its calls on. With
  /// neither the command nor the Python package, no hook is active.
  bool is_active(Hook hook) const;

  /// The hook for a function that cuGetProcAddress has found under `name`, or else that function.
  /// It compares addresses, so a version with an unknown signature is left alone.
  void* substitute(const char* name, void* function) const;
  /// Pairs each address that the driver gives out for a hooked function with that of its hook.
  std::map<void*, void*> replacements() const;
  /// Whether it has left alone a function that changes executable graphs or destroys nodes.
  bool misses_graph_changes() const { return misses_graph_changes_; }

 private:
  /// What cuGetProcAddress gives, which need not be the exported function.
  void* entry_point(const HookInfo& hook) const;

  const Driver& driver_;
  bool is_enabled_;
  uint32_t needs_;
  std::array<void*, kHookCount> real_{};
  mutable std::atomic<bool> misses_graph_changes_ = false;
};

}  // namespace ptxprobe::agent
