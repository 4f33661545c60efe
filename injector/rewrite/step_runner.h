// Saves what steps need at their sites, and has them written at a later place that is safe.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "injector/analysis/placement.h"
#include "injector/rewrite/step_writer.h"

namespace ptxprobe::injector {

class StepRunner {
 public:
  using Steps = std::span<const CompiledStep>;

  StepRunner(const FunctionContext& context, const Placement& placement, StepWriter& writer,
             StepPoints& points)
      : context_(context), placement_(placement), writer_(writer), points_(points) {}

  /// For the steps of a statement: before it is added, and after.
  void begin(Steps steps, size_t statement);
  void start_timers(Steps steps);
  void end(Steps steps);
  /// Runs the steps that have sunk as far as the point.
  void run_pending(size_t point);
  bool has_pending() const { return !pending_.empty() || !batch_.steps.empty(); }
  bool has_pending_event() const;

  /// Runs steps that need no result, here and now.
  void run_in_place(Steps steps);
  /// The same for the steps at which a thread ends, and then what every thread does last.
  void run_at_end(Steps steps);

 private:
  const std::shared_ptr<SiteInputs>& inputs_of(const CompiledStep& step);
  void save(Steps steps, bool results);
  void schedule(const CompiledStep& step, size_t statement);
  void close_batch();

  const FunctionContext& context_;
  const Placement& placement_;
  StepWriter& writer_;
  StepPoints& points_;
  /// Of the statement in hand, by site and attach point.
  std::map<std::pair<uint32_t, probes::AttachPoint>, std::shared_ptr<SiteInputs>> inputs_;
  std::multimap<size_t, ReadyStep> pending_;  ///< By point.
  /// Steps that sink further than they must, to run at one point from `earliest` to `latest`.
  struct Batch {
    std::vector<ReadyStep> steps;
    size_t earliest = 0;
    size_t latest = 0;
    size_t weight = 0;  ///< Of their inputs.
  } batch_;
  std::map<uint32_t, size_t> last_uses_;  ///< The point of the latest step to use each variable.
};

}  // namespace ptxprobe::injector
