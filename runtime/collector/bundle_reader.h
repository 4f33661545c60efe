// From a bundle's payload (runtime/abi/bundle.h) to the words of its records' lanes.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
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
    const size_t planes = shape.planes == 0 ? 0 : count_lanes(shape.planes) * plane_words(lanes);
    return shape.words * kWordsOfUnit + planes;
  }

  /// For a bundle with no planes or shifts: sets `out` for each word. Returns whether that is
  /// right, as it is if all of them have all the lanes, and none wraps around.
  static bool read_regular(uint32_t lanes, const uint64_t* payload, std::span<LaneWords> out) {
    const uint32_t last_rank = count_lanes(lanes) - 1;
    uint64_t strays = 0;
    for (size_t index = 0; index < out.size(); ++index) {
      const abi::BundleWord word = word_at(payload, index);
      out[index] = {payload[index * kWordsOfUnit], sign_extended(word.step)};
      strays |= carry_of(word, last_rank) | (word.fired ^ lanes);
    }
    return strays == 0;
  }

  /// It has room for the lanes of at least so many words, and for any one bundle.
  explicit BundleReader(size_t words)
      : lanes_of_words_(kLanes * (words + 2 * abi::kMaxBundleWords)) {}

  bool has_room(abi::BundleShape shape) const {
    return used_ + kLanes * 2 * shape.words <= lanes_of_words_.size();
  }
  /// Frees what read() has pointed to.
  void clear() { used_ = 0; }

  /// Calls `take(index, fired, first, step, raw)` for each word, with the lanes that fired in its
  /// record, which may be none, and the members of their LaneWords. Those come one by one, since
  /// copying a structure that was just filled in stalls the processor.
  ///
  /// The shape must be possible and have room, and `payload` must be whole.
  template <class Take>
  void read(abi::BundleShape shape, uint32_t lanes, const uint64_t* payload, Take take) {
    const uint32_t last_rank = count_lanes(lanes) - 1;
    const uint64_t* plane = payload + shape.words * kWordsOfUnit;
    for (uint32_t index = 0; index < shape.words; ++index) {
      const abi::BundleWord word = word_at(payload, index);
      uint64_t first = payload[index * kWordsOfUnit];  // Both halves.
      uint64_t step = sign_extended(word.step);
      const uint64_t* raw = nullptr;
      const uint32_t planes = shape.planes >> 2 * index & 3;
      if ((shape.shifted >> index & 1) != 0) {
        const LaneWords& base = word.step < index ? bases_[word.step] : kZero;
        first = base.first + sign_extended(word.low);
        step = base.step;
        if (base.raw != nullptr) raw = shift(base.raw, sign_extended(word.low));
      } else if (planes != 0 || carry_of(word, last_rank) != 0) {
        raw = expand(word, planes, {plane, plane_words(lanes)});
        plane += count_lanes(planes) * plane_words(lanes);
      }
      if (shape.shifted != 0) bases_[index] = {first, step, raw};
      const uint32_t fired = word.fired & lanes;
      if (fired == lanes || fired == 0) {
        take(index, fired, first, step, raw);
      } else {
        const LaneWords some = select({first, step, raw}, lanes, fired);
        take(index, fired, some.first, some.step, some.raw);
      }
    }
  }

 private:
  static constexpr size_t kLanes = 32;
  static constexpr size_t kWordsOfUnit = sizeof(abi::BundleWord) / sizeof(uint64_t);
  static constexpr LaneWords kZero{};

  static uint64_t sign_extended(uint32_t half) { return int64_t{static_cast<int32_t>(half)}; }
  static abi::BundleWord word_at(const uint64_t* payload, size_t index) {
    return std::bit_cast<abi::BundleWord>(
        std::array{payload[kWordsOfUnit * index], payload[kWordsOfUnit * index + 1]});
  }
  /// 0 unless its low half wraps around.
  static uint64_t carry_of(abi::BundleWord word, uint32_t last_rank) {
    return (word.low + sign_extended(word.step) * last_rank) >> 32;
  }
  static size_t plane_words(uint32_t lanes) {
    return (count_lanes(lanes) + abi::kPlaneLanes - 1) / abi::kPlaneLanes * kWordsOfUnit;
  }

  /// Room for 32 lanes' words. The next three functions fill such room.
  uint64_t* take_lanes();
  const uint64_t* shift(const uint64_t* base, uint64_t distance);
  /// `planes` has two bits. The first plane that it names is `plane`, and the second follows.
  const uint64_t* expand(abi::BundleWord word, uint32_t planes, std::span<const uint64_t> plane);
  LaneWords select(LaneWords word, uint32_t lanes, uint32_t fired);

  std::vector<uint64_t> lanes_of_words_;
  size_t used_ = 0;
  std::array<LaneWords, abi::kMaxBundleWords> bases_;  ///< Of the bundle in hand, in all its lanes.
};

}  // namespace ptxprobe::collector
