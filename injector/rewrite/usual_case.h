// The tests for usual cases (plan/plan.h). They have no branch, so ptxas can overlap them with the
// program's loads.
#pragma once

#include <optional>

#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// For the steps at one point.
class UsualTests {
 public:
  using Operand = ptxparse::Operand;

  /// `code` must outlive it. `lanes` is the active mask.
  UsualTests(CodeWriter& code, Operand lanes) : code_(code), lanes_(std::move(lanes)) {}

  /// A predicate that holds in some lane unless the step's case is usual. With fewer than 32 active
  /// lanes it means nothing.
  Operand is_unusual(const ReadyStep& ready, UsualCase usual);

 private:
  Operand is_scattered(const ReadyStep& ready);
  Operand may_conflict(const ReadyStep& ready);
  Operand lane();
  Operand shuffle(const Operand& value, const Operand& from);

  CodeWriter& code_;
  Operand lanes_;
  std::optional<Operand> lane_;
  std::optional<Operand> is_whole_;
};

}  // namespace ptxprobe::injector
