// Hooks on loading and unloading code, on getting handles to its kernels, and on their attributes.
#include <algorithm>

#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

void loaded_file(const HookCall& call, auto* loaded, const char* path,
                 CUjit_option* options = nullptr, void** values = nullptr, unsigned count = 0,
                 auto... /*library_options*/) {
  call.agent.modules.loaded(*loaded,
                            {.path = path, .jit_options = JitOptions::of(options, values, count)});
}

void loaded_module(const HookCall& call, CUmodule* module, const void* image, unsigned count = 0,
                   CUjit_option* options = nullptr, void** values = nullptr) {
  call.agent.modules.loaded(
      *module, {.bytes = image, .jit_options = JitOptions::of(options, values, count)});
}

void loaded_library(const HookCall& call, CUlibrary* library, const void* image,
                    CUjit_option* jit_options, void** jit_values, unsigned jit_count,
                    CUlibraryOption* options, void** values, unsigned count) {
  const size_t at = std::find(options, options + count, CU_LIBRARY_BINARY_IS_PRESERVED) - options;
  call.agent.modules.loaded(
      *library, {.bytes = image,
                 .is_preserved = at < count && values != nullptr && values[at] != nullptr,
                 .jit_options = JitOptions::of(jit_options, jit_values, jit_count)});
}

/// `owner` is a module or a library.
CUresult unload(const HookCall& call, const void* owner) {
  Agent& agent = call.agent;
  // Once it is unloaded, another thread may be given the same handle.
  std::shared_ptr<Image> image;
  quietly([&] { image = agent.modules.image_of(owner); });
  if (Profiler* profiler = call.agent.running_profiler()) quietly([&] { profiler->collect(); });
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) return result;
  quietly([&] {
    agent.modules.unloaded(image);
    if (!image || !image->was_sent()) return;
    agent.drop_image(*image);
    agent.contexts.collect_garbage();
  });
  return result;
}

void got_handle(const HookCall& call, auto* handle, auto... origin) {
  call.agent.modules.found(*handle, origin...);
}

template <class Owner>
void enumerated(const HookCall& call, auto* handles, unsigned capacity, Owner owner) {
  const Driver& driver = call.agent.driver;
  const auto& count_of =
      std::get<const Call<unsigned*, Owner>&>(std::tie(driver.function_count, driver.kernel_count));
  const unsigned count = std::min(capacity, count_of.template get<unsigned>(owner));
  for (unsigned i = 0; i < count; ++i) call.agent.modules.found(handles[i], owner, nullptr);
}

void changed_attribute(const HookCall& call, CUfunction function, CUfunction_attribute, int) {
  call.agent.modules.attribute_changed(function);
}

void changed_attribute(const HookCall& call, CUfunction_attribute, int, CUkernel kernel, CUdevice) {
  call.agent.modules.attribute_changed(reinterpret_cast<CUfunction>(kernel));
}

void changed_cache_config(const HookCall& call, CUfunction function, CUfunc_cache preference) {
  const KernelHandle known = call.agent.modules.identify(function);
  CUcontext context = known.context != nullptr ? known.context : current_context(call.agent.driver);
  known.kernel->set_cache_preference(context, preference);
}

void changed_cache_config(const HookCall& call, CUkernel kernel, CUfunc_cache preference,
                          CUdevice device) {
  const KernelHandle known = call.agent.modules.identify(reinterpret_cast<CUfunction>(kernel));
  known.kernel->set_cache_preference(device, preference);
}

}  // namespace

PTXPROBE_MODULE_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
