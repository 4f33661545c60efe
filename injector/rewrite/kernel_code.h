// A plan with its snippets compiled: everything that the functions of one twin share.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "injector/analysis/fusion.h"
#include "injector/rewrite/body_builder.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {

/// A launch parameter that is always 0, which ptxas cannot know.
inline constexpr SnippetArg kOpaqueZero{ArgKind::Context, 0, offsetof(abi::LaunchContext, zero), 4};

inline SnippetArg visits_of(const CodeSite& site) {
  return {ArgKind::Visits, site.id, static_cast<uint32_t>(site.point)};
}

/// What a thread carries from the kernel's entry to its end: accumulators, variables, visit counts,
/// the sampling state, and the parameters that probes read.
///
/// Within a function these are registers. PTX has no global registers, so across a call they pass
/// through a frame in local memory, whose address becomes the callee's first parameter. Returning
/// them would not work, since the calling convention allows only one result.
class ThreadState {
 public:
  ThreadState(std::string stem, uint32_t context_bytes)
      : stem_(std::move(stem)), context_bytes_(context_bytes) {}

  /// Allocates a register for the argument, if it is state. An Accumulator's index is the plan's.
  void require(const SnippetArg& arg);
  bool has(const SnippetArg& arg) const { return slots_.contains(arg); }
  ptxparse::Operand register_of(const SnippetArg& arg) const {
    return ptxparse::name('%' + stem_ + "_state" + std::to_string(slots_.at(arg)));
  }

  /// The extra parameter of the kernel, and that of a callee.
  ptxparse::Variable context_parameter() const {
    return ptxparse::make_bytes(ptxparse::Space::kParam, stem_ + "_context", context_bytes_,
                                alignof(abi::LaunchContext));
  }
  ptxparse::Variable frame_parameter() const {
    return ptxparse::make_register("b64", '%' + stem_ + "_frame");
  }

  /// Declares and fills the registers. `has_frame`: some callee takes the state.
  void enter_kernel(BodyBuilder& out, const ptxparse::Function& kernel, bool has_frame) const;
  void enter_callee(BodyBuilder& out) const {
    declare_registers(out);
    transfer(out, false, false);
    load(out);
  }

  /// Copy the mutable part of the state to and from the frame.
  void store(BodyBuilder& out) const { transfer(out, true, true); }
  void load(BodyBuilder& out) const { transfer(out, false, true); }

 private:
  void declare_registers(BodyBuilder& out) const;
  void load_parameter(BodyBuilder& out, const SnippetArg& arg,
                      const ptxparse::Variable& param) const;
  void transfer(BodyBuilder& out, bool to_frame, bool changing) const;

  std::string stem_;
  uint32_t context_bytes_;
  std::map<SnippetArg, uint32_t> slots_;  ///< Eight bytes of the frame each.
};

// ---- What probes keep for one call of a function: the trips of its loops, the clock at its entry,
// and the clock at the first attempt of the wait in hand.

/// By step: the insertion point at which its code went, unless that is the site itself.
using StepPoints = std::map<const Step*, size_t>;

struct CompiledStep {
  const Step& step;
  const Snippet& snippet;
  const Snippet* gate = nullptr;  ///< Null unless the action is gated.
  bool is_called = false;         ///< A function does its work, in place of a copy of its snippet.
  bool is_looped = false;         ///< One copy, in a loop, may serve it and those beside it.
  bool adds_to_stripe = false;
  const CodeSite& site = step.site;
  const Action& action = step.action;

  bool uses(ArgKind kind) const {
    const auto is_in = [&](const Snippet& own) {
      return std::ranges::find(own.args, kind, &SnippetArg::kind) != own.args.end();
    };
    return is_in(snippet) || (gate != nullptr && is_in(*gate));
  }
  /// Of `snippet`, and of the gate if that alone has the trigger.
  std::vector<SnippetArg> inputs() const;
  /// As Snippet::is_disruptive, of all its code.
  bool is_disruptive() const { return snippet.is_disruptive || adds_to_stripe; }
  /// Whether it reads a clock somewhere between the kernel's entry and the thread's end.
  bool times_inside() const;
  /// Whether it reads operands or registers other than an access's `value`.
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
  /// The launch parameter that holds the probe's sampling threshold.
  SnippetArg threshold_of(uint32_t probe) const;
  ptxparse::Operand threshold(uint32_t probe) const {
    return state.register_of(threshold_of(probe));
  }
  SnippetArg lent_shards() const {
    return {ArgKind::Context, 0, plan.lent_shards_offset(), sizeof(abi::LentShards)};
  }
  /// The state that holds the plan's accumulator `index`.
  SnippetArg accumulator(uint32_t index) const {
    const bool has_fields = plan.accumulators[index].lane_use == LaneUse::BitFields;
    return {has_fields ? ArgKind::BitFields : ArgKind::Accumulator, index};
  }
  /// Whether code runs wherever a thread ends, even with no probe there.
  bool ends_threads() const;

  const KernelSites& sites;
  const Plan& plan;
  ProbeCompiler& compiler;
  std::vector<std::vector<CompiledStep>> by_function;
  const Snippet* seed = nullptr;  ///< Null unless a probe has `sample`.
  /// Null unless a counter is in a register or a stripe.
  const Snippet* warp_number = nullptr;
  const Snippet* warp_hash = nullptr;
  bool hashes_at_entry = false;       ///< Or else before the flush.
  const Snippet* lent_key = nullptr;  ///< Null without a sharded row.
  uint32_t sharded_group = 0;
  std::vector<const Snippet*> flushes;      ///< By accumulator.
  const Snippet* drop_unsampled = nullptr;  ///< Null without accumulators.
  const Snippet* draw = nullptr;            ///< Null without `seed`.
  const Snippet* warp_end = nullptr;        ///< Null without a probe at `warp.exit`.
  ThreadState state;
  /// The functions that have probes, can end the thread, or call one that does.
  std::set<size_t> needs_state;

 private:
  const Snippet* use(const Snippet& snippet);

  std::map<std::tuple<size_t, size_t, When>, std::vector<CompiledStep>> steps_;
};

/// Inserts the probes into `function`, a copy of the slice's function `index` whose statements have
/// not moved, and one that needs the state. It gains a parameter. Adds to `points` and `warnings`.
/// Returns the new functions that it calls. Throws Refusal.
std::vector<ptxparse::Function> instrument(ptxparse::Function& function, size_t index,
                                           const KernelCode& code, const Fusion& fusion,
                                           StepPoints& points, std::vector<std::string>& warnings);

}  // namespace ptxprobe::injector
