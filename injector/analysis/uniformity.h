// Finds the guards and addresses that are uniform: the same in all lanes that run together.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// It proves what it says from the code, for any shape of block, and wherever lanes reconverge.
class Uniformity {
 public:
  explicit Uniformity(const FunctionView& view);

  /// Whether all lanes or none execute the instruction. For a branch, whether they go one way.
  bool runs_alike(size_t statement) const { return runs_alike_[statement]; }
  /// Of a load, a store or an atomic.
  bool has_one_address(size_t statement) const { return has_one_address_[statement]; }
  /// Whether all of the warp's lanes that have not ended come to it together.
  bool is_converged(size_t statement) const { return is_converged_[statement]; }
  /// Whether all 32 lanes run the basic block together. That needs `.reqntid`, as Triton's kernels
  /// have, and no call or branch that may diverge on the way to its end.
  bool has_all_lanes(ptxparse::BlockId block) const { return has_all_lanes_[block]; }

 private:
  std::vector<bool> runs_alike_;
  std::vector<bool> has_one_address_;
  std::vector<bool> is_converged_;
  std::vector<bool> has_all_lanes_;
};

}  // namespace ptxprobe::injector
