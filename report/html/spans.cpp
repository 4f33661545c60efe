#include "report/html/spans.h"

#include <algorithm>
#include <tuple>

namespace ptxprobe::report {

void Spans::add(const Span& span) {
  ++count_;
  first_ = std::min(first_, span.begin);
  last_ = std::max(last_, span.end);
  if (span.begin >= cutoff_) return bin(span);
  kept_.push_back(span);
  if (kept_.size() >= 2 * most_kept_) keep_at_most(most_kept_);
}

void Spans::bin(const Span& span) {
  grid_.at(span.begin, span.row) += {.opened = 1, .times = -span.begin};
  grid_.at(span.end, span.row) += {.opened = UINT64_MAX, .times = span.end};
}

void Spans::keep_at_most(size_t most) {
  if (kept_.size() <= most) return;
  std::ranges::nth_element(kept_, kept_.begin() + most, {}, &Span::begin);
  cutoff_ = kept_[most].begin;
  for (const Span& span : kept_) {
    if (span.begin >= cutoff_) bin(span);
  }
  std::erase_if(kept_, [&](const Span& span) { return span.begin >= cutoff_; });
}

Json Spans::binned_rows(const std::vector<uint32_t>& columns) const {
  const uint64_t width = grid_.x().width();
  Json rows = Json::array();
  for (const uint32_t row : grid_.y().in_order()) {
    Json busy = Json::array();
    Json running = Json::array();
    uint64_t open = 0;
    for (const uint32_t column : columns) {
      const Cell cell = grid_.cell(column, row);
      busy.push_back(open * width + cell.opened * (grid_.x().start(column) + width) + cell.times);
      open += cell.opened;
      running.push_back(open);
    }
    rows.push_back(Json{{"row", grid_.y().start(row)}, {"busy", busy}, {"running", running}});
  }
  return rows;
}

Json Spans::json(uint32_t share) {
  keep_at_most(most_kept_ / share);
  grid_.limit_columns(std::max(kMostBins / share, 2U));
  const std::vector<uint32_t> columns = grid_.x().in_order();
  const uint64_t origin =
      columns.empty() ? first_ : std::min(first_, grid_.x().start(columns.front()));

  // Of two that begin together the longer comes first, so that nested spans stack.
  std::ranges::sort(kept_, {}, [](const Span& span) {
    return std::tuple(span.begin, ~span.end, span.row, span.launch, span.details);
  });
  Json kept = Json::array();
  for (const Span& span : kept_) {
    kept.insert(kept.end(),
                {span.begin - origin, span.end - span.begin, span.row, span.name, span.launch});
    for (const uint64_t detail : span.details) kept.push_back(detail);
  }
  Json bins = Json::array();
  for (const uint32_t column : columns) bins.push_back(grid_.x().start(column) - origin);
  return {{"count", count_},
          {"origin", exact(origin)},
          {"first", first_ - origin},
          {"last", count_ == 0 ? 0 : last_ - origin},
          {"cutoff", columns.empty() ? Json() : Json(cutoff_ - origin)},
          {"kept", std::move(kept)},
          {"width", grid_.x().width()},
          {"bins", bins},
          {"rows", binned_rows(columns)}};
}

}  // namespace ptxprobe::report
