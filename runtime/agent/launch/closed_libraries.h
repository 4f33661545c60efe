// Recognises images from NVIDIA's own libraries. Their licence forbids disassembling them.
#pragma once

namespace ptxprobe::agent {

/// Whether `image`, which may be null, lies in such a library, or one of them is loading it now.
bool comes_from_closed_library(const void* image);

}  // namespace ptxprobe::agent
