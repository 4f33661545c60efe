#include "runtime/agent/hooks/hook_table.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "runtime/abi/messages.h"
#include "support/handles.h"

namespace ptxprobe::agent {
namespace {

/// Per-thread default streams came with CUDA 7.0.
constexpr int kFirstPerThreadVersion = 7000;

template <auto* Function>
void* address_of() {
  return reinterpret_cast<void*>(Function);
}

// clang-format off
#define PTXPROBE_DESCRIBE_HOOK(name, suffix, version, count, when, handler, ...)                  \
  {#name #suffix, #name, version, false, HookUse::when, address_of<hook_##name##suffix>},         \
  __VA_OPT__({#name #suffix #__VA_ARGS__, #name, std::max(version, kFirstPerThreadVersion), true, \
              HookUse::when, address_of<hook_##name##suffix##__VA_ARGS__>},)
// clang-format on
constexpr HookInfo kHooks[] = {PTXPROBE_HOOKS(PTXPROBE_DESCRIBE_HOOK)};

// Not in the Agent, because a forked child gets a new one and keeps the patched symbol table.
constinit std::array<std::atomic<void*>, kHookCount> originals{};

/// `memory` is /proc/self/mem, which can write to the read-only page that holds the symbol.
bool redirect(void* library, size_t index, int memory) {
  const HookInfo& hook = kHooks[index];
  void* function = real_dlsym()(library, hook.symbol);
  if (function == nullptr || function == hook.address()) return true;
  Dl_info info{};
  void* entry = nullptr;
  if (dladdr1(function, &info, &entry, RTLD_DL_SYMENT) == 0 || entry == nullptr ||
      std::strcmp(info.dli_sname, hook.symbol) != 0) {
    return real_dlsym()(library, hook.symbol) == hook.address();  // By another thread.
  }
  originals[index] = function;
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return false;
  const Elf64_Addr value = reinterpret_cast<Elf64_Addr>(hook.address()) - loaded->l_addr;
  const auto place = reinterpret_cast<off_t>(&static_cast<Elf64_Sym*>(entry)->st_value);
  return pwrite(memory, &value, sizeof value, place) == sizeof value;
}

bool changes_graphs(std::string_view name) {
  return name.starts_with("cuGraphExec") || name.starts_with("cuGraphNodeSet") ||
         name.starts_with("cuGraphDestroy");
}

}  // namespace

const HookInfo& describe(Hook hook) { return kHooks[static_cast<size_t>(hook)]; }

std::optional<Hook> find_hook(const char* symbol) {
  for (size_t i = 0; i < kHookCount; ++i) {
    if (std::strcmp(kHooks[i].symbol, symbol) == 0) return static_cast<Hook>(i);
  }
  return {};
}

bool redirect_driver_symbols() {
  if (are_driver_symbols_redirected) return true;
  // Never closed, so that the changes last.
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  const Descriptor memory(open("/proc/self/mem", O_WRONLY | O_CLOEXEC));
  bool is_whole = true;
  for (size_t i = 0; i < kHookCount; ++i) is_whole &= redirect(library, i, memory.get());
  are_driver_symbols_redirected = true;
  return is_whole;
}

void* driver_function(void* library, const char* symbol) {
  void* found = real_dlsym()(library, symbol);
  const std::optional<Hook> hook = find_hook(symbol);
  const bool is_hook = hook && found == describe(*hook).address();
  return is_hook ? originals[static_cast<size_t>(*hook)].load() : found;
}

HookTable::HookTable(const Driver& driver)
    : driver_(driver),
      is_enabled_(setting(abi::kSocketVariable) != nullptr && *setting(abi::kSocketVariable) != 0),
      needs_(is_enabled_ ? needs_in_environment() : 0) {
  for (size_t i = 0; i < kHookCount; ++i)
    real_[i] = driver_function(driver.library, kHooks[i].symbol);
}

bool HookTable::is_active(Hook hook) const {
  if (is_imported.load(std::memory_order_relaxed)) return true;
  using enum abi::Need;
  const auto has = [&](abi::Need need) { return abi::has_need(needs_, need); };
  const HookUse use = describe(hook).use;
  return use == HookUse::Always ? is_enabled_
                                : has(HostTrace) || (use >= HookUse::Followed && has(Buffers)) ||
                                      (use == HookUse::Followed && has(Cupti)) ||
                                      (use == HookUse::Mapped && has(MemoryMap));
}

void* HookTable::entry_point(const HookInfo& hook) const {
  void* found = nullptr;
  CUdriverProcAddressQueryResult status{};
  driver_.entry_point(hook.name, &found, hook.version,
                      hook.is_per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                         : CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                      &status);
  return found;
}

std::map<void*, void*> HookTable::replacements() const {
  std::map<void*, void*> all;
  for (size_t i = 0; i < kHookCount; ++i) {
    if (real_[i] == nullptr) continue;
    all.emplace(real_[i], kHooks[i].address());
    if (void* other = entry_point(kHooks[i])) all.emplace(other, kHooks[i].address());
  }
  return all;
}

void* HookTable::substitute(const char* name, void* function) const {
  bool is_hooked = false;
  for (size_t i = 0; i < kHookCount; ++i) {
    const HookInfo& hook = kHooks[i];
    if (real_[i] == nullptr || std::strcmp(hook.name, name) != 0) continue;
    if (!is_active(static_cast<Hook>(i))) continue;
    is_hooked = true;
    void* address = hook.address();
    if (function == real_[i] || function == entry_point(hook) || function == address)
      return address;
  }
  if (is_hooked && changes_graphs(name)) misses_graph_changes_ = true;
  return function;
}

}  // namespace ptxprobe::agent
