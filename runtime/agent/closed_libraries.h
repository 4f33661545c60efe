// NVIDIA's licence forbids disassembling its own libraries, so their machine code is never decoded.
#pragma once

namespace ptxprobe::agent {

/// Whether `image`, which may be null, lies in such a library, or one of them is loading it now.
bool comes_from_closed_library(const void* image);

}  // namespace ptxprobe::agent
