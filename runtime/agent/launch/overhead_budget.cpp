#include "runtime/agent/launch/overhead_budget.h"

#include <algorithm>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

using Clock = CostMeter::Clock;
using Seconds = std::chrono::duration<double>;

/// A program that launches in bursts may save up for this long.
constexpr double kSavingSeconds = 10;
constexpr std::chrono::milliseconds kMeasurementInterval{50};
/// What a probed launch adds outside the kernel: its share of the flushes.
constexpr double kFlushSeconds = 10e-6;

double estimate(const CostMeter& meter, double work) {
  const auto& [plain, probed] = meter.seconds;
  return plain && probed ? std::max(*probed - *plain, 0.0) * work : 0;
}

}  // namespace

void OverheadBudget::read_timing(CostMeter& meter) {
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
    if (timing.is_probed) credit_ -= estimate(meter, timing.work) - timing.charged;
  }
  context->recycle_events(timing.events);
}

OverheadBudget::Charge OverheadBudget::ask(CostMeter& meter, double work) {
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
  if (!is_known || credit_ < std::min(estimate(meter, charge.work_), share_ * kSavingSeconds)) {
    charge.refusal_ = abi::Outcome::OverBudget;
  }
  return charge;
}

void OverheadBudget::Charge::begin(const std::shared_ptr<Context>& context, Stream stream,
                                   bool is_probed) {
  if (budget_ == nullptr) return;
  const std::lock_guard lock(budget_->mutex_);
  const Clock::time_point now = Clock::now();
  const double charged = is_probed ? estimate(*meter_, work_) : 0;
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

void OverheadBudget::Charge::end() {
  if (!std::exchange(is_timing_, false)) return;
  const std::lock_guard lock(budget_->mutex_);
  budget_->driver_.record_event(meter_->timing->events[1], stream_.handle);
  meter_->timing->has_ended = true;
}

}  // namespace ptxprobe::agent
