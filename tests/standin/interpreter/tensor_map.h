// What the stand-in's cuTensorMapEncodeTiled writes, and its tensor copies read.
#pragma once

#include <array>
#include <cstdint>

namespace ptxprobe::standin {

/// Of 32-bit unsigned elements, with no swizzle.
struct TensorMap {
  static constexpr uint32_t kMaxRank = 5;

  uint64_t address = 0;
  std::array<uint32_t, kMaxRank> extents = {1, 1, 1, 1, 1};
  std::array<uint32_t, kMaxRank> box = {1, 1, 1, 1, 1};
  std::array<uint64_t, kMaxRank> strides = {sizeof(uint32_t)};  ///< In bytes.
};

}  // namespace ptxprobe::standin
