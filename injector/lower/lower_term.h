// Expressions as LLVM IR. Only calls of the user's code have effects, so `&&`, `||` and `?:` need
// no branch to give their short-circuit results, and all lanes stay together for warp-wide fields.
#pragma once

#include <map>
#include <string>

#include "injector/lower/warp_builder.h"
#include "injector/plan/action.h"

namespace ptxprobe::injector {

/// A Thread or Launch field other than the clocks, as an i64.
llvm::Value* lower_thread_field(WarpBuilder& b, probes::Field field);

/// For one action. It reuses what it has computed, so each use must be dominated by those before.
class TermLowering {
 public:
  using Value = llvm::Value;

  TermLowering(WarpBuilder& builder, const Action& action) : b_(builder), action_(action) {}

  /// An i1, an i64 or a double, as probes/evaluate.h would compute it. The user's code runs only
  /// in lanes where `is_needed` holds.
  Value* term(const probes::Term& whole, Value* is_needed);
  /// Whether this lane executes the site's instruction.
  Value* is_active();
  /// Terms go on reading the old value.
  void set_variable(uint32_t index, Value* condition, Value* bits);

 private:
  Value* active_lanes();
  Value* field(probes::Field name);
  Value* compute_field(probes::Field name);
  Value* access_field(probes::Field name);
  Value* variable(uint32_t index);
  Value* over_warp(const probes::Term& whole);
  Value* call(const probes::Term& whole, Value* is_needed);

  WarpBuilder& b_;
  const Action& action_;
  std::map<std::string, Value*> known_;
};

}  // namespace ptxprobe::injector
