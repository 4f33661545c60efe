// The root object of the library that is preloaded into the program. Hooks reach all state from
// here.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_set>

#include "runtime/agent/graphs/graphs.h"
#include "runtime/agent/guarded.h"
#include "runtime/agent/hooks/hook_table.h"
#include "runtime/agent/host/host_trace.h"
#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/facts.h"
#include "runtime/agent/launch/modules.h"
#include "runtime/agent/launch/planned_launch.h"

namespace ptxprobe::agent {

/// What the hooks remember about the program's handles.
struct ProgramHandles {
  Guarded<std::map<CUdevice, int>> retains;  ///< Of primary contexts, as far as they were seen.
  Guarded<std::multiset<CUcontext>> attachments;
  Guarded<std::unordered_set<CUevent>> recorded_events;  ///< Their completion causes a flush.
};

/// Thread-safe.
class Agent {
 public:
  /// Null while the process has not loaded the driver. The object is never destroyed, since hooks
  /// are called until the process is gone. A forked child gets a new one.
  static Agent* get();

  /// Adds to the summary, even before the driver is loaded. Throws.
  static void report(abi::Warn warning);

  const Driver& driver() const { return driver_; }
  const HookTable& hooks() const { return hooks_; }
  Modules& modules() { return modules_; }
  Contexts& contexts() { return contexts_; }
  Graphs& graphs() { return graphs_; }
  ProgramHandles& handles() { return handles_; }
  PhaseFacts& phase_facts() { return phase_facts_; }
  MemoryFacts& memory_facts() { return memory_facts_; }
  /// Whether any results may be in GPU memory.
  bool has_backlog() const;
  /// Whether work that is put in `stream` now would be captured, or invalidate a capture.
  bool is_capturing(Stream stream) const;

  /// Connects the first time.
  Client& client();
  OverheadBudget& budget();
  /// Null unless the host is being traced, in which case it connects the first time. Never throws.
  HostTrace* host_trace();
  /// The same, but it never connects.
  static HostTrace* running_host_trace();
  /// Whether `--phase` lets the calling thread's launches be probed now. Throws.
  bool is_in_chosen_phase();
  /// The number of the next launch.
  std::atomic<uint64_t>& launches() { return launches_; }
  /// Where the kernel runs when launched in `stream`. Throws.
  std::shared_ptr<Context> context_for(const KernelHandle& handle, Stream stream);
  /// Does not return while an event is stopping the program.
  void hold_if_stopping();
  /// Precedes each launch of a twin: starts the flush timer and the flush at exit.
  void begin_probing();

  /// Follows PlannedLaunch::commit(). Does not return if an event is to stop the program.
  void after_launch(const PlannedLaunch& launch);
  /// Tells ptxprobe that an image has been unloaded. Never throws.
  void drop_image(const Image& image);

  /// Runs `wait`, which succeeds only when the earlier work of `place`, a stream or a context, is
  /// complete. Then flushes that work's results.
  CUresult flush_after(auto place, const auto& wait) {
    const uint64_t ticket = contexts_.ticket();
    const CUresult result = wait();
    if (result == CUDA_SUCCESS && has_backlog())
      quietly([&] { contexts_.synchronized(place, ticket); });
    return result;
  }

 private:
  explicit Agent(void* library);

  static void on_exit();
  static void on_fork();

  void open_host_log();
  void stop_on_event(Context& context, Stream stream);

  Driver driver_;
  HookTable hooks_{driver_};
  std::string socket_name_;
  Modules modules_{driver_};
  Contexts contexts_{driver_};
  Graphs graphs_{driver_, modules_};
  ProgramHandles handles_;
  PhaseFacts phase_facts_;
  MemoryFacts memory_facts_{hooks_.maps_memory()};
  std::atomic<uint64_t> launches_ = 0;

  std::mutex client_mutex_;
  std::unique_ptr<Client> owned_client_;
  std::optional<OverheadBudget> budget_;
  std::optional<HostLog> host_log_;
  std::optional<HostTrace> host_trace_;
  std::atomic<Client*> client_ = nullptr;
  std::atomic<bool> has_probed_ = false;

  std::mutex stop_mutex_;  ///< Held while the program is being ended.
  std::atomic<bool> is_stopping_ = false;
};

}  // namespace ptxprobe::agent
