// Owners of the modules and memory that the agent allocates in a context. Freeing them waits for
// the program's kernels, and is an error once the context is dead, so it is deferred to a safe
// moment.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "runtime/agent/driver.h"
#include "runtime/agent/launch/image.h"
#include "support/handles.h"

namespace ptxprobe::agent {

/// A region of the shared memory that the GPU can reach.
struct Pinned {
  std::shared_ptr<Mapping> host;
  CUdeviceptr device = 0;
};

/// What is no longer in use and has yet to be freed. Thread-safe.
class Garbage {
 public:
  struct Items {
    std::vector<CUmodule> modules;
    std::vector<CUdeviceptr> memory;
    std::vector<std::shared_ptr<Mapping>> pinned;
    std::vector<CUstream> streams;
    std::vector<CUevent> events;
  };

  void add(Items items) { items_->push_back(std::move(items)); }
  bool empty() { return items_->empty(); }
  /// The context must be current.
  void collect(const Driver& driver) {
    const std::vector<Items> taken = std::exchange(*items_.lock(), {});
    for (const Items& items : taken) {
      for (CUmodule module : items.modules) driver.unload_module(module);
      for (const CUdeviceptr memory : items.memory) driver.free(memory);
      for (const auto& region : items.pinned) driver.unpin(region->at());
      for (CUstream stream : items.streams) driver.destroy_stream(stream);
      for (CUevent event : items.events) driver.destroy_event(event);
    }
  }

 private:
  Guarded<std::vector<Items>> items_;
};

/// Garbage that has outlived its Context.
struct ContextGarbage {
  ContextIdentity owner;
  std::shared_ptr<Garbage> garbage;

  /// The context must be idle. Throws DriverError.
  void collect(const Driver& driver) const {
    if (!owner.is_alive()) return;
    const RelaxedScope scope(driver, owner.handle());
    garbage->collect(driver);
  }
};

/// Allocates in the current context, and leaves it all to `garbage` on destruction. Failures throw
/// DriverError.
class DeviceResources : NonCopyable {
 public:
  DeviceResources(const Driver& driver, std::shared_ptr<Garbage> garbage)
      : driver_(driver), garbage_(std::move(garbage)) {}
  ~DeviceResources() { garbage_->add(std::move(items_)); }

  CUdeviceptr allocate(size_t bytes) {
    return items_.memory.emplace_back(driver_.allocate.get<CUdeviceptr>(bytes));
  }

  CUdeviceptr allocate_managed(size_t bytes) {
    return items_.memory.emplace_back(
        driver_.allocate_managed.get<CUdeviceptr>(bytes, CU_MEM_ATTACH_GLOBAL));
  }

  CUstream create_stream(int priority = 0) {
    return items_.streams.emplace_back(
        driver_.create_stream.get<CUstream>(CU_STREAM_NON_BLOCKING, priority));
  }

  CUevent create_event() {
    return items_.events.emplace_back(driver_.create_event.get<CUevent>(CU_EVENT_DEFAULT));
  }

  Pinned pin(Mapping region) {
    Pinned pinned{std::make_shared<Mapping>(std::move(region))};
    driver_.pin.must(pinned.host->at(), pinned.host->size(), CU_MEMHOSTREGISTER_DEVICEMAP);
    items_.pinned.push_back(pinned.host);
    driver_.pinned_address.must(&pinned.device, pinned.host->at(), 0);
    return pinned;
  }

  /// Null if the driver refuses the image; `log` then says why.
  CUmodule load(const void* image, std::string& log, JitOptions jit = {}) {
    std::array<char, 1024> errors{};
    auto& [options, values, command_line] = jit;
    options.insert(options.end(), {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES});
    values.insert(values.end(), {errors.data(), reinterpret_cast<void*>(errors.size() - 1)});
    CUmodule module = nullptr;
    const CUresult result =
        driver_.load_module(&module, image, options.size(), options.data(), values.data());
    if (result == CUDA_SUCCESS) return items_.modules.emplace_back(module);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) throw DriverError("cuModuleLoadDataEx", result);
    log = DriverError("cuModuleLoadDataEx", result).what();
    if (errors[0] != '\0') log += std::string(": ") + errors.data();
    return nullptr;
  }

 private:
  const Driver& driver_;
  std::shared_ptr<Garbage> garbage_;
  Garbage::Items items_;
};

}  // namespace ptxprobe::agent
