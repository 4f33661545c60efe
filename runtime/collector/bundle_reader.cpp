#include "runtime/collector/bundle_reader.h"

#include <bit>
#include <cstring>
#include <utility>

namespace ptxprobe::collector {

uint64_t* BundleReader::take_lanes() {
  return &lanes_of_words_[std::exchange(used_, used_ + kLanes)];
}

// The loops over all 32 lanes are vectorised.

const uint64_t* BundleReader::shift(const uint64_t* __restrict base, uint64_t distance) {
  uint64_t* __restrict words = take_lanes();
  for (size_t rank = 0; rank < kLanes; ++rank) words[rank] = base[rank] + distance;
  return words;
}

const uint64_t* BundleReader::expand(abi::BundleWord word, uint32_t planes, size_t bytes,
                                     const uint64_t* plane) {
  using Halves = std::array<uint32_t, kLanes>;
  const auto fill = [&](Halves& halves, bool has_plane, uint32_t half, uint32_t step) {
    for (uint32_t& own : halves) own = std::exchange(half, half + step);
    if (has_plane)
      std::memcpy(halves.data(), std::exchange(plane, plane + bytes / sizeof *plane), bytes);
  };
  Halves low;
  Halves high;
  fill(low, (planes & 1) != 0, word.low, word.step);
  fill(high, (planes & 2) != 0, word.high, 0);
  uint64_t* words = take_lanes();
  for (size_t rank = 0; rank < kLanes; ++rank) words[rank] = low[rank] | uint64_t{high[rank]} << 32;
  return words;
}

LaneWords BundleReader::select(LaneWords word, uint32_t lanes, uint32_t fired) {
  const uint32_t skipped = count_lanes(lanes & ((fired & -fired) - 1));
  const uint32_t spanned = UINT32_MAX >> std::countl_zero(fired) & -(fired & -fired);
  if ((lanes & spanned) == fired)  // Their ranks have no gap.
    return word.raw != nullptr ? LaneWords{.raw = word.raw + skipped}
                               : LaneWords{word.at(skipped), word.step};
  uint64_t* const words = take_lanes();
  uint64_t* out = words;
  for (uint32_t rest = lanes, rank = 0; rest != 0; rest &= rest - 1, ++rank) {
    if ((fired & rest & -rest) != 0) *out++ = word.at(rank);
  }
  return {.raw = words};
}

}  // namespace ptxprobe::collector
