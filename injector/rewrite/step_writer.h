// Adds steps' snippets at the end of the body that is being built, and binds their arguments.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "injector/rewrite/bundle.h"
#include "injector/rewrite/firing_notes.h"
#include "injector/rewrite/outlining.h"
#include "injector/rewrite/shared_copy.h"
#include "injector/rewrite/site_inputs.h"
#include "injector/rewrite/stripe_writer.h"

namespace ptxprobe::injector {

/// Consecutive snippets that may call the emitter, behind a gate that branches to `end`.
struct ColdCalls {
  std::vector<size_t> starts;
  size_t end = 0;
};

/// Saves and restores the live registers around each of `calls`, whose positions count from
/// statement `first`. They go to the end of the local array `request`, since ptxas would optimise
/// any other away. The registers in `untouched` are left to ptxas.
void save_around(ptxparse::Function& kernel, std::span<const ColdCalls> calls, size_t first,
                 const std::string& request, const std::set<std::string>& untouched);

/// The same around each call of a function that has kColdFunctionWord in its name.
void save_around_cold_functions(ptxparse::Function& function, const std::string& frame);

class StepWriter {
 public:
  /// `function` is its index in the slice.
  StepWriter(const FunctionContext& context, size_t function);

  /// Keeps the steps' order where it is observable, and uses as few gates as it can.
  void run_together(std::vector<ReadyStep> steps);
  /// Before the steps at the kernel's entry, and after them.
  void enter_kernel();
  void write_lent_key();

  StripeWriter& stripes() { return stripes_; }

  /// Adds the thread's accumulators and stripes to their cells.
  void flush();
  ptxparse::Operand bind_common(const SnippetArg& arg) const;

  /// Gives `function` the finished body. Registers in `products` may be fused, and are not saved.
  void finish(ptxparse::Function& function, const std::set<std::string>& products);
  /// The snippets that it calls.
  std::vector<ptxparse::Function> take_functions() { return outliner_.take_functions(); }

 private:
  /// A snippet that belongs to no site.
  void run_common(const Snippet& snippet) {
    context_.out.inline_snippet(snippet, [&](const SnippetArg& arg) { return bind_common(arg); });
  }
  /// Sets WarpHash, and at the entry StripeCells.
  void hash_warp();
  /// Writes the notes that are due, and leaves the other steps.
  void write_notes(std::vector<ReadyStep>& steps);
  /// Runs the steps that count in stripes, and leaves the others.
  void run_passes(std::vector<ReadyStep>& steps);
  /// The same for those that may share a loop, and have no gate.
  void run_looped(std::vector<ReadyStep>& steps);
  void run_in_order(std::vector<ReadyStep> steps);
  /// Writes it in line or, if that fails, by a call.
  void write_bundle(const Bundle& bundle);
  void run_gated(std::span<const ReadyStep> steps);
  void test_gate(std::span<const ReadyStep> steps, const ptxparse::Operand& gate);
  void run(const ReadyStep& ready, const Snippet& snippet, const ptxparse::Operand& gate = {});
  void run(const Bundle& bundle, const Snippet& snippet, const ptxparse::Operand& gate = {});
  ptxparse::Operand bind(const ReadyStep& ready, const SnippetArg& arg,
                         const ptxparse::Operand& gate = {}) const;
  /// One of the step's snippets, in line or as a call.
  void write(const CompiledStep& step, const Snippet& snippet, const BodyBuilder::Binder& binder);

  const FunctionContext& context_;
  /// Lifted code issues a bulk copy once for the lanes that run together, so they must not part.
  const bool rejoins_lanes_;
  const StepCode code_;
  StripeWriter stripes_{context_};
  Outliner outliner_{context_.out};
  std::vector<ColdCalls> cold_calls_;
  /// The emitter's argument, in local memory. The notes follow it there, since ptxas would turn an
  /// array of their own into registers.
  const uint32_t request_bytes_;
  FiringNotes notes_{context_.out, context_.out.fresh_name("request"), request_bytes_};
};

}  // namespace ptxprobe::injector
