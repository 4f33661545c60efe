// Finds where probe code may be inserted. Insertion point i lies before statement i.
//
// Plain arithmetic can go anywhere outside a call sequence. "Disruptive" code, which branches,
// calls or writes memory, is moved down ("sunk") within its basic block, past:
//   a multiply and the add that ptxas may fuse it with, which it would separate;
//   wgmma instructions in flight, which it would serialise;
//   neighbouring accesses that ptxas may vectorise, if that is not far.
// Where it can, it sinks on to the next barrier or the block's end, so that the loads around it
// still overlap.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/fusion.h"

namespace ptxprobe::injector {

class Placement {
 public:
  /// With `is_eager`, code sinks only as far as it must.
  Placement(const FunctionView& view, const std::vector<Span>& fused_pairs, bool is_eager);

  /// The first point at or after `point` that can take such code.
  size_t sink(size_t point, bool disruptive) const;
  /// The last point to which the statement's code may be deferred; `first` is from sink().
  /// `is_by_lane`: other lanes may join those of the site before then.
  size_t latest(size_t statement, size_t first, bool is_by_lane) const;
  /// The point before the `st.param` ... `call` ... `ld.param` sequence that holds the statement.
  size_t before_call(size_t statement) const;

 private:
  // For each point, the first one at or after it that is outside:
  std::vector<size_t> outside_call_;  ///< call sequences;
  std::vector<size_t> safe_;          ///< those, fused pairs and wgmma groups;
  std::vector<size_t> best_;          ///< those, and runs of neighbouring accesses.
  /// By statement: the last such point before the next barrier, call or block end. Empty if eager.
  std::vector<size_t> latest_;
  std::vector<size_t> latest_by_lane_;  ///< The same, past barriers.
};

}  // namespace ptxprobe::injector
