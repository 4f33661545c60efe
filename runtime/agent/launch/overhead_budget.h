// --max-overhead, as a token bucket. Credit grows by a share of the time that passes, and each
// probed launch is charged the GPU time of its twin less that of its original, both sampled with
// events, plus the agent's time on the launching thread.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/abi/outcome.h"
#include "runtime/agent/launch/contexts.h"

namespace ptxprobe::agent {

/// The measurements of one kernel or graph. Only OverheadBudget uses its members, under its lock.
struct CostMeter {
  using Clock = std::chrono::steady_clock;
  struct Timing {
    std::weak_ptr<Context> context;
    std::array<CUevent, 2> events{};
    bool is_probed = false;
    bool has_ended = false;
    double work = 0;
    double charged = 0;  ///< The estimate that this launch was charged.
  };

  /// Seconds for each unit of work: unprobed, then probed.
  std::array<std::optional<double>, 2> seconds;
  std::array<Clock::time_point, 2> measured;
  std::optional<Timing> timing;  ///< At most one is under way.
};

/// Thread-safe, and nothing here throws.
class OverheadBudget {
 public:
  /// The accounting for one launch.
  class Charge {
   public:
    /// Probed, or OverBudget.
    abi::Outcome refusal() const { return refusal_; }
    /// These go around the call that launches it.
    void begin(const std::shared_ptr<Context>& context, Stream stream, bool is_probed);
    void end();

   private:
    friend class OverheadBudget;
    OverheadBudget* budget_ = nullptr;  ///< Null if there is no bound.
    CostMeter* meter_ = nullptr;
    abi::Outcome refusal_ = abi::Outcome::Probed;
    double work_ = 0;
    CostMeter::Clock::time_point asked_;
    Stream stream_;
    bool is_timing_ = false;
  };

  /// `share` is 0 for no bound.
  OverheadBudget(const Driver& driver, double share) : driver_(driver), share_(share) {}

  /// `work` is what the launch's time is about proportional to. `meter` must outlive the result.
  Charge ask(CostMeter& meter, double work);

 private:
  void read_timing(CostMeter& meter);

  const Driver& driver_;
  const double share_;
  std::mutex mutex_;
  double credit_ = 0;  ///< Seconds.
  CostMeter::Clock::time_point updated_ = CostMeter::Clock::now();
};

}  // namespace ptxprobe::agent
