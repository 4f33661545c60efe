// Tells the loops that count towards a bound from those that may never end.
#pragma once

#include <optional>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

struct LoopEnd {
  /// Each trip steps a counter, and compares it with a bound that does not change.
  bool is_counted = false;
  /// A register that holds such a counter's step. If that is 0, the loop does not end after all.
  std::optional<ptxparse::RegisterId> step;
  /// The statements that poll memory or an mbarrier, and whose result can end it.
  std::vector<size_t> polls;
};

LoopEnd find_loop_end(const FunctionView& view, ptxparse::LoopId loop);

}  // namespace ptxprobe::injector
