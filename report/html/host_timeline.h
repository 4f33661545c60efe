// Phases, the program's calls and the GPU's work for them, as tracks of a timeline.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "report/html/spans.h"
#include "results/host/host_totals.h"
#include "results/timeline.h"

namespace ptxprobe::report {

/// Thread-safe. A span's details are the name of its kind, that of its phase, that of its shape or
/// direction, and its bytes.
class HostTimeline {
 public:
  static constexpr size_t kMostSpans = 50'000;  ///< That each layer keeps one by one.

  void add(const collector::Origin& origin, const abi::HostEvent& event);

  /// `devices` give the clocks.
  Json json(const std::vector<TimeSpent>& devices);

 private:
  /// Each is binned on its own, so a million calls don't cost the few phases their names.
  struct Layer {
    std::map<Track, uint32_t> rows;
    Spans spans{kMostSpans};
  };

  static Json layer_json(Layer& layer);

  std::mutex mutex_;
  Names names_;
  Layer phases_;
  Layer calls_;
  Layer gpu_work_;

  uint64_t not_drawn_ = 0;
};

}  // namespace ptxprobe::report
