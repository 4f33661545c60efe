// Saves what steps need at their sites, and inlines their snippets at the first place that is safe.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "injector/analysis/placement.h"
#include "injector/rewrite/cold_calls.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

class StepRunner {
 public:
  using Steps = std::span<const CompiledStep>;

  StepRunner(const FunctionContext& context, const Placement& placement)
      : context_(context), placement_(placement) {}

  /// For the steps of a statement: before it is added, and after.
  void begin(Steps steps, size_t statement);
  void start_timers(Steps steps);
  void end(Steps steps);
  /// Runs the steps that have sunk as far as the gap.
  void run_pending(size_t gap);
  bool has_pending() const { return !pending_.empty() || !batch_.steps.empty(); }
  bool has_pending_event() const;

  /// Runs steps that need no result, here and now.
  void run_in_place(Steps steps);
  /// The same for the steps at which a thread ends, and then what every thread does last.
  void run_at_end(Steps steps);
  /// A snippet that belongs to no site.
  void run_common(const Snippet& snippet);

  /// Declares the local memory that the steps so far need, if any, and returns its name.
  std::string declare_request() const;
  /// By BodyBuilder::position().
  const std::vector<ColdCalls>& cold_calls() const { return cold_calls_; }

 private:
  /// A step on its way down from its site.
  struct Pending {
    const CompiledStep* step;
    std::shared_ptr<SiteInputs> inputs;
  };

  const std::shared_ptr<SiteInputs>& inputs_of(const CompiledStep& step);
  void save(Steps steps, bool results);
  void schedule(const CompiledStep& step, size_t statement);
  void close_batch();
  void run_together(std::vector<Pending> steps);
  void run_gated(std::span<const Pending> steps);
  void test(std::span<const Pending> steps, const ptxparse::Operand& gate);
  void try_in_line(std::span<const Pending> steps, const ptxparse::Operand& gate);
  void run(std::span<const Pending> steps, const Snippet& snippet,
           const ptxparse::Operand& gate = {});
  void run(const Pending& step) { run({&step, 1}, step.step->snippet); }
  void flush_accumulators();
  ptxparse::Operand threshold(uint32_t probe) const;
  ptxparse::Operand bind_common(const Port& port) const;

  const FunctionContext& context_;
  const Placement& placement_;
  /// Of the statement in hand, by site and attach point.
  std::map<std::pair<uint32_t, probes::AttachPoint>, std::shared_ptr<SiteInputs>> inputs_;
  std::multimap<size_t, Pending> pending_;  ///< By gap.
  /// Steps that sink further than they must, to run at one gap from `earliest` to `latest`.
  struct Batch {
    std::vector<Pending> steps;
    size_t earliest = 0;
    size_t latest = 0;
    size_t weight = 0;  ///< Of their inputs.
  } batch_;
  std::vector<ColdCalls> cold_calls_;
  std::map<uint32_t, size_t> last_uses_;  ///< The gap of the latest step to use each variable.
  size_t request_bytes_ = 0;
};

}  // namespace ptxprobe::injector
