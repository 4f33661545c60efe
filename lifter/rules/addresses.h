// Address operands as PTX.
#pragma once

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// For global and generic accesses.
Ptx wide_address(const Step& step, size_t index);
Ptx local_address(const Step& step, size_t index);
Ptx shared_address(const Step& step, size_t index);

}  // namespace ptxprobe::lifter
