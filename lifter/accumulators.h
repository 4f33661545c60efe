// A `wgmma` adds to its registers in place, long after it was issued. Moving them meanwhile would
// make ptxas wait for it. So their values do not each get a PTX register: each machine register
// gets one.
#pragma once

#include <vector>

#include "lifter/values.h"

namespace ptxprobe::lifter {

enum class AccumulatorRole : uint8_t {
  None,
  InPlace,  ///< A product's result, or a phi that is linked to a product.
  Input,    ///< It is computed as usual, and then copied to that register.
};

/// By ValueId.
std::vector<AccumulatorRole> find_accumulators(const Program& program, const Values& values);

}  // namespace ptxprobe::lifter
