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

/// Each group keeps the order of its steps. Only those for which `may_share` holds have company,
/// and only if there are enough to pay for a loop. With `keeps_order`, the groups are in order too.
std::vector<StepGroup> group_alike(std::span<const ReadyStep> steps, const StepCode& code,
                                   const std::function<bool(const CompiledStep&)>& may_share,
                                   bool keeps_order);

/// What the steps of a group give to their one copy: the lanes that came here together, and the
/// arguments in which they differ. Make it before the loop.
class SharedCopy {
 public:
  /// The arguments must outlive it.
  SharedCopy(BodyBuilder& out, const StepGroup& group, const StepCode& code);

  /// Adds the code that makes it the step in hand.
  void select(const ReadyStep& step, const std::optional<ptxparse::Guard>& guard = {});
  /// What `write` adds runs the step that was selected.
  void run(const std::function<void(const BodyBuilder::Binder&)>& write);

 private:
  /// If they are numbers, and it is the same in all steps: `arg` less `base`.
  std::optional<int64_t> distance(const SnippetArg& arg, const SnippetArg& base) const;

  BodyBuilder& out_;
  CodeWriter writer_{out_};
  const StepGroup& group_;
  const StepCode& code_;
  const ptxparse::Operand lanes_;
  std::map<SnippetArg, ptxparse::Operand> registers_;
  /// Those that need no selecting, such as a step's later cells: a register, and what to add to it.
  std::map<SnippetArg, std::pair<ptxparse::Operand, int64_t>> derived_;
};

/// Runs all of the group's steps, in order: as a loop, unless there is only one.
void run_in_turn(BodyBuilder& out, const StepGroup& group, const StepCode& code);

}  // namespace ptxprobe::injector
