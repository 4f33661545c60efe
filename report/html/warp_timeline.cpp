#include "report/html/warp_timeline.h"

#include <algorithm>
#include <bit>

namespace ptxprobe::report {

WarpTimeline::Reader WarpTimeline::reader_for(const TimeCaptures& times,
                                              const collector::EmitterInfo& source) {
  const std::lock_guard lock(mutex_);
  return {.start = word_of(*source.emitter, times.begin),
          .end = word_of(*source.emitter, times.time),
          .sm = word_of(*source.emitter, times.sm),
          .kernel = names_.number_of(source.table->kernel)};
}

void WarpTimeline::take(const Reader& reader, const collector::Record& record) {
  const std::lock_guard lock(mutex_);
  if (!reader.start || !reader.end || !reader.sm) {
    ++not_drawn_;
    return;
  }
  Span warp{.begin = UINT64_MAX,
            .launch = record.launch,
            .name = reader.kernel,
            .details = {record.block[0], record.block[1], record.block[2], record.warp}};
  for (uint32_t rank = 0, count = std::popcount(record.lanes); rank < count; ++rank) {
    warp.begin = std::min(warp.begin, record.columns[*reader.start].at(rank));
    warp.end = std::max(warp.end, record.columns[*reader.end].at(rank));
  }
  const uint64_t sm = record.columns[*reader.sm].at(0);
  // A start of 0 is a variable that was never set, as when sampling left the entry out.
  if (warp.begin == 0 || warp.begin > warp.end || sm >= Spans::kMostRows) {
    ++not_drawn_;
    return;
  }
  warp.row = sm;
  warps_.add(warp);
  extend_launch(warp);
}

void WarpTimeline::extend_launch(const Span& warp) {
  if (last_launch_ == nullptr || last_launch_->launch != warp.launch) {
    if (launches_.size() == kMostLaunches && !launches_.contains(warp.launch)) {
      has_more_launches_ = true;
      return;
    }
    const Span launch{.begin = warp.begin, .launch = warp.launch, .name = warp.name};
    last_launch_ = &launches_.try_emplace(warp.launch, launch).first->second;
  }
  last_launch_->begin = std::min(last_launch_->begin, warp.begin);
  last_launch_->end = std::max(last_launch_->end, warp.end);
  ++last_launch_->details[0];
}

Json WarpTimeline::json(uint32_t share) {
  const std::lock_guard lock(mutex_);
  Spans launches(kMostLaunches);
  for (const auto& [number, launch] : launches_) launches.add(launch);
  return {{"names", names_.json()},
          {"warps", warps_.json(share)},
          {"launches", launches.json(share)},
          {"hasMoreLaunches", has_more_launches_},
          {"notDrawn", not_drawn_}};
}

}  // namespace ptxprobe::report
