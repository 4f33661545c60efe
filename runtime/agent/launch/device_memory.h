// Owners of the modules and memory that the agent allocates in a context. Freeing them waits for
// the program's kernels, and is an error once the context is dead, so it is deferred to a safe
// moment.
#pragma once

#include <memory>
#include <vector>

#include "runtime/agent/driver.h"
#include "runtime/agent/guarded.h"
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
  };

  void add(Items items) { items_->push_back(std::move(items)); }
  bool empty() { return items_->empty(); }
  /// The context must be current.
  void collect(const Driver& driver);

 private:
  Guarded<std::vector<Items>> items_;
};

/// Allocates in the current context, and leaves it all to `garbage` on destruction. Failures throw
/// DriverError.
class DeviceResources : NonCopyable {
 public:
  DeviceResources(const Driver& driver, std::shared_ptr<Garbage> garbage)
      : driver_(driver), garbage_(std::move(garbage)) {}
  ~DeviceResources() { garbage_->add(std::move(items_)); }

  CUdeviceptr allocate(size_t bytes);
  Pinned pin(Mapping region);
  /// Null if the driver refuses the image; `log` then says why.
  CUmodule load(const void* image, std::string& log, JitOptions jit = {});

 private:
  const Driver& driver_;
  std::shared_ptr<Garbage> garbage_;
  Garbage::Items items_;
};

}  // namespace ptxprobe::agent
