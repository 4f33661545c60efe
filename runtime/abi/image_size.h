// Finds the size of a PTX text, cubin or fatbin, which the driver takes as a bare pointer.
#pragma once

#include <string_view>
#include <vector>

namespace ptxprobe::abi {

struct ImageBytes {
  std::vector<std::string_view> parts;  ///< Each PTX text, a cubin or a fatbin.
  /// A fatbin wrapper that points into the constant data of the program or one of its libraries, as
  /// nvcc's do. Any other image may be freed or overwritten as soon as the load returns.
  bool is_static = false;
};

/// `image` must be one that the driver has accepted.
ImageBytes find_image_bytes(const void* image);

}  // namespace ptxprobe::abi
