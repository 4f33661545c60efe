// Sums over two axes, in bounded memory.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "report/html/axis.h"

namespace ptxprobe::report {

/// A Cell has +=, by which cells merge when an axis runs out of bins, so totals stay exact. The
/// bins end up the narrowest that fit, whatever the order of the values.
template <class Cell>
class Grid {
 public:
  Grid(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {}

  /// Valid until the next call.
  Cell& at(uint64_t x, uint64_t y) {
    uint32_t column = x_.slot_of(x);
    for (; column == Axis::kFull; column = x_.slot_of(x)) widen_x();
    uint32_t row = y_.slot_of(y);
    for (; row == Axis::kFull; row = y_.slot_of(y)) widen_y();
    if (column >= columns_.size()) columns_.resize(column + 1);
    std::vector<Cell>& cells = columns_[column];
    if (row >= cells.size()) cells.resize(y_.size());
    return cells[row];
  }

  /// Merges columns until at most `most`, at least 2, are left.
  void limit_columns(uint32_t most) {
    while (x_.size() > most) widen_x();
  }

  const Axis& x() const { return x_; }
  const Axis& y() const { return y_; }
  /// Takes slots.
  Cell cell(uint32_t column, uint32_t row) const {
    return row < columns_[column].size() ? columns_[column][row] : Cell{};
  }

 private:
  void widen_x() {
    const std::vector<uint32_t> slots = x_.widen();
    std::vector<std::vector<Cell>> merged(x_.size());
    for (uint32_t column = 0; column < columns_.size(); ++column) {
      std::vector<Cell> from = std::move(columns_[column]);
      std::vector<Cell>& to = merged[slots[column]];
      if (from.size() > to.size()) from.swap(to);
      for (uint32_t row = 0; row < from.size(); ++row) to[row] += from[row];
    }
    columns_ = std::move(merged);
  }

  void widen_y() {
    const std::vector<uint32_t> slots = y_.widen();
    if (slots.size() == y_.size()) return;
    for (std::vector<Cell>& cells : columns_) {
      std::vector<Cell> merged(y_.size());
      for (uint32_t row = 0; row < cells.size(); ++row) merged[slots[row]] += cells[row];
      cells = std::move(merged);
    }
  }

  Axis x_;
  Axis y_;
  /// Events come roughly in the order of x, so the column in use stays in the cache.
  std::vector<std::vector<Cell>> columns_;
};

}  // namespace ptxprobe::report
