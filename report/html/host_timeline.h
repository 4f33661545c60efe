// Phases, the program's calls and the GPU's work for them, as tracks of a timeline.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "report/html/spans.h"
#include "runtime/collector/host_sink.h"

namespace ptxprobe::cli::html {

/// Thread-safe. A span's details are the name of its kind, that of its phase, that of its shape or
/// direction, and its bytes.
class HostTimeline : public collector::HostSink {
 public:
  static constexpr size_t kMostSpans = 50'000;  ///< That each layer keeps one by one.

  void take(const collector::Origin& origin, const abi::HostEvent& event) override;
  void align(const collector::Origin& origin, const abi::ClockAlignment& clock) override;

  Json json();

 private:
  /// Host, process, and then a thread, or a device and a stream.
  using Track = std::tuple<std::string, uint32_t, uint32_t, uint64_t>;

  /// Each is binned on its own, so a million calls don't cost the few phases their names.
  struct Layer {
    std::map<Track, uint32_t> rows;
    Spans spans{kMostSpans};
  };

  void add(Layer& layer, const Track& track, Span span);
  static Json layer_json(Layer& layer);

  std::mutex mutex_;
  Names names_;
  Layer phases_;
  Layer calls_;
  Layer gpu_work_;
  std::map<std::tuple<std::string, uint32_t, uint32_t>, abi::ClockAlignment> clocks_;
  uint64_t not_drawn_ = 0;
};

}  // namespace ptxprobe::cli::html
