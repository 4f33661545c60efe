#include "runtime/collector/bundle_reader.h"

#include <bit>
#include <utility>

namespace ptxprobe::collector {

uint64_t* BundleReader::take_lanes() {
  return &lanes_of_words_[std::exchange(used_, used_ + kLanes)];
}

// The loops over all 32 lanes are vectorised.
LaneWords BundleReader::expand(uint32_t index) {
  const abi::BundleWord word = word_at(index);
  if ((shape_.shifted >> index & 1) != 0) {
    const LaneWords base = word.step < index ? words_[word.step] : LaneWords{};
    const auto shift = static_cast<uint64_t>(int64_t{static_cast<int32_t>(word.low)});
    if (base.raw == nullptr) return {base.first + shift, base.step};
    uint64_t* __restrict lanes = take_lanes();
    for (size_t rank = 0; rank < kLanes; ++rank) lanes[rank] = base.raw[rank] + shift;
    return {.raw = lanes};
  }

  const auto half = [&](uint32_t which, uint32_t first, uint32_t step) {
    std::array<uint32_t, kLanes> halves;
    for (uint32_t rank = 0; rank < kLanes; ++rank) halves[rank] = first + rank * step;
    if ((shape_.planes >> (2 * index + which) & 1) != 0) {
      const size_t bytes = plane_bytes(lanes_);
      std::memcpy(halves.data(), std::exchange(plane_, plane_ + bytes), bytes);
    }
    return halves;
  };
  const std::array low = half(0, word.low, word.step);
  const std::array high = half(1, word.high, 0);
  uint64_t* lanes = take_lanes();
  for (size_t rank = 0; rank < kLanes; ++rank) lanes[rank] = low[rank] | uint64_t{high[rank]} << 32;
  return {.raw = lanes};
}

LaneWords BundleReader::select(const LaneWords& word, uint32_t fired) {
  const uint32_t skipped = count_lanes(lanes_ & ((fired & -fired) - 1));
  const uint32_t spanned = UINT32_MAX >> std::countl_zero(fired) & -(fired & -fired);
  if ((lanes_ & spanned) == fired)  // Their ranks have no gap.
    return word.raw != nullptr ? LaneWords{.raw = word.raw + skipped}
                               : LaneWords{word.at(skipped), word.step};
  uint64_t* const lanes = take_lanes();
  uint64_t* out = lanes;
  for (uint32_t rest = lanes_, rank = 0; rest != 0; rest &= rest - 1, ++rank) {
    if ((fired & rest & -rest) != 0) *out++ = word.at(rank);
  }
  return {.raw = lanes};
}

}  // namespace ptxprobe::collector
