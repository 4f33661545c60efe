// What a thread carries from the kernel's entry to its end: accumulators, variables, counts of
// visits, the sampling state, and the parameters that probes read.
//
// In each function they are registers. PTX has none of module scope, so across a call they travel
// in a frame in local memory, whose address is the callee's first parameter. That leaves its
// results alone, of which the calling convention allows only one.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "injector/plan/sites.h"
#include "injector/rewrite/body_builder.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {

class KernelCode;

/// A register that holds 0, which ptxas cannot know.
inline constexpr SnippetArg kOpaqueZero{ArgKind::Context, 0, offsetof(abi::LaunchContext, zero), 4};

inline SnippetArg visits_of(const CodeSite& site) {
  return {ArgKind::Visits, site.id, static_cast<uint32_t>(site.point)};
}

class ThreadState {
 public:
  ThreadState(std::string stem, uint32_t context_bytes)
      : stem_(std::move(stem)), context_bytes_(context_bytes) {}

  /// Makes room for the arg if it is part of the state. An Accumulator's index is the plan's.
  void require(const SnippetArg& arg);
  bool has(const SnippetArg& arg) const { return slots_.contains(arg); }
  ptxparse::Operand register_of(const SnippetArg& arg) const;

  /// The parameter that a kernel gains, and the one that a callee does.
  ptxparse::Variable context_parameter() const;
  ptxparse::Variable frame_parameter() const;

  /// Declares and fills the registers. `has_frame`: some callee takes the state.
  void enter_kernel(BodyBuilder& out, const ptxparse::Function& kernel, bool has_frame) const;
  void enter_callee(BodyBuilder& out) const;
  /// Move what changes to and from the frame.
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

class FunctionState {
 public:
  FunctionState(const KernelCode& code, size_t function, BodyBuilder& out);

  /// Declares what the function's probes use, and sets it up.
  void enter() const;
  /// Adds what belongs before the statement, ahead of any probe.
  void reach(size_t statement) const;

  // Registers of 64 bits.
  /// How often the loop's header has run since the loop was entered.
  ptxparse::Operand trips(ptxparse::LoopId loop) const;
  ptxparse::Operand entered() const { return register_named("entered"); }
  /// 0 between waits.
  ptxparse::Operand first_attempt() const { return register_named("attempt"); }

 private:
  ptxparse::Operand register_named(const std::string& word) const;
  void count_trips(ptxparse::LoopId id);
  void time_waits(const RetryLoops& retry_loops);
  void clear_at(ptxparse::BlockId block, const ptxparse::Operand& counter);

  const FunctionView& view_;
  BodyBuilder& out_;
  std::map<std::string, ptxparse::Operand> initial_;      ///< By register.
  std::multimap<size_t, ptxparse::Instruction> updates_;  ///< By statement.
};

}  // namespace ptxprobe::injector
