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

 private:
  std::vector<bool> runs_alike_;
  std::vector<bool> has_one_address_;
};

}  // namespace ptxprobe::injector
