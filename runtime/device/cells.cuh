// Combining the 64-bit cells of counters, whose kind follows from their place.
#pragma once

#include <cstdint>

namespace ptxprobe::device {

inline constexpr uint32_t kAllLanes = ~0U;

/// `ends` says where the integer sums and the float sums end. Maxima follow.
template <class Ends>
__device__ uint64_t combine(const Ends& ends, uint32_t cell, uint64_t a, uint64_t b) {
  if (cell < ends.integer_end) return a + b;
  if (cell >= ends.float_end) return max(a, b);
  return __double_as_longlong(__longlong_as_double(a) + __longlong_as_double(b));
}

}  // namespace ptxprobe::device
