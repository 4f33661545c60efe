#include "runtime/agent/deep_binding.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "runtime/agent/hook_table.h"
#include "support/handles.h"

namespace ptxprobe::agent {
namespace {

// Not in the Agent, because a forked child gets a new one and keeps the changed table.
constinit std::array<std::atomic<void*>, static_cast<size_t>(Hook::Count)> originals{};
constinit std::atomic<bool> is_redirected = false;

/// `memory` is /proc/self/mem, which can write to the read-only page that holds the symbol.
bool redirect(void* library, Hook hook, int memory) {
  void* function = real_dlsym()(library, symbol_of(hook));
  if (function == nullptr || function == address_of(hook)) return true;
  Dl_info info{};
  void* entry = nullptr;
  if (dladdr1(function, &info, &entry, RTLD_DL_SYMENT) == 0 || entry == nullptr ||
      std::strcmp(info.dli_sname, symbol_of(hook)) != 0) {
    return real_dlsym()(library, symbol_of(hook)) == address_of(hook);  // By another thread.
  }
  originals[static_cast<size_t>(hook)] = function;
  link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return false;
  const Elf64_Addr value = reinterpret_cast<Elf64_Addr>(address_of(hook)) - loaded->l_addr;
  const auto place = reinterpret_cast<off_t>(&static_cast<Elf64_Sym*>(entry)->st_value);
  return pwrite(memory, &value, sizeof value, place) == sizeof value;
}

}  // namespace

bool redirect_driver_symbols() {
  if (is_redirected) return true;
  // Never closed, so that the changes last.
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  const Descriptor memory(open("/proc/self/mem", O_WRONLY | O_CLOEXEC));
  bool is_whole = true;
  for (size_t i = 0; i < originals.size(); ++i) {
    is_whole &= redirect(library, static_cast<Hook>(i), memory.get());
  }
  is_redirected = true;
  return is_whole;
}

bool are_driver_symbols_redirected() { return is_redirected; }

void* driver_function(void* library, const char* symbol) {
  void* found = real_dlsym()(library, symbol);
  const std::optional<Hook> hook = find_hook(symbol);
  return hook && found == address_of(*hook) ? originals[static_cast<size_t>(*hook)].load() : found;
}

}  // namespace ptxprobe::agent
