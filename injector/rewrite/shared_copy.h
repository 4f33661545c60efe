// One copy of a snippet that serves several steps, by running once for each.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// How a step's snippet is bound and written.
struct StepCode {
  std::function<ptxparse::Operand(const ReadyStep&, const SnippetArg&)> argument;
  std::function<void(const CompiledStep&, const BodyBuilder::Binder&)> write;

  /// Whether one copy can serve both: they differ only in what it reads.
  bool are_alike(const ReadyStep& a, const ReadyStep& b) const;
  bool agree(const ReadyStep& a, const ReadyStep& b, const SnippetArg& arg) const;
};

/// Steps that are alike.
using StepGroup = std::vector<const ReadyStep*>;

/// Each group keeps the order of its steps. Only those for which `may_share` holds have company.
/// With `keeps_order`, so do the groups: only neighbours join.
std::vector<StepGroup> group_alike(std::span<const ReadyStep> steps, const StepCode& code,
                                   const std::function<bool(const CompiledStep&)>& may_share,
                                   bool keeps_order);

/// The registers that hold the arguments in which a group's steps differ.
class SharedArguments {
 public:
  /// The arguments must outlive it.
  SharedArguments(CodeWriter& writer, const StepGroup& group, const StepCode& code);

  /// Adds the code that gives the registers that step's values.
  void select(const ReadyStep& step, const std::optional<ptxparse::Guard>& guard = {}) const;
  /// Adds the code that computes the other arguments from those. It must follow each select().
  BodyBuilder::Binder complete() const;

 private:
  /// If they are numbers, and it is the same in all steps: `arg` less `base`.
  std::optional<int64_t> distance(const SnippetArg& arg, const SnippetArg& base) const;

  CodeWriter& writer_;
  const StepGroup& group_;
  const StepCode& code_;
  std::map<SnippetArg, ptxparse::Operand> registers_;
  /// Those that need no selecting, such as a step's later cells: a register, and what to add to it.
  std::map<SnippetArg, std::pair<ptxparse::Operand, int64_t>> derived_;
};

/// Runs all of the group's steps, in order: as a loop, unless there is only one.
void run_in_turn(BodyBuilder& out, const StepGroup& group, const StepCode& code);

}  // namespace ptxprobe::injector
