// Follows the tensors of PyTorch's caching allocator.
#pragma once

#include <map>

namespace ptxprobe::agent {

/// From here on, tensors have their exact sizes and not those of their blocks. PyTorch's libraries
/// must be loaded. It does nothing the second time.
void learn_tensor_sizes() noexcept;
/// For rebind_loaded_code(), if PyTorch was loaded before the agent.
void add_torch_replacement(std::map<void*, void*>& replacements);

}  // namespace ptxprobe::agent
