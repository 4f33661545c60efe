// Inlines snippets where the function's new body now ends, and binds their args.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "injector/rewrite/cold_calls.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// A step with what was saved at its site.
struct ReadyStep {
  const CompiledStep* step;
  std::shared_ptr<SiteInputs> inputs;
};

class StepWriter {
 public:
  explicit StepWriter(const FunctionContext& context) : context_(context) {}

  /// In their order, as far as that can be told. Gated ones go behind as few tests as may be.
  void run_together(std::vector<ReadyStep> steps);
  /// A snippet that belongs to no site.
  void run_common(const Snippet& snippet);
  /// Adds the thread's accumulators to their cells.
  void flush_accumulators();
  ptxparse::Operand bind_common(const SnippetArg& arg) const;

  /// Declares the local memory that the steps so far need, if any, and returns its name.
  std::string declare_request() const;
  /// By BodyBuilder::position().
  const std::vector<ColdCalls>& cold_calls() const { return cold_calls_; }

 private:
  void run_gated(std::span<const ReadyStep> steps);
  void test(std::span<const ReadyStep> steps, const ptxparse::Operand& gate);
  void try_inline(std::span<const ReadyStep> steps, const ptxparse::Operand& gate);
  void run(std::span<const ReadyStep> steps, const Snippet& snippet,
           const ptxparse::Operand& gate = {});
  void run(const ReadyStep& step) { run({&step, 1}, step.step->snippet); }
  ptxparse::Operand threshold(uint32_t probe) const;

  const FunctionContext& context_;
  std::vector<ColdCalls> cold_calls_;
  size_t request_bytes_ = 0;
};

}  // namespace ptxprobe::injector
