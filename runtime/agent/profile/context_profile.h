// Shares one context's launches out among plain timing with stall samples, hardware counters, and
// probes. The hardware can't sample and count at once, and neither may see a probed launch.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/kernel.h"
#include "runtime/agent/profile/counter_reader.h"
#include "runtime/agent/profile/counting_round.h"
#include "runtime/agent/profile/stall_sampler.h"

namespace ptxprobe::agent {

class Profiler;
struct HostStack;

struct ProfiledLaunch {
  KernelHandle handle;
  LaunchShape shape;
  LaunchKey key;
};

/// Lock `mutex` for each call but collect(). A failure of CUPTI becomes a gap; they throw only
/// Detached and DriverError.
class ContextProfile : NonCopyable {
 public:
  ContextProfile(Profiler& profiler, std::shared_ptr<Context> owner);

  std::mutex mutex;
  const std::shared_ptr<Context> context;
  /// Launches that have been chosen or admitted and have not reached the driver. No pass begins
  /// meanwhile.
  uint32_t pending_launches = 0;
  std::atomic<uint32_t> pending_twins = 0;  ///< See PendingTwin. It needs no lock.

  /// Gives ptxprobe what it needs to find the lines of the kernel's samples. `stack` may be null.
  void introduce(const std::shared_ptr<Kernel>& kernel, const HostStack* stack);
  /// Whether this is `ptxprobe profile`. It needs no lock.
  bool is_guided() const { return settings_.is_guided; }
  /// If so, this comes first for each launch. Returns whether it is to be probed.
  bool plan(const ProfiledLaunch& launch);
  /// Comes just before the driver gets it. Returns whether it is in a pass of the counters, in
  /// which case no other may come before the driver has it.
  bool admit(const ProfiledLaunch& launch, bool is_probed);
  /// The same for a graph.
  void admit_graph(bool is_probed);

  /// Sends the samples so far, without waiting for the GPU or holding launches back.
  void collect();
  /// Sends all that is left, and leaves CUPTI for good.
  void finish();

 private:
  struct Recurrence {
    uint64_t last = 0;
    uint64_t longest_gap = 0;
    uint64_t sampled = 0;
  };
  struct KernelState {
    std::shared_ptr<Kernel> kernel;
    std::optional<abi::LaunchDimensions>
        dimensions;  ///< Of the launches that are wanted. Else any.
    bool needs_counters = false;
    uint32_t rounds = 0;  ///< That it was the anchor of.
    uint32_t launches_to_probe = 0;
    bool is_described = false;  ///< With its wanted dimensions.
    std::map<abi::LaunchDimensions, Recurrence> last_launches;

    bool fits(const LaunchKey& key) const { return !dimensions || dimensions == key.dimensions; }
  };

  uint32_t device() const { return context->device().ordinal; }
  bool await_idle();
  /// Waits until the context is idle and no thread can launch, as CUPTI needs in order to start or
  /// stop. Null if the GPU keeps running.
  std::unique_ptr<LaunchGate::Closed> await_quiet();
  KernelState& state_of(const ProfiledLaunch& launch);
  void review();

  bool expects_counting() const;
  void sample(bool is_on);
  void end_sampler();
  /// Runs `work`. If CUPTI fails, that is reported and there are no more samples, or counters.
  void with_sampler(const std::function<void()>& work);
  void with_counters(const std::function<void()>& work);

  bool count(const ProfiledLaunch& launch, std::optional<uint64_t> period);
  bool needs_counters(const LaunchKey& launch) const;
  /// These are for a launch that could begin a round, or a later pass. The first such launch may
  /// put that off until a better one.
  void begin_round_if_due(const LaunchKey& launch, std::optional<uint64_t> period);
  bool is_pass_due();
  bool is_round_full() const;
  bool begin_pass();
  /// Returns false if the GPU keeps running, and so the pass does too.
  bool end_pass();
  void end_round(bool is_usable);

  Profiler& profiler_;
  const abi::ProfileSettings& settings_;
  std::map<const void*, KernelState> kernels_;
  std::set<std::shared_ptr<Kernel>> introduced_;
  uint64_t launches_ = 0;
  uint64_t last_wanted_ = 0;  ///< The latest launch that was counted or probed.
  Clock::time_point last_counted_;
  uint64_t sampled_launches_ = 0;
  uint64_t next_review_ = 2;
  size_t reviewed_kernels_ = 0;

  std::atomic<bool> can_sample_;
  std::atomic<bool> is_sampling_ = false;
  std::mutex sampler_mutex_;
  std::optional<StallSampler> sampler_;  ///< Only for with_sampler().
  bool can_count_;
  std::optional<CounterSchedule> schedule_;
  std::optional<CounterReader> reader_;
  LaunchHistory history_;
  std::optional<uint64_t> next_pass_;  ///< The launch at which it is to begin.
  size_t next_round_launches_ = 0;     ///< If it begins there. 0 if that is not known.
  std::optional<CountingRound> round_;
  /// It has some kernel's first launch, which found the caches in another state than the rest.
  bool is_round_cold_ = false;
  /// 1 if the round's first pass reads nothing, and only shows that its launches end by themselves.
  size_t rehearsals_ = 0;
  bool is_round_spoilt_ = false;
  size_t passes_of_broken_round_ = 0;  ///< The reader is still in the middle of those.
  uint32_t flushes_before_pass_ = 0;
};

/// Lives from before a probed launch is admitted until the driver has it. Meanwhile no other thread
/// starts sampling or a pass, which would measure the probes.
class PendingTwin : NonCopyable {
 public:
  explicit PendingTwin(std::shared_ptr<ContextProfile> profile) : profile_(std::move(profile)) {
    ++profile_->pending_twins;
  }
  ~PendingTwin() { --profile_->pending_twins; }

 private:
  std::shared_ptr<ContextProfile> profile_;
};

}  // namespace ptxprobe::agent
