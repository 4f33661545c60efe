// Where probe code may go. A place is a point: point i lies before statement i.
//
// Plain arithmetic can go anywhere outside a call sequence. Code that branches, calls or writes
// memory ("disruptive") sinks, within its basic block, past:
//   a multiply and the add that ptxas may fuse it with, which it would split;
//   wgmma instructions in flight, which it would serialise;
//   neighbouring accesses that ptxas may merge into a wider one, if that is not far.
// Where it can, it goes on to the next barrier or the block's end, so that the loads around it stay
// in flight together.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/fusion.h"

namespace ptxprobe::injector {

class Placement {
 public:
  /// With `is_eager`, code sinks only as far as it must.
  Placement(const FunctionView& view, const std::vector<Span>& fused_pairs, bool is_eager = false);

  /// The first point at or after `point` that can take such code.
  size_t sink(size_t point, bool disruptive) const;
  /// The last point that is as good for the statement's code as `first`, which sink() gave.
  size_t latest(size_t statement, size_t first) const;
  /// The point before the `st.param` ... `call` ... `ld.param` sequence that holds the statement.
  size_t before_call(size_t statement) const;

 private:
  // Each gives, for every point, the first one from there that is...
  std::vector<size_t> outside_call_;  ///< in no call sequence;
  std::vector<size_t> safe_;          ///< also in no fused pair and no wgmma group;
  std::vector<size_t> best_;          ///< also not between neighbouring accesses.
  /// By statement: the last of those before any barrier, call or end of a block. Empty if eager.
  std::vector<size_t> latest_;
};

}  // namespace ptxprobe::injector
