// From a bundle's payload (runtime/abi/bundle.h) to the words of its records' lanes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/abi/bundle.h"
#include "runtime/collector/record.h"

namespace ptxprobe::collector {

class BundleReader {
 public:
  static bool is_possible(abi::BundleShape shape) {
    return shape.words != 0 && shape.words <= abi::kMaxBundleWords &&
           uint64_t{shape.planes} >> 2 * shape.words == 0 && shape.shifted >> shape.words == 0;
  }
  /// In words of 64 bits.
  static size_t payload_words(abi::BundleShape shape, uint32_t lanes) {
    const size_t planes = shape.planes == 0 ? 0 : count_lanes(shape.planes) * plane_bytes(lanes);
    return (shape.words * sizeof(abi::BundleWord) + planes) / sizeof(uint64_t);
  }

  /// It has room for the lanes of at least so many words, and for any one bundle.
  explicit BundleReader(size_t words)
      : lanes_of_words_(kLanes * (words + 2 * abi::kMaxBundleWords)) {}

  bool has_room(abi::BundleShape shape) const {
    return used_ + kLanes * 2 * shape.words <= lanes_of_words_.size();
  }
  /// Frees what read() has pointed to.
  void clear() { used_ = 0; }

  /// The shape must be possible and have room, and `payload` must be whole.
  void start(abi::BundleShape shape, uint32_t lanes, const uint64_t* payload) {
    shape_ = shape;
    lanes_ = lanes;
    last_rank_ = count_lanes(lanes) - 1;
    payload_ = reinterpret_cast<const std::byte*>(payload);
    plane_ = payload_ + shape.words * sizeof(abi::BundleWord);
  }

  uint32_t fired(uint32_t index) const { return word_at(index).fired & lanes_; }

  /// The word in those of the bundle's lanes. Call it for every word, in order.
  LaneWords read(uint32_t index, uint32_t fired) {
    const abi::BundleWord word = word_at(index);
    const int64_t step = static_cast<int32_t>(word.step);
    const bool wraps = (word.low + step * last_rank_) >> 32 != 0;
    const bool is_plain =
        (shape_.planes >> 2 * index & 3) == 0 && (shape_.shifted >> index & 1) == 0;
    LaneWords own{word.low | uint64_t{word.high} << 32, static_cast<uint64_t>(step)};
    if (!is_plain || wraps) own = expand(index);
    words_[index] = own;
    return fired == lanes_ || fired == 0 ? own : select(own, fired);
  }

 private:
  static constexpr size_t kLanes = 32;

  static size_t plane_bytes(uint32_t lanes) {
    return (count_lanes(lanes) + abi::kPlaneLanes - 1) / abi::kPlaneLanes * abi::kRecordAlignment;
  }

  abi::BundleWord word_at(uint32_t index) const {
    abi::BundleWord word;
    std::memcpy(&word, payload_ + index * sizeof word, sizeof word);
    return word;
  }
  uint64_t* take_lanes();
  /// For a word that is shifted, or that has no stride in 64 bits.
  LaneWords expand(uint32_t index);
  LaneWords select(const LaneWords& word, uint32_t fired);

  std::vector<uint64_t> lanes_of_words_;
  size_t used_ = 0;

  // Of the bundle in hand.
  abi::BundleShape shape_{};
  uint32_t lanes_ = 0;
  uint32_t last_rank_ = 0;
  const std::byte* payload_ = nullptr;
  const std::byte* plane_ = nullptr;                   ///< The next one.
  std::array<LaneWords, abi::kMaxBundleWords> words_;  ///< In all of its lanes.
};

}  // namespace ptxprobe::collector
