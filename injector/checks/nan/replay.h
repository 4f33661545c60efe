// For `nan`: the part of a function that one search must run again. That is whatever its tested
// numbers depend on since the checkpoint, with the branches that decide whether it runs.
#pragma once

#include <vector>

#include "injector/checks/nan/stretches.h"

namespace ptxprobe::injector {

struct Replay {
  struct Statement {
    size_t at = 0;
    Replayed how = Replayed::Computed;
    std::vector<ptxparse::RegisterId> results;  ///< Those that are needed.
    bool is_output = false;                     ///< Of the stretch with the search.
  };
  struct Piece {
    StretchId stretch = 0;
    std::vector<Statement> statements;
    /// None for the last piece. Of two, the first is where the stretch's branch leads if taken.
    std::vector<StretchId> next;
  };

  std::vector<ptxparse::RegisterId> inputs;  ///< Needed as they were at the checkpoint.
  StretchId first = 0;
  std::vector<Piece> pieces;  ///< The stretch with the search comes last.

  bool has(Replayed how) const;
};

/// `has_barriers`: other threads may overwrite what this one has loaded, without a race.
Replay plan_replay(const std::vector<Stretch>& stretches, StretchId searching,
                   const std::vector<ReplayRule>& rules, const FunctionView& view,
                   const FloatFlow& flow, bool has_barriers);

}  // namespace ptxprobe::injector
