// --max-overhead, as a token bucket. Credit grows by a share of the time that passes, and each
// probed launch is charged the GPU time of its twin less that of its original, both sampled with
// events, plus the agent's time on the launching thread.
#pragma once

#include <algorithm>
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

  /// The seconds that probes add to a launch; 0 if that is unknown.
  double estimate(double work) const {
    const auto& [plain, probed] = seconds;
    return plain && probed ? std::max(*probed - *plain, 0.0) * work : 0;
  }
};

/// Thread-safe, and nothing here throws.
class OverheadBudget {
  using Seconds = std::chrono::duration<double>;
  /// A program that launches in bursts may save up credit for this long.
  static constexpr double kSavingSeconds = 10;
  static constexpr std::chrono::milliseconds kMeasurementInterval{50};
  /// What a probed launch adds outside the kernel: its share of the flushes.
  static constexpr double kFlushSeconds = 10e-6;

 public:
  /// The accounting for one launch.
  class Charge {
   public:
    /// Probed, or OverBudget.
    abi::Outcome refusal() const { return refusal_; }
    /// These go around the call that launches it.
    void begin(const std::shared_ptr<Context>& context, Stream stream, bool is_probed) {
      if (budget_ == nullptr) return;
      const std::lock_guard lock(budget_->mutex_);
      const Clock::time_point now = Clock::now();
      const double charged = is_probed ? meter_->estimate(work_) : 0;
      if (is_probed) budget_->credit_ -= charged + kFlushSeconds + Seconds(now - asked_).count();

      const size_t side = is_probed ? 1 : 0;
      const bool is_fresh =
          meter_->seconds[side] && now - meter_->measured[side] < kMeasurementInterval;
      if (!context || meter_->timing || is_fresh) return;
      quietly([&] {
        const std::array<CUevent, 2> events = context->take_events();
        if (!budget_->driver_.record_event.ok(events[0], stream.handle)) {
          return context->recycle_events(events);
        }
        meter_->timing = {context, events, is_probed, false, work_, charged};
        meter_->measured[side] = now;
        stream_ = stream;
        is_timing_ = true;
      });
    }

    void end() {
      if (!std::exchange(is_timing_, false)) return;
      const std::lock_guard lock(budget_->mutex_);
      budget_->driver_.record_event(meter_->timing->events[1], stream_.handle);
      meter_->timing->has_ended = true;
    }

   private:
    friend class OverheadBudget;
    OverheadBudget* budget_ = nullptr;  ///< Null if there is no bound.
    CostMeter* meter_ = nullptr;
    abi::Outcome refusal_ = abi::Outcome::Probed;
    double work_ = 0;
    Clock::time_point asked_;
    Stream stream_;
    bool is_timing_ = false;
  };

  /// `share` is 0 for no bound.
  OverheadBudget(const Driver& driver, double share) : driver_(driver), share_(share) {}

  /// `work` is what the launch's time is about proportional to. `meter` must outlive the result.
  Charge ask(CostMeter& meter, double work) {
    Charge charge;
    if (share_ <= 0) return charge;
    charge.budget_ = this;
    charge.meter_ = &meter;
    charge.work_ = std::max(work, 1.0);
    const std::lock_guard lock(mutex_);
    charge.asked_ = Clock::now();
    const double passed = Seconds(charge.asked_ - std::exchange(updated_, charge.asked_)).count();
    credit_ = std::min(credit_ + share_ * passed, share_ * kSavingSeconds);
    quietly([&] { read_timing(meter); });

    // Until both sides are known, only a launch that will be measured is probed.
    const auto& [plain, probed] = meter.seconds;
    const bool is_known = plain && (probed || !meter.timing);
    if (!is_known || credit_ < std::min(meter.estimate(charge.work_), share_ * kSavingSeconds)) {
      charge.refusal_ = abi::Outcome::OverBudget;
    }
    return charge;
  }

 private:
  void read_timing(CostMeter& meter) {
    if (!meter.timing || !meter.timing->has_ended) return;
    const CostMeter::Timing timing = *meter.timing;
    const std::shared_ptr<Context> context = timing.context.lock();
    if (!context || !context->is_alive()) return meter.timing.reset();

    const RelaxedCapture relaxed(driver_);
    if (driver_.query_event(timing.events[1]) == CUDA_ERROR_NOT_READY) return;
    meter.timing.reset();
    if (float milliseconds = 0;
        driver_.event_time.ok(&milliseconds, timing.events[0], timing.events[1])) {
      meter.seconds[timing.is_probed ? 1 : 0] = milliseconds / 1000 / timing.work;
      if (timing.is_probed) credit_ -= meter.estimate(timing.work) - timing.charged;
    }
    context->recycle_events(timing.events);
  }

  const Driver& driver_;
  const double share_;
  std::mutex mutex_;
  double credit_ = 0;  ///< Seconds.
  Clock::time_point updated_ = Clock::now();
};

}  // namespace ptxprobe::agent
