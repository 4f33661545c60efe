// Maps the program's module, library, function and kernel handles to images and kernels.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/agent/driver.h"
#include "runtime/agent/launch/image.h"
#include "runtime/agent/launch/kernel.h"

namespace ptxprobe::agent {

/// Thread-safe. The driver reuses handles, so each is forgotten with what it belonged to.
class Modules {
 public:
  explicit Modules(const Driver& driver) : driver_(driver) {}

  void loaded(CUmodule module, const ImageSource& source) {
    add_image(module, {.module = module, .context = current_context(driver_)}, source);
  }

  void loaded(CUlibrary library, const ImageSource& source) {
    add_image(library, {.library = library}, source);
  }

  /// The program has looked up the first handle in the second. `name` may be null.
  void found(CUmodule module, CUlibrary library);
  void found(CUfunction function, CUmodule module, const char* name);
  void found(CUkernel kernel, CUlibrary library, const char* name);
  void found(CUfunction function, CUkernel kernel);

  /// The image of a module or library, or null.
  std::shared_ptr<Image> image_of(const void* owner) {
    const std::lock_guard lock(mutex_);
    return find_or_default(owners_, owner).image;
  }

  /// Also forgets the handles whose image was never known; `image` may be null.
  void unloaded(const std::shared_ptr<Image>& image);
  /// Returns the images that were destroyed with it.
  std::vector<std::shared_ptr<Image>> context_destroyed(CUcontext context);

  /// What a launch of `handle`, which may be a CUkernel, runs. The driver is asked about handles
  /// that the program got in some other way; the kernel may then have no image.
  KernelHandle identify(CUfunction handle);
  /// Notes that a function attribute has been set through `handle`.
  void attribute_changed(CUfunction handle);
  /// Calls Kernel::drop_stale_twins() for every kernel.
  void drop_stale_twins(uint32_t generation);
  /// The same for Kernel::start_over().
  void start_over();

 private:
  struct Entry {
    std::shared_ptr<Image> image;
    CUcontext context = nullptr;  ///< Null for libraries and CUkernels.
    std::string name;
    bool is_kernel = false;
    std::shared_ptr<Kernel> kernel;  ///< From the first launch on.
  };
  using Entries = std::unordered_map<const void*, Entry>;

  void add_image(const void* handle, const ModuleOrLibrary& owner, const ImageSource& source) {
    remember(owners_, handle,
             {std::make_shared<Image>(++last_image_, owner, source), owner.context});
  }

  void remember(Entries& entries, const void* handle, Entry entry) {
    const std::lock_guard lock(mutex_);
    entries[handle] = std::move(entry);
  }

  Entry entry_of(const void* function) {
    const std::lock_guard lock(mutex_);
    return find_or_default(functions_, function);
  }

  /// For a function that the driver has made from a CUkernel by itself, as for a graph's node.
  std::shared_ptr<Image> image_of_kernel_behind(CUfunction function);
  Entry ask_driver(CUfunction handle);
  std::vector<std::shared_ptr<Kernel>> all_kernels();

  const Driver& driver_;
  std::mutex mutex_;
  std::atomic<uint64_t> last_image_ = 0;
  Entries owners_;
  Entries functions_;
  std::map<std::pair<const Image*, std::string>, std::shared_ptr<Kernel>> kernels_;
};

}  // namespace ptxprobe::agent
