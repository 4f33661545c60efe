#include "runtime/collector/bundle_reader.h"

#include <bit>
#include <utility>

namespace ptxprobe::collector {

uint64_t* BundleReader::take_lanes() {
  return &lanes_of_words_[std::exchange(used_, used_ + kLanes)];
}

// A loop over all 32 lanes is vectorised.
const uint64_t* BundleReader::shift(const uint64_t* __restrict base, uint64_t distance) {
  uint64_t* __restrict words = take_lanes();
  for (size_t rank = 0; rank < kLanes; ++rank) words[rank] = base[rank] + distance;
  return words;
}

const uint64_t* BundleReader::expand(abi::BundleWord word, uint32_t planes,
                                     std::span<const uint64_t> plane) {
  using Four = std::array<uint32_t, abi::kPlaneLanes>;
  const auto four_of = [&](const uint64_t* own) {
    return std::bit_cast<Four>(std::array{own[0], own[1]});
  };
  const uint64_t* const high_plane = plane.data() + (planes & 1) * plane.size();
  uint64_t* const words = take_lanes();
  for (uint32_t at = 0, rank = 0; at < plane.size(); at += kWordsOfUnit, rank += abi::kPlaneLanes) {
    const uint32_t first = word.low + rank * word.step;
    const Four low = (planes & 1) != 0 ? four_of(&plane[at])
                                       : Four{first, first + word.step, first + 2 * word.step,
                                              first + 3 * word.step};
    const Four high = (planes & 2) != 0 ? four_of(high_plane + at)
                                        : Four{word.high, word.high, word.high, word.high};
    for (size_t i = 0; i < low.size(); ++i) words[rank + i] = low[i] | uint64_t{high[i]} << 32;
  }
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
