// When and on which SM the warps of one probe ran, on one device of one process.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "report/html/spans.h"
#include "results/timeline.h"

namespace ptxprobe::report {

/// Thread-safe. A record is one span, from its lanes' earliest start to their latest end.
class WarpTimeline {
 public:
  static constexpr size_t kMostWarps = 100'000;  ///< That are kept one by one.
  static constexpr size_t kMostLaunches = 20'000;

  /// How to read one emitter's records.
  struct Reader {
    std::optional<uint32_t> start, end, sm;
    uint32_t kernel = 0;
  };

  static bool suits(const TimeCaptures& times) { return times.begin && times.sm; }

  Reader reader_for(const TimeCaptures& times, const collector::EmitterInfo& source);
  void take(const Reader& reader, const collector::Record& record);
  /// With one `share`-th of the detail.
  Json json(uint32_t share);

 private:
  void extend_launch(const Span& warp);

  std::mutex mutex_;
  Names names_;
  Spans warps_{kMostWarps};
  std::map<uint64_t, Span> launches_;
  Span* last_launch_ = nullptr;
  bool has_more_launches_ = false;
  uint64_t not_drawn_ = 0;
};

}  // namespace ptxprobe::report
