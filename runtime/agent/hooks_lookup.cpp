// Hooks on the two ways to look up a driver function, dlsym and cuGetProcAddress, and on opening a
// library that would find the driver past them.
#include <dlfcn.h>

#include <cstring>

#include "runtime/agent/environment.h"
#include "runtime/agent/intercept.h"
#include "runtime/agent/python/interpreter.h"

using namespace ptxprobe::agent;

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
  return found != nullptr && (found != hook || are_driver_symbols_redirected());
}

/// Whether a search of the global scope would find nothing but the hook.
[[gnu::noinline]] bool would_invent(void* handle, const char* name, Hook hook, const void* caller) {
  if (find_after_agent(name) != nullptr) return false;
  if (handle == RTLD_DEFAULT && real_dlsym()(RTLD_DEFAULT, name) != address_of(hook)) return false;
  return !is_in_scope_of(caller, name, address_of(hook));
}

/// The last look-up decides what dlerror() says, so it is always the one whose result is returned.
[[gnu::noinline]] void* find_in_library(void* handle, const char* name, Hook hook) {
  const Agent* agent = Agent::get();
  void* found = real_dlsym()(handle, name);
  if (found == address_of(hook)) {
    return are_driver_symbols_redirected() || find_after_agent(name) != nullptr ? found : nullptr;
  }
  const bool is_drivers =
      found != nullptr && agent != nullptr && found == agent->hooks().real(hook);
  const bool is_hooked = is_drivers && agent->is_enabled() && agent->hooks().is_active(hook);
  return is_hooked ? address_of(hook) : found;
}

void substitute(const Agent& agent, const char* name, void** function) {
  if (*function != nullptr) *function = agent.hooks().substitute(name, *function);
}

[[gnu::noinline]] void report_unseen_library(const char* file, const char* how) {
  quietly([&] {
    Agent::report({.text = std::string("launches from ") + (file != nullptr ? file : "a library") +
                           " are not seen, because it was opened with " + how,
                   .is_gap = true});
  });
}

[[gnu::noinline]] void prepare_for_deep_binding(const char* file) {
  if (setting(ptxprobe::abi::kSocketVariable) != nullptr && !redirect_driver_symbols()) {
    report_unseen_library(file, "RTLD_DEEPBIND");
  }
}

}  // namespace

extern "C" {

// The C library takes RTLD_NEXT and RTLD_DEFAULT to be relative to its return address, so the last
// line has to be a tail call. CMakeLists.txt sees to that.
void* dlsym(void* handle, const char* name) noexcept {
  if (name[0] == 'c' && name[1] == 'u') {
    if (const std::optional<Hook> hook = find_hook(name)) {
      if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return find_in_library(handle, name, *hook);
      if (would_invent(handle, name, *hook, __builtin_return_address(0))) {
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

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return Intercepted(Hook::cuGetProcAddress, name, function, version, flags)
      .then([&](Agent& agent) { substitute(agent, name, function); });
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return Intercepted(Hook::cuGetProcAddress_v2, name, function, version, flags, status)
      .then([&](Agent& agent) { substitute(agent, name, function); });
}

}  // extern "C"
