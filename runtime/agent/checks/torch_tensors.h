// Follows the tensors of PyTorch's caching allocator.
#pragma once

namespace ptxprobe::agent {

/// From here on, tensors have their exact sizes and not those of their blocks. PyTorch's libraries
/// must be loaded. It does nothing the second time.
void learn_tensor_sizes() noexcept;

}  // namespace ptxprobe::agent
