// Fits probe code and its module's PTX version and target to each other.
//
// A target before sm_70 is never raised to sm_70. On any GPU, ptxas keeps the lanes of such code
// in lock step, and programs rely on that. So it is the probe code that does without sm_70.
#pragma once

#include <cstdint>

#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// The most that a kernel's parameters can take, from PTX 8.1 and sm_70 on.
inline constexpr uint32_t kMaxParameterBytes = 32764;

/// The most that they can take in `module`, after fit_target().
uint32_t max_parameter_bytes(const ptxparse::Module& module);

/// Raises the module to at least PTX 6.3 and sm_60, and further if a kernel's parameters now take
/// `parameter_bytes`. Probe code is in the items from `first_item` on.
void fit_target(ptxparse::Module& module, size_t first_item, uint32_t parameter_bytes);

}  // namespace ptxprobe::injector
