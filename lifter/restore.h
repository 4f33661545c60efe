// Finds the divisions, reciprocals and square roots that ptxas expanded, so that each is lifted as
// one operation. An expansion is Newton's iteration, and a call of a slow path for extreme inputs:
//
//   MUFU.RCP r, b;  FCHK P0, a, b;  ...;  FFMA q, r, rem, q0        ...;  div.rn.f32 q, a, b
//   @!P0 BRA done;  CALL div_rn_slowpath                       =>   bra done
//
// The other steps mostly become dead code. An expansion that is not recognised is lifted step by
// step, which gives the same bits, unless it has an `FCHK`.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "lifter/program.h"

namespace ptxprobe::lifter {

struct Restored {
  /// An operand as `node` reads it, with the sign that the operation needs.
  struct Input {
    NodeId node = 0;
    Operand operand;
  };
  std::string_view opcode;  ///< "div.rn.f32".
  std::vector<Input> inputs;
};

struct Expansions {
  std::map<NodeId, Restored> by_last_step;
  /// The float operations before those. One stays alive where its register may reach a later read
  /// that doesn't matter, but probes must not see it: the estimate for the root of 0 is infinite.
  std::set<NodeId> earlier_steps;
};

/// Removes their slow paths from `program`.
Expansions restore_operations(Program& program);

}  // namespace ptxprobe::lifter
