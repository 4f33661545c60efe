#include "runtime/agent/launch/modules.h"

#include <ranges>

namespace ptxprobe::agent {

void Modules::found(CUmodule module, CUlibrary library) {
  remember(owners_, module, {image_of(library), current_context(driver_)});
}

void Modules::found(CUfunction function, CUmodule module, const char* name) {
  Entry entry{.context = current_context(driver_)};
  {
    const std::lock_guard lock(mutex_);
    if (const auto owner = owners_.find(module); owner != owners_.end()) entry = owner->second;
  }
  if (name != nullptr) entry.name = name;
  remember(functions_, function, std::move(entry));
}

void Modules::found(CUkernel kernel, CUlibrary library, const char* name) {
  remember(functions_, kernel, {image_of(library), nullptr, name != nullptr ? name : "", true});
}

void Modules::found(CUfunction function, CUkernel kernel) {
  Entry entry = entry_of(kernel);
  if (CUlibrary library = nullptr; !entry.image && driver_.kernel_library.ok(&library, kernel)) {
    entry = {image_of(library)};
  }
  entry.context = current_context(driver_);
  entry.is_kernel = false;
  remember(functions_, function, std::move(entry));
}

void Modules::unloaded(const std::shared_ptr<Image>& image) {
  const std::lock_guard lock(mutex_);
  const auto is_gone = [&](const Image* other) { return other == nullptr || other == image.get(); };
  for (Entries* entries : {&owners_, &functions_}) {
    std::erase_if(*entries, [&](const auto& pair) { return is_gone(pair.second.image.get()); });
  }
  std::erase_if(kernels_, [&](const auto& pair) { return is_gone(pair.first.first); });
}

std::vector<std::shared_ptr<Image>> Modules::context_destroyed(CUcontext context) {
  std::vector<std::shared_ptr<Image>> images;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, entry] : owners_) {
      if (entry.image && entry.image->owner.context == context) images.push_back(entry.image);
    }
    for (Entries* entries : {&owners_, &functions_}) {
      std::erase_if(*entries, [&](const auto& pair) { return pair.second.context == context; });
    }
  }
  for (const auto& image : images) unloaded(image);
  return images;
}

KernelHandle Modules::identify(CUfunction handle) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = functions_.find(handle);
        found != functions_.end() && found->second.kernel) {
      return {found->second.kernel, handle, found->second.is_kernel, found->second.context};
    }
  }
  Entry entry = entry_of(handle);
  if (!entry.image && entry.name.empty()) entry = ask_driver(handle);
  if (entry.name.empty()) {
    const char* name = nullptr;
    const bool is_named = entry.is_kernel
                              ? driver_.kernel_name.ok(&name, reinterpret_cast<CUkernel>(handle))
                              : driver_.function_name.ok(&name, handle);
    if (!is_named || name == nullptr) entry.image = nullptr;
    entry.name = is_named && name != nullptr ? name : "(unknown)";
  }
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Kernel>& kernel = kernels_[{entry.image.get(), entry.name}];
  if (!kernel) kernel = std::make_shared<Kernel>(entry.name, entry.image);
  entry.kernel = kernel;
  functions_[handle] = entry;
  return {kernel, handle, entry.is_kernel, entry.context};
}

void Modules::attribute_changed(CUfunction handle) {
  if (entry_of(handle).image) return identify(handle).kernel->attributes_changed();
  // A handle of unknown origin may stand for any of them.
  const std::lock_guard lock(mutex_);
  for (const auto& [key, kernel] : kernels_) kernel->attributes_changed();
}

std::vector<std::shared_ptr<Kernel>> Modules::all_kernels() {
  const std::lock_guard lock(mutex_);
  const auto kernels = std::views::values(kernels_);
  return {kernels.begin(), kernels.end()};
}

void Modules::drop_stale_twins(uint32_t generation) {
  for (const auto& kernel : all_kernels()) kernel->drop_stale_twins(generation);
}

void Modules::start_over() {
  for (const auto& kernel : all_kernels()) kernel->start_over();
}

std::shared_ptr<Image> Modules::image_of_kernel_behind(CUfunction function) {
  const char* name = nullptr;
  if (!driver_.function_name.ok(&name, function) || name == nullptr) return nullptr;
  std::vector<std::pair<const void*, std::shared_ptr<Image>>> same_name;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [handle, entry] : functions_) {
      if (entry.is_kernel && entry.name == name) same_name.emplace_back(handle, entry.image);
    }
  }
  for (const auto& [handle, image] : same_name) {
    CUfunction own = nullptr;
    const auto kernel = static_cast<CUkernel>(const_cast<void*>(handle));
    if (driver_.kernel_function.ok(&own, kernel) && own == function) return image;
  }
  return nullptr;
}

Modules::Entry Modules::ask_driver(CUfunction handle) {
  Entry entry{.context = current_context(driver_)};
  if (CUmodule module = nullptr; driver_.function_module.ok(&module, handle)) {
    entry.image = image_of(module);
    if (!entry.image) entry.image = image_of_kernel_behind(handle);
    if (entry.image) return entry;
  }
  if (CUlibrary library = nullptr;
      driver_.kernel_library.ok(&library, reinterpret_cast<CUkernel>(handle))) {
    return {.image = image_of(library), .is_kernel = true};
  }
  return entry;
}

}  // namespace ptxprobe::agent
