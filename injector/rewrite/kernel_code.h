// A plan with its code compiled: everything that the functions of one twin share.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "injector/lower/probe_compiler.h"
#include "injector/plan/plan.h"
#include "injector/rewrite/probe_state.h"

namespace ptxprobe::injector {

/// By step: the insertion point at which its code went, unless that is the site itself.
using StepPoints = std::map<const Step*, size_t>;

struct CompiledStep {
  const Step& step;
  const Snippet& snippet;
  const Snippet* gate = nullptr;  ///< Null unless the action is gated.
  const CodeSite& site = step.site;
  const Action& action = step.action;

  bool uses(ArgKind kind) const;
  /// Whether it reads a clock somewhere between the kernel's entry and the thread's end.
  bool times_inside() const;
  /// Whether it reads operands or registers that the site's instruction may not.
  bool reads_registers() const;
};

class KernelCode {
 public:
  enum class When { AtEntry, AtStatement, AtThreadEnd };

  /// The arguments must outlive it.
  KernelCode(const KernelSites& kernel_sites, const Plan& kernel_plan,
             ProbeCompiler& probe_compiler);

  /// In the order in which they run.
  std::span<const CompiledStep> steps(size_t function, size_t statement, When when) const;
  /// The part of the state that a Threshold arg of the probe stands for.
  SnippetArg threshold_of(uint32_t probe) const;
  /// Whether code runs wherever a thread ends, even with no probe there.
  bool ends_threads() const { return !flushes.empty() || warp_end != nullptr; }

  const KernelSites& sites;
  const Plan& plan;
  ProbeCompiler& compiler;
  std::vector<std::vector<CompiledStep>> by_function;
  std::vector<const Snippet*> starts;       ///< They run first in the kernel.
  std::vector<const Snippet*> flushes;      ///< By accumulator.
  const Snippet* drop_unsampled = nullptr;  ///< Null without accumulators.
  const Snippet* draw = nullptr;            ///< Null unless a probe is sampled.
  const Snippet* warp_end = nullptr;        ///< Null without a probe at `warp.exit`.
  ThreadState state;
  /// By function: it has probes, can end the thread, or calls such a function.
  std::vector<bool> takes_state;

 private:
  const Snippet* use(const Snippet& snippet);
  void require_for_site(const CompiledStep& compiled);

  std::map<std::tuple<size_t, size_t, When>, std::vector<CompiledStep>> steps_;
};

}  // namespace ptxprobe::injector
