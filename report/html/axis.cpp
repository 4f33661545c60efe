#include "report/html/axis.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace ptxprobe::report {

Axis::Axis(uint32_t most, unsigned shift)
    : most_(most), shift_(shift), table_(std::bit_ceil(most) * 4, kFull) {}

uint32_t Axis::find_or_add(uint64_t bin) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  size_t at = bin * kGoldenRatio >> (64 - std::countr_zero(table_.size()));
  for (; table_[at] != kFull; at = (at + 1) & (table_.size() - 1)) {
    if (bins_[table_[at]] == bin) return last_ = table_[at];
  }
  if (bins_.size() == most_) return kFull;
  bins_.push_back(bin);
  return last_ = table_[at] = bins_.size() - 1;
}

std::vector<uint32_t> Axis::widen() {
  const std::vector<uint64_t> old = std::exchange(bins_, {});
  std::ranges::fill(table_, kFull);
  ++shift_;
  std::vector<uint32_t> slots(old.size());
  for (size_t i = 0; i < old.size(); ++i) slots[i] = find_or_add(old[i] >> 1);
  return slots;
}

std::vector<uint32_t> Axis::in_order() const {
  std::vector<uint32_t> slots(bins_.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::sort(slots, {}, [&](uint32_t slot) { return bins_[slot]; });
  return slots;
}

}  // namespace ptxprobe::report
