// Spans of time on the rows of a timeline, in bounded memory.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "report/html/grid.h"
#include "report/html/page_json.h"

namespace ptxprobe::report {

struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;  ///< Not before `begin`.
  uint64_t launch = 0;
  uint32_t row = 0;  ///< Below Spans::kMostRows.
  uint32_t name = 0;
  std::array<uint64_t, 5> details = {};  ///< For the tooltip.
};

/// Keeps the spans that begin first, one by one. Of the rest it keeps how busy they made each row
/// in each bin of time, at a cost that does not depend on their length.
class Spans {
 public:
  static constexpr uint32_t kMostRows = 512;
  static constexpr uint32_t kMostBins = 2048;

  explicit Spans(size_t most_kept) : most_kept_(most_kept) {}

  void add(const Span& span);

  /// Keeps one `share`-th of the detail from now on, and returns, with times counted from `origin`:
  ///   kept: begin, length, row, name, launch and the details of each, as one flat array;
  ///   bins: the start of each bin in which a binned span begins or ends;
  ///   rows: for each bin, the time that binned spans spent in it and how many go on after it.
  Json json(uint32_t share);

 private:
  /// Sums wrap, and the differences that are taken of them come out right.
  struct Cell {
    uint64_t opened = 0;  ///< Beginnings less ends.
    uint64_t times = 0;   ///< The times of ends less those of beginnings.

    void operator+=(const Cell& more) {
      opened += more.opened;
      times += more.times;
    }
  };

  void bin(const Span& span);
  void keep_at_most(size_t most);
  Json binned_rows(const std::vector<uint32_t>& columns) const;

  size_t most_kept_;
  uint64_t count_ = 0;
  uint64_t first_ = UINT64_MAX;
  uint64_t last_ = 0;
  uint64_t cutoff_ = UINT64_MAX;  ///< Exactly the spans that begin before it are kept.
  std::vector<Span> kept_;
  Grid<Cell> grid_{Axis(kMostBins, 0), Axis(kMostRows, 0)};
};

}  // namespace ptxprobe::report
