// The root object of the library that is loaded into the program. Hooks reach all state from here.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <unordered_set>

#include "runtime/agent/host/host_trace.h"
#include "runtime/agent/host/phases.h"
#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/memory_facts.h"
#include "runtime/agent/launch/planned_launch.h"
#include "runtime/agent/process.h"
#include "runtime/agent/profile/profiler.h"

namespace ptxprobe::agent {

/// The ptxprobe that an Agent reports to.
struct Attachment {
  /// That which started the program, if any did.
  static Attachment of_environment();

  std::string socket_name;  ///< Empty for none: launches then pass as they are.
  uint32_t needs = 0;       ///< As in abi::kNeedsVariable.
};

/// The state for one Attachment. Under the command there is one for the whole run. Each of
/// Python's `with` blocks has its own. Thread-safe.
class Agent : public std::enable_shared_from_this<Agent> {
  const Attachment attachment_;
  std::unique_ptr<Client> owned_client_;  ///< The other members may use it as they are destroyed.

 public:
  /// The present one. Null while the process has not loaded the driver.
  static std::shared_ptr<Agent> get();
  /// Delivers the present one's results, frees what it has on the GPU, and starts another.
  static void replace(Attachment next);

  /// Adds a warning to the summary, even before the driver is loaded. Throws.
  static void report(abi::Warn warning);
  /// Sends what stays true, also to each later ptxprobe. Throws.
  static void tell_all(std::function<void(Client&)> send);

  Agent(Process& owner, Attachment attachment);

  bool is_attached() const { return !attachment_.socket_name.empty(); }
  bool needs(abi::Need need) const { return abi::has_need(attachment_.needs, need); }

  Process& process;
  const Driver& driver = process.driver;
  Modules& modules = process.modules;
  Graphs& graphs = process.graphs;
  Contexts contexts{driver, process.idle_waits};
  PhaseFacts phase_facts;
  StackAnnouncer stacks;
  MemoryFacts memory_facts{process.memory_map, process.memory_map_gap, maps_memory()};
  Buffers buffers{*this};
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

  /// Connects the first time. Throws Detached if it is not attached.
  Client& client();
  OverheadBudget& budget();
  /// Null unless the host is being traced, in which case it connects the first time. Never throws.
  HostTrace* host_trace();
  /// The same, but it never connects.
  HostTrace* running_host_trace() { return client_ != nullptr ? host_trace() : nullptr; }
  /// These two are the same for stalls and counters.
  Profiler* profiler();
  Profiler* running_profiler() { return client_ != nullptr ? profiler() : nullptr; }
  /// Blocks while --stop-on-event is ending the program.
  void hold_if_stopping() {
    if (!is_stopping_.load(std::memory_order_relaxed)) return;
    const std::lock_guard wait(stop_mutex_);
  }

  /// Runs `work` in a thread of its own, `period` after it last did, for as long as this lives.
  void repeat(std::chrono::milliseconds period, std::function<void()> work);
  /// Has finish() run at exit, before the handlers that the runtime and the driver have by now.
  static void finish_at_exit();

  /// Precedes each launch of a twin: starts the flush timer and the flush at exit.
  void begin_probing();

  /// Follows PlannedLaunch::commit(). Does not return if an event is to stop the program.
  void after_launch(const PlannedLaunch& launch);
  /// Tells ptxprobe that an image has been unloaded. Never throws.
  void drop_image(const Image& image) {
    if (client_ != nullptr && image.was_sent(*client_))
      quietly([&] { client().send(abi::DropImage{image.id}); });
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
  friend struct Process;
  static void on_fork();
  /// No new call may be able to get it.
  static void retire(std::shared_ptr<Agent> old);

  /// Delivers all results.
  void finish(bool is_exiting);
  void stop_on_event(Context& context, Stream stream);

  std::mutex client_mutex_;
  std::optional<OverheadBudget> budget_;
  std::optional<HostLog> host_log_;
  std::optional<HostTrace> host_trace_;
  std::optional<Profiler> profiler_;
  std::atomic<Client*> client_ = nullptr;
  std::atomic<bool> has_probed_ = false;

  struct Timers {
    std::shared_mutex mutex;  ///< Each holds it while it works.
    bool are_stopped = false;
  };
  const std::shared_ptr<Timers> timers_ = std::make_shared<Timers>();

  std::mutex stop_mutex_;  ///< Held while the program is being ended.
  std::atomic<bool> is_stopping_ = false;
};

/// These two need the GIL. The first is called when Python looks up an extension module's entry
/// point. The second runs those of the scripts in python/ that are needed and have not run.
void on_python_extension() noexcept;
void run_python_scripts();
/// Whether a framework's autotuner is timing the launches of the calling thread.
bool is_autotuning();

}  // namespace ptxprobe::agent
