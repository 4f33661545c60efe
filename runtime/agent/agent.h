// The agent's one root object, and what happens at launches and when things are torn down.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "runtime/agent/contexts.h"
#include "runtime/agent/facts/memory_facts.h"
#include "runtime/agent/facts/phase_facts.h"
#include "runtime/agent/graphs.h"
#include "runtime/agent/hook_table.h"
#include "runtime/agent/host/host_trace.h"
#include "runtime/agent/modules.h"
#include "runtime/agent/planned_launch.h"

namespace ptxprobe::agent {

/// Makes the program's own call.
using Proceed = std::function<CUresult()>;

/// Thread-safe. Members that return a CUresult never throw, and return that of the program's call.
class Agent {
 public:
  /// Null while the process has not loaded the driver. The object is never destroyed, since hooks
  /// are called until the process is gone. A forked child gets a new one.
  static Agent* get();

  /// Adds to the summary, even before the driver is loaded. Throws.
  static void report(abi::Warn warning);

  /// False outside ptxprobe: hooks then only pass their calls on.
  bool is_enabled() const { return !socket_name_.empty(); }
  const Driver& driver() const { return driver_; }
  const HookTable& hooks() const { return hooks_; }
  Modules& modules() { return modules_; }
  Contexts& contexts() { return contexts_; }
  Graphs& graphs() { return graphs_; }
  PhaseFacts& phase_facts() { return phase_facts_; }
  MemoryFacts& memory_facts() { return memory_facts_; }
  /// Whether any results may be in GPU memory.
  bool has_backlog() const;
  /// Whether work that is put in `stream` now would go to a capture, or spoil one.
  bool is_capturing(Stream stream) const;

  /// Connects the first time.
  Session& session();
  OverheadBudget& budget();
  /// Null unless the host is being traced, in which case it connects the first time. Never throws.
  HostTrace* host_trace();
  /// This process's, if there is one already.
  static HostTrace* running_host_trace();
  /// Whether `--phase` lets the calling thread's launches be probed now. Throws.
  bool is_in_chosen_phase();
  /// The number of the next launch.
  std::atomic<uint64_t>& launches() { return launches_; }
  /// Where the kernel runs when launched in `stream`. Throws.
  std::shared_ptr<Context> context_for(const KernelHandle& handle, Stream stream);
  /// Does not return while an event is stopping the program.
  void hold_if_stopping();
  /// Precedes each launch of a twin: sees to it that results come out on a timer and at exit.
  void begin_probing();

  CUresult launch(const Launch& launch, const Submit& submit);
  /// Follows PlannedLaunch::commit(). Does not return if an event is to stop the program.
  void after_launch(const PlannedLaunch& launch);
  /// These count launches that have been made unprobed.
  void count_unwanted(Kernel& kernel, abi::Outcome outcome, uint64_t launches);
  void launched_legacy(CUfunction function, Stream stream);

  /// `owner` is a module or a library.
  CUresult unload(const void* owner, const Proceed& proceed);
  CUresult destroy_context(CUcontext context, const Proceed& proceed);
  CUresult destroy_green_context(CUgreenCtx green, const Proceed& proceed);
  /// The detach that matches no attach destroys the context.
  void attached(CUcontext context);
  CUresult detach_context(CUcontext context, const Proceed& proceed);
  CUresult retain_primary(const CUcontext* context, CUdevice device, const Proceed& proceed);
  CUresult release_primary(CUdevice device, const Proceed& proceed);
  CUresult reset_primary(CUdevice device, const Proceed& proceed);

 private:
  explicit Agent(void* library);

  static void on_exit();
  static void on_fork();

  void open_host_log();
  /// Makes a call that may destroy `context`.
  CUresult leaving(CUcontext context, const Proceed& proceed);
  void stop_on_event(Context& context, Stream stream);
  void drop_image(const Image& image);
  void forget_context(CUcontext context);
  bool is_primary_active(CUdevice device) const;

  Driver driver_;
  HookTable hooks_{driver_};
  std::string socket_name_;
  Modules modules_{driver_};
  Contexts contexts_{driver_};
  Graphs graphs_{driver_, modules_};
  PhaseFacts phase_facts_;
  MemoryFacts memory_facts_{hooks_.maps_memory()};
  std::atomic<uint64_t> launches_ = 0;

  std::mutex session_mutex_;
  std::unique_ptr<Session> owned_session_;
  std::optional<OverheadBudget> budget_;
  std::optional<HostLog> host_log_;
  std::optional<HostTrace> host_trace_;
  std::atomic<Session*> session_ = nullptr;
  std::atomic<bool> has_probed_ = false;

  std::mutex stop_mutex_;  ///< Held while the program is being ended.
  std::atomic<bool> is_stopping_ = false;

  std::mutex retains_mutex_;
  std::map<CUdevice, int> retains_;  ///< Of primary contexts, as far as they were seen.
  std::multiset<CUcontext> attachments_;
};

}  // namespace ptxprobe::agent
