// The state of `--stalls`, `--counters` and `ptxprobe profile` in a process.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/kernel.h"
#include "runtime/agent/profile/cupti.h"

namespace ptxprobe::agent {

class Agent;
class ContextProfile;
class PageWatch;
class PendingTwin;

/// Thread-safe. Only cupti() and profile_of() throw.
class Profiler : NonCopyable {
 public:
  explicit Profiler(Agent& root) : agent(root) { LaunchGate::arm(); }

  Agent& agent;
  /// For how long it and the timing have held the program's launches back, in nanoseconds.
  std::atomic<uint64_t> held_time = 0;

  /// Opens it the first time. Throws CuptiError.
  Cupti cupti();
  /// Says that measurements are missing, and why.
  void report(const CuptiError& error);

  std::shared_ptr<ContextProfile> profile_of(Stream stream);
  /// Precedes a graph's launch. The caller keeps the result until the driver has that.
  [[nodiscard]] std::unique_ptr<PendingTwin> admit_graph(Stream stream, bool is_probed);
  /// Precedes the unloading of code, whose samples CUPTI could then not tell from later ones.
  void collect();
  /// Precedes the end of a context.
  void leave(CUcontext context);

  /// Precedes the making of a context. CUPTI sees no paging in those that it was too late for.
  void expect_context();
  void add_managed(uint64_t address, uint64_t bytes);
  /// Follows any free.
  void remove_managed(uint64_t address);

  /// Sends all that is left.
  void finish(bool is_exiting);
  /// The program is about to use CUPTI itself, so it is left for good.
  static void yield_cupti();

 private:
  void begin();
  void with_pages(const std::function<void(PageWatch&)>& work);

  static inline constinit std::atomic<bool> is_cupti_taken_ = false;
  std::once_flag begins_;
  std::atomic<bool> is_finished_ = false;
  Guarded<std::optional<Cupti>> cupti_;
  Guarded<std::map<CUcontext, std::shared_ptr<ContextProfile>>> profiles_;
  std::once_flag watches_pages_;
  std::atomic<PageWatch*> pages_ = nullptr;
  std::optional<CuptiError> page_watch_failure_;  ///< It matters only with unified memory.
};

}  // namespace ptxprobe::agent
