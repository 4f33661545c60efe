// What the driver API's opaque handles point to.
#pragma once

#include <cuda.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "tests/standin/interpreter/grid.h"
#include "tests/standin/interpreter/loaded_module.h"

namespace ptxprobe::standin {

/// Thrown inside an entry point, to make it return `result`.
struct DriverError {
  CUresult result;
};

/// Throws DriverError unless `holds`.
inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw DriverError{otherwise};
}

/// Owns the objects of one type, and tells live handles from stale or foreign ones.
template <typename Object>
class Handles {
 public:
  Object& add(Object object) {
    auto owned = std::make_shared<Object>(std::move(object));
    return *(live_[owned.get()] = owned);
  }
  /// Null if `handle` is no live object of this type.
  Object* find(const void* handle) const {
    const auto found = live_.find(handle);
    return found == live_.end() ? nullptr : found->second.get();
  }
  /// Throws DriverError if it is none.
  Object& at(const void* handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    require(find(handle) != nullptr, otherwise);
    return *find(handle);
  }
  template <typename Predicate>
  void remove_if(Predicate doomed) {
    std::erase_if(live_, [&](const auto& entry) { return doomed(*entry.second); });
  }
  void remove(const Object& object) { live_.erase(&object); }
  /// Pairs of a handle and a pointer to its object.
  const auto& all() const { return live_; }

 private:
  std::map<const void*, std::shared_ptr<Object>> live_;
};

/// One entry in a stream's queue.
struct Operation {
  /// Does a slice of the work. Throws Fault.
  std::function<Grid::Progress()> advance;
  uint64_t ticket = 0;  ///< Its place among all the operations ever queued, from 1.
};

/// A kernel launch that has been checked.
struct KernelCall {
  CUfunction function = nullptr;
  CUkernel kernel = nullptr;  ///< If that is how it was named.
  CUcontext context = nullptr;
  LaunchRequest request;
  bool has_buffer = false;  ///< Its arguments came through `extra`.
};

using FunctionAttributes = std::map<CUfunction_attribute, int>;

}  // namespace ptxprobe::standin

struct CUctx_st {
  int device = 0;
  bool is_primary = false;
  bool is_active = true;
  int references = 0;             ///< To a primary context; of another, its attachments.
  CUresult error = CUDA_SUCCESS;  ///< A kernel's fault stays until the context is reset.
  uint64_t id = 0;                ///< Given when first asked for, and anew after a reset.
  size_t stack_limit = 1024;      ///< Only remembered: the interpreter's stacks grow as needed.
  CUstream legacy_stream = nullptr;
  std::map<std::thread::id, CUstream> thread_streams;
  CUcontext primary = nullptr;  ///< Of a green context.

  /// The context that owns its modules and memory.
  CUctx_st& home() { return primary != nullptr ? *primary : *this; }
  /// Whether a wait for `other` covers this one.
  bool is_part_of(const CUctx_st& other) const { return this == &other || primary == &other; }
};

struct CUgreenCtx_st {
  CUcontext context = nullptr;
};

struct CUstream_st {
  CUcontext context = nullptr;
  bool is_blocking = true;    ///< Is ordered with the legacy stream.
  bool is_destroyed = false;  ///< Its queue still runs.
  std::deque<ptxprobe::standin::Operation> queue;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph captured = nullptr;
  CUstreamCaptureMode capture_mode{};
  std::thread::id capturing_thread;
  static inline uint64_t last_id = 0;
  uint64_t id = ++last_id;
};

struct CUevent_st {
  using Clock = std::chrono::steady_clock;

  CUcontext context = nullptr;
  uint64_t ticket = 0;                      ///< Of its latest record; 0 if there was none.
  std::shared_ptr<Clock::time_point> time;  ///< When that was reached.
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;  ///< In the order of adding, so each follows its dependencies.
};

struct CUgraphNode_st {
  CUgraph graph = nullptr;
  uint64_t id = 0;  ///< Never reused, as an address may be.
  CUgraphNodeType type{};
  std::vector<CUgraphNode> dependencies;
  CUgraph child = nullptr;
  ptxprobe::standin::KernelCall call;
  // What cuGraphKernelNodeGetParams hands out.
  std::vector<void*> pointers;
  size_t buffer_size = 0;
};

struct CUgraphExec_st {
  struct Node {
    uint64_t id = 0;  ///< Of the node that it was instantiated from.
    CUgraphNodeType type{};
    std::vector<size_t> dependencies;
    size_t descendants = 0;  ///< The nodes of a child graph, which follow it.
    ptxprobe::standin::KernelCall call;
    bool is_enabled = true;
  };
  std::vector<Node> nodes;
  uint64_t ticket = 0;  ///< Of the end of its latest launch.
};

struct CUmod_st {
  CUcontext context = nullptr;
  CUlibrary library = nullptr;  ///< If it is a library's instance in this context.
  std::unique_ptr<ptxprobe::standin::LoadedModule> loaded;
  std::map<std::string, CUfunction> functions;
};

struct CUfunc_st {
  CUmodule module = nullptr;
  std::shared_ptr<const ptxprobe::standin::Kernel> kernel;
  ptxprobe::standin::FunctionAttributes attributes;  ///< Those set with cuFuncSetAttribute.
};

struct CUlib_st {
  std::shared_ptr<const ptxparse::Module> source;
  std::map<std::string, CUkernel> kernels;
};

struct CUkern_st {
  CUlibrary library = nullptr;
  std::string name;
  std::map<int, ptxprobe::standin::FunctionAttributes> attributes;  ///< By device.
};
