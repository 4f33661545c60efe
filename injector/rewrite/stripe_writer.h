// The code that counts a warp's passes in stripes (plan/plan.h). It first makes a word that is the
// same in all lanes, with a bit for each counter that is to grow. Lane n then adds bit n to its
// counter. Where that lane is elsewhere, the count goes to memory.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>

#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// Call it once the steps have required theirs.
void require_stripe_state(KernelCode& code);

class StripeWriter {
 public:
  /// `context` must outlive it.
  explicit StripeWriter(const FunctionContext& context) : context_(context) {}

  /// Sets any StripeCells from WarpHash. `may_be_sampled`: some probe may have a rate.
  void keep_cells(bool may_be_sampled);
  /// At the site of a step with a pass counter. It has no branch.
  void note_condition(const Step& step);
  void end_run(const PassCounter& last);
  /// For usual cases of one stripe. `run_actions` must add the actions of the steps whose
  /// lane_bit() is set in the register that it is given, as one is.
  void count_usual(std::span<const ReadyStep> steps,
                   const std::function<void(const ptxparse::Operand&)>& run_actions);
  /// Where a thread ends. Its lanes may part there.
  void flush();

 private:
  /// The bits of the run's conditions that held in this lane.
  ptxparse::Operand conditions(uint32_t run) const;

  const FunctionContext& context_;
  std::set<std::string> declared_;
};

}  // namespace ptxprobe::injector
