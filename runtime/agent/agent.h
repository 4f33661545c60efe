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
#include "runtime/agent/hooks/hook_table.h"
#include "runtime/agent/host/host_trace.h"
#include "runtime/agent/host/phases.h"
#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/memory_facts.h"
#include "runtime/agent/launch/modules.h"
#include "runtime/agent/launch/planned_launch.h"
#include "runtime/agent/profile/profiler.h"

namespace ptxprobe::agent {

/// Thread-safe.
class Agent {
 public:
  /// Null while the process has not loaded the driver. The object is never destroyed, since hooks
  /// are called until the process is gone. A forked child gets a new one.
  static Agent* get();

  /// Adds a warning to the summary, even before the driver is loaded. Throws.
  static void report(abi::Warn warning);

  const Driver driver;
  const HookTable hooks{driver};
  Modules modules{driver};
  Contexts contexts{driver};
  Graphs graphs{driver, modules};
  PhaseFacts phase_facts;
  StackAnnouncer stacks;
  MemoryFacts memory_facts{hooks.maps_memory()};
  Buffers buffers{*this, hooks.follows_buffers()};
  std::atomic<uint64_t> launches = 0;                ///< The number of the next launch.
  Guarded<std::map<CUdevice, int>> primary_retains;  ///< As far as the hooks have seen them.
  Guarded<std::multiset<CUcontext>> context_attachments;
  Guarded<std::unordered_set<CUevent>> recorded_events;  ///< Their completion causes a flush.

  /// Whether any results may be in GPU memory.
  bool has_backlog() const {
    const Client* client = client_;
    return client != nullptr && shared(client->header().unflushed).load() != 0;
  }

  /// Whether work that is put in `stream` now would be captured, or invalidate a capture.
  bool is_capturing(Stream stream) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver.capture_status(stream.handle, &status);
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// Connects the first time.
  Client& client();
  OverheadBudget& budget();
  /// Null unless the host is being traced, in which case it connects the first time. Never throws.
  HostTrace* host_trace();
  /// The same, but it never connects.
  static HostTrace* running_host_trace();
  /// These two are the same for stalls and counters.
  Profiler* profiler();
  static Profiler* running_profiler();
  /// Blocks while --stop-on-event is ending the program.
  void hold_if_stopping() {
    if (!is_stopping_.load(std::memory_order_relaxed)) return;
    const std::lock_guard wait(stop_mutex_);
  }

  /// Precedes each launch of a twin: starts the flush timer and the flush at exit.
  void begin_probing();

  /// Follows PlannedLaunch::commit(). Does not return if an event is to stop the program.
  void after_launch(const PlannedLaunch& launch);
  /// Tells ptxprobe that an image has been unloaded. Never throws.
  void drop_image(const Image& image) {
    if (image.was_sent()) quietly([&] { client().send(abi::DropImage{image.id}); });
  }

  /// Runs `wait`, which succeeds only when the earlier work of `place`, a stream or a context, is
  /// complete. Then flushes that work's results.
  CUresult flush_after(auto place, const auto& wait) {
    const uint64_t ticket = contexts.ticket();
    const CUresult result = wait();
    if (result == CUDA_SUCCESS && has_backlog())
      quietly([&] { contexts.synchronized(place, ticket); });
    return result;
  }

 private:
  explicit Agent(void* library);

  static void on_exit();
  static void on_fork();

  void stop_on_event(Context& context, Stream stream);

  std::string socket_name_;

  std::mutex client_mutex_;
  std::unique_ptr<Client> owned_client_;
  std::optional<OverheadBudget> budget_;
  std::optional<HostLog> host_log_;
  std::optional<HostTrace> host_trace_;
  std::optional<Profiler> profiler_;
  std::atomic<Client*> client_ = nullptr;
  std::atomic<bool> has_probed_ = false;

  std::mutex stop_mutex_;  ///< Held while the program is being ended.
  std::atomic<bool> is_stopping_ = false;
};

/// Called when Python looks up an extension module's entry point, and so holds the GIL.
void on_python_extension() noexcept;
/// Whether a framework's autotuner is timing the launches of the calling thread.
bool is_autotuning();

}  // namespace ptxprobe::agent
