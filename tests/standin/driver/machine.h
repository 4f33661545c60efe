// The stand-in's one root object: every handle, the memory, and the thread that runs the streams.
#pragma once

#include <atomic>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <set>
#include <vector>

#include "tests/standin/driver/objects.h"

namespace ptxprobe::standin {

/// Members may be used only inside enter(), and throw DriverError.
class Machine {
 public:
  /// Runs the body of an entry point under the driver's lock, and turns what it throws into a
  /// result. Before cuInit, or in a forked child, gives CUDA_ERROR_NOT_INITIALIZED.
  static CUresult enter(const std::function<void(Machine&)>& body);
  /// cuInit.
  static CUresult initialise();

  /// The calling thread's stack of contexts.
  static std::vector<CUcontext>& context_stack();
  /// While set, the calling thread's null stream means its per-thread stream.
  static bool& per_thread_default();

  /// As cuThreadExchangeStreamCaptureMode sets it.
  static CUstreamCaptureMode& capture_mode();

  /// Precedes what the API calls a potentially unsafe call. If open captures forbid those to the
  /// calling thread, it invalidates them and throws.
  void check_captures();

  /// The calling thread's context, which must be alive and free of faults.
  CUctx_st& context();
  /// The same for any context; null means the calling thread's.
  CUctx_st& context(CUcontext handle);
  CUctx_st& primary_context(CUdevice device);
  /// Waits for the context's work, then frees all that it owns.
  void reset(CUctx_st& context);
  /// The same, and then it is gone.
  void destroy(CUctx_st& context);
  void unload(CUmod_st& module);

  /// The stream that `handle` stands for, which may be one of the default ones.
  CUstream_st& stream(CUstream handle);
  /// Queues `advance`, to be called until it is finished. Returns the operation's ticket.
  uint64_t enqueue(CUstream_st& stream, std::function<Grid::Progress()> advance);
  /// Queues something that takes no time.
  uint64_t enqueue_action(CUstream_st& stream, std::function<void()> action);
  bool is_pending(uint64_t ticket) const;
  /// Whether an operation queued on `stream` now would have nothing to wait for.
  bool is_idle(const CUstream_st& stream) const;
  /// These give up the lock as they wait, then throw the context's fault, if it has one.
  void wait_for(uint64_t ticket, CUcontext context);
  /// Fails, and invalidates them, if the context has open captures.
  void synchronise(CUctx_st& context);
  /// Waits until no module is being loaded into the context, as a launch does.
  void await_loads(CUcontext context);

  /// The function that `handle`, a CUfunction or a CUkernel, stands for in `context`.
  CUfunc_st& function(const void* handle, CUctx_st& context);
  CUfunc_st& function(CUmod_st& module, const std::string& name);
  /// Waits for the context's work first, and keeps launches back meanwhile.
  CUmod_st& load(std::shared_ptr<const ptxparse::Module> source, CUctx_st& user);
  CUmod_st& instance(CUlib_st& library, CUctx_st& context);
  int attribute(const CUfunc_st& function, CUfunction_attribute attribute) const;

  const Settings settings;
  AddressSpace memory;
  std::ofstream log;
  uint64_t launches = 0;
  uint64_t last_context_id = 0;
  uint64_t last_node_id = 0;
  Handles<CUctx_st> contexts;
  Handles<CUgreenCtx_st> green_contexts;
  Handles<CUstream_st> streams;
  Handles<CUevent_st> events;
  Handles<CUmod_st> modules;
  Handles<CUfunc_st> functions;
  Handles<CUlib_st> libraries;
  Handles<CUkern_st> kernels;
  Handles<CUgraph_st> graphs;
  Handles<CUgraphNode_st> graph_nodes;
  Handles<CUgraphExec_st> executables;

 private:
  Machine();
  [[noreturn]] void run_streams();
  bool may_start(const CUstream_st& stream, uint64_t ticket) const;
  Grid::Progress advance(CUstream_st& stream);
  /// Throws if there are any.
  void invalidate_captures(const std::function<bool(const CUstream_st&)>& conflicts);
  void drain(CUctx_st& context);

  /// Is granted in the order of asking, so that the busy thread can't starve the program's.
  class FairMutex {
   public:
    void lock();
    void unlock();

   private:
    std::atomic<uint32_t> next_ = 0;
    std::atomic<uint32_t> serving_ = 0;
  };

  const pid_t pid_;
  FairMutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable_any finished_;
  uint64_t last_ticket_ = 0;
  std::multiset<CUcontext> loading_;
};

constexpr int kMaxSharedBytes = 48 * 1024;
constexpr int kMaxSharedBytesOptIn = 227 * 1024;

/// Stores `value` where the caller asked for it. Throws DriverError if that is null.
template <typename Target, typename Value>
void give(Target* target, Value value) {
  require(target != nullptr);
  *target = static_cast<Target>(value);
}

}  // namespace ptxprobe::standin
