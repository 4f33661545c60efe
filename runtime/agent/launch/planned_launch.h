// Decides for one kernel launch whether a twin runs in its place, and numbers and counts the
// launch.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "runtime/agent/checks/launch_checks.h"
#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/kernel.h"
#include "runtime/agent/launch/launch_arguments.h"
#include "runtime/agent/stacks/host_stacks.h"

namespace ptxprobe::agent {

class Agent;

/// What was known of a graph's node as its stream captured it.
struct Capture {
  const HostStack* stack = nullptr;
  std::shared_ptr<const Pointees> tensors;
};

/// A launch as the program asked for it.
struct Launch {
  CUfunction function = nullptr;
  LaunchShape shape;
  Stream stream;  ///< Of a graph's node: the one that the graph is launched in.
  Arguments arguments;
  Capture capture;                      ///< Empty unless it is a node that was captured.
  bool is_chosen = false;               ///< For probes, by `ptxprobe profile`.
  const KernelHandle* known = nullptr;  ///< What `function` is, if the caller has found out.
};

/// Makes the program's own call, with another function and arguments if need be.
using Submit = std::function<CUresult(CUfunction, Arguments)>;

/// Takes a counter's next number. Without keep(), it is given back if no later one has been taken.
class ReservedNumber : NonCopyable {
 public:
  explicit ReservedNumber(std::atomic<uint64_t>& counter)
      : counter_(&counter), number_(counter++) {}
  ~ReservedNumber() {
    uint64_t next = number_ + 1;
    if (counter_ != nullptr) counter_->compare_exchange_strong(next, number_);
  }

  uint64_t number() const { return number_; }
  void keep() { counter_ = nullptr; }

 private:
  std::atomic<uint64_t>* counter_;
  uint64_t number_;
};

/// Nothing here throws. Unless commit() is called, the launch counts as not made; of several such,
/// destroy the last first.
class PlannedLaunch : NonCopyable {
 public:
  /// Builds and loads a twin if need be, so `launch.stream` must not be capturing. The arguments
  /// must outlive this. `refusal`, unless it is Probed, is why a wanted kernel is not to be probed.
  /// `is_metered`: it goes through submit(), and so is charged to the overhead budget by itself.
  PlannedLaunch(Agent& agent, const Launch& launch, const Decision& refusal = {},
                bool is_metered = false);
  ~PlannedLaunch();

  /// Null if the original is to run. Whoever leaves its function in a graph must keep it alive.
  const std::shared_ptr<LoadedTwin>& twin() const { return decision_.twin; }
  /// The twin's, or the program's own.
  CUfunction function() const { return twin_arguments_ ? twin()->function : launch_.function; }
  Arguments arguments() const {
    return twin_arguments_ ? twin_arguments_->get() : launch_.arguments;
  }
  uint64_t number() const { return number_.number(); }
  Stream stream() const { return launch_.stream; }
  /// The number of its call stack, which the first call takes. Throws Detached.
  uint32_t stack();
  const KernelHandle& handle() const { return handle_; }
  /// Null if the kernel is not wanted.
  const std::shared_ptr<Context>& context() const { return context_; }

  /// Launches it, falls back if need be, and commits. Returns the driver's answer.
  CUresult submit(const Submit& call);
  /// The original is to run after all: the driver has refused the twin.
  void fall_back(const std::exception& error);
  /// The driver has taken the launch. Counts it.
  void commit();

 private:
  void decide(const Decision& refusal, bool is_metered);
  void choose_twin(bool is_metered);
  abi::LentShards borrow_shards();
  /// These two throw.
  void prepare_checks();
  void note_writes();
  uint32_t place();
  const TwinPart& choose_part(LoadedTwin& twin);
  void fill_texts(abi::LaunchFacts& facts, const abi::TwinCode& code);

  Agent& agent_;
  const Launch launch_;
  ReservedNumber number_;
  std::optional<ReservedNumber> index_;  ///< Among its kernel's launches in the chosen phases.
  KernelHandle handle_;
  Decision decision_;
  std::shared_ptr<Context> context_;
  const HostStack* stack_ = launch_.capture.stack;
  bool is_stack_announced_ = false;
  uint32_t place_ = 0;              ///< Set by place().
  const TwinPart* part_ = nullptr;  ///< Of the twin.
  OverheadBudget::Charge charge_;
  std::shared_ptr<void> memory_map_;  ///< Keeps the twin's map allocated.
  LaunchChecks checks_;
  std::optional<RowShards::Loan> loan_;
  std::optional<TwinArguments> twin_arguments_;  ///< Set between begin_launch and end_launch.
};

}  // namespace ptxprobe::agent
