// Cheap checks of a lifting that do not rely on nvdisasm's text or on the rules.
#pragma once

#include <string_view>
#include <vector>

#include "lifter/sass.h"
#include "ptxparse/cubin_kernel.h"

namespace ptxprobe::lifter {

/// Compares the lifted loads, stores, atomics and float arithmetic with what the bits of their
/// machine instructions say: the operation, the space and the size. Throws Unliftable.
void check_operations(const ptxparse::Function& lifted,
                      const std::vector<Instruction>& instructions);

/// Lifted code has the original's addresses of parameters and shared memory built in. This checks
/// that ptxas laid them out the same in `cubin`, where more parameters may follow. Throws
/// Unliftable.
void check_layout(const ptxparse::CubinKernel& original, std::string_view cubin);

}  // namespace ptxprobe::lifter
