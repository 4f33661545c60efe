// One axis of a picture whose extent is not known until the last value has come.
#pragma once

#include <cstdint>
#include <vector>

namespace ptxprobe::report {

/// Bins are aligned and a power of two wide. Only those that hold a value exist, so a gap costs no
/// resolution. Each has a slot, numbered in the order of first use.
class Axis {
 public:
  static constexpr uint32_t kFull = UINT32_MAX;

  /// Room for `most` bins, at least 2, which are 2^`shift` wide at first.
  Axis(uint32_t most, unsigned shift);

  /// kFull if `value` needs a new bin and there is no room.
  uint32_t slot_of(uint64_t value) {
    const uint64_t bin = value >> shift_;
    return last_ < bins_.size() && bins_[last_] == bin ? last_ : find_or_add(bin);
  }

  /// Doubles the width. Returns the new slot of each old one.
  std::vector<uint32_t> widen();

  uint32_t size() const { return bins_.size(); }
  unsigned shift() const { return shift_; }
  uint64_t width() const { return uint64_t{1} << shift_; }
  uint64_t start(uint32_t slot) const { return bins_[slot] << shift_; }
  /// The slots, lowest values first.
  std::vector<uint32_t> in_order() const;

 private:
  uint32_t find_or_add(uint64_t bin);

  uint32_t most_;
  unsigned shift_;
  uint32_t last_ = 0;
  std::vector<uint64_t> bins_;   ///< By slot.
  std::vector<uint32_t> table_;  ///< Slots, hashed by bin; kFull where there is none.
};

}  // namespace ptxprobe::report
