// Hooks on the dynamic loader and on cuGetProcAddress, so that a look-up of a driver function finds
// its hook. CMakeLists.txt gives this file special options.
#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {

Dlsym real_dlsym() noexcept {
  // Allocators call dlsym before any constructor has run, so this has neither guard nor lock.
  static constinit std::atomic<void*> cached = nullptr;
  void* found = cached.load(std::memory_order_relaxed);
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
    if (found != nullptr) break;
    found = dlvsym(RTLD_NEXT, "dlsym", version);
    cached.store(found, std::memory_order_relaxed);
  }
  return reinterpret_cast<Dlsym>(found);
}

namespace {

/// A look-up in the libraries after the agent. It must not be a tail call, which would make it one
/// in those after the agent's caller.
[[gnu::noinline]] void* find_after_agent(const char* name) {
  void* volatile found = real_dlsym()(RTLD_NEXT, name);
  return found;
}

/// Whether the library that holds `code`, or one that it needs, defines `name`.
bool is_in_scope_of(const void* code, const char* name, const void* hook) {
  Dl_info info{};
  if (dladdr(code, &info) == 0) return false;
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  const void* found = real_dlsym()(library, name);
  dlclose(library);
  return found != nullptr && (found != hook || are_driver_symbols_redirected);
}

/// Whether a search of the global scope would find nothing but the hook.
[[gnu::noinline]] bool finds_only_hook(void* handle, const char* name, Hook id,
                                       const void* caller) {
  const void* hook = describe(id).address();
  if (find_after_agent(name) != nullptr) return false;
  if (handle == RTLD_DEFAULT && real_dlsym()(RTLD_DEFAULT, name) != hook) return false;
  return !is_in_scope_of(caller, name, hook);
}

/// The last look-up decides what dlerror() says, so it is always the one whose result is returned.
[[gnu::noinline]] void* find_in_library(void* handle, const char* name, Hook hook) {
  const Process* process = Process::get();
  void* found = real_dlsym()(handle, name);
  if (found == describe(hook).address()) {
    return are_driver_symbols_redirected || find_after_agent(name) != nullptr ? found : nullptr;
  }
  const bool is_drivers =
      found != nullptr && process != nullptr && found == process->hooks.real(hook);
  return is_drivers && process->hooks.is_active(hook) ? describe(hook).address() : found;
}

void substitute_hook(const HookCall& call, const char* name, void** function, auto...) {
  if (*function != nullptr) *function = call.agent.process.hooks.substitute(name, *function);
}

[[gnu::noinline]] void report_unseen_library(const char* file, const char* how) {
  quietly([&] {
    Agent::report({.text = std::string("launches from ") + (file != nullptr ? file : "a library") +
                           " are not seen, because it was opened with " + how,
                   .is_gap = true});
  });
}

[[gnu::noinline]] void prepare_for_deep_binding(const char* file) {
  if (setting(abi::kSocketVariable) != nullptr && !redirect_driver_symbols()) {
    report_unseen_library(file, "RTLD_DEEPBIND");
  }
}

}  // namespace

PTXPROBE_LOADER_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent

using namespace ptxprobe::agent;

extern "C" {

// The C library takes RTLD_NEXT and RTLD_DEFAULT to be relative to its return address, so the last
// line has to be a tail call. CMakeLists.txt sees to that.
void* dlsym(void* handle, const char* name) noexcept {
  // ASan looks up `cuserid` before it is set up, so that must not reach instrumented code.
  if (name[0] == 'c' && name[1] == 'u' && name[2] <= 'Z') {
    if (const std::optional<Hook> hook = find_hook(name)) {
      if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return find_in_library(handle, name, *hook);
      if (finds_only_hook(handle, name, *hook, __builtin_return_address(0))) {
        return find_after_agent(name);
      }
    }
  }
  if (name[0] == 'P' && std::strncmp(name, "PyInit_", std::strlen("PyInit_")) == 0) {
    on_python_extension();
  }
  return real_dlsym()(handle, name);
}

// Tail calls too: the search path is that of the caller.
void* dlopen(const char* file, int mode) noexcept {
  if ((mode & RTLD_DEEPBIND) != 0) prepare_for_deep_binding(file);
  return reinterpret_cast<decltype(&dlopen)>(find_after_agent("dlopen"))(file, mode);
}

void* dlmopen(Lmid_t space, const char* file, int mode) noexcept {
  if (space != LM_ID_BASE) {
    report_unseen_library(file, "dlmopen");  // It gets a driver of its own, and no agent.
  } else if ((mode & RTLD_DEEPBIND) != 0) {
    prepare_for_deep_binding(file);
  }
  return reinterpret_cast<decltype(&dlmopen)>(find_after_agent("dlmopen"))(space, file, mode);
}

}  // extern "C"
