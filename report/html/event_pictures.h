// Takes one spec's events, in one pass, to the pictures and counts that the page shows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "report/html/heat_map.h"
#include "report/html/warp_timeline.h"
#include "results/probe_tables.h"

namespace ptxprobe::report {

template <class Picture>
struct Drawn {
  uint32_t probe = 0;
  collector::Origin origin;
  std::unique_ptr<Picture> picture;
};

/// But for open(), it must not be used while a sink is.
class EventPictures {
 public:
  /// Of each kind. There is one for each probe that suits it, on each device of each process.
  static constexpr size_t kMostPictures = 16;

  /// Both must outlive this, and this its sinks.
  EventPictures(const probes::Spec& spec, const Allocations& allocations);

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin);

  const std::vector<Drawn<WarpTimeline>>& timelines() const { return timelines_; }
  const std::vector<Drawn<HeatMap>>& heat_maps() const { return heat_maps_; }
  /// Whether there was no room for some picture.
  bool has_more() const { return has_more_; }

  LineCounts events_by_line(size_t probe) const;

 private:
  class Sink;

  /// Null if there is no room. Under the mutex.
  template <class Picture, class... Arguments>
  Picture* find_or_add(std::vector<Drawn<Picture>>& all, uint32_t probe,
                       const collector::Origin& origin, const Arguments&... arguments);

  const probes::Spec& spec_;
  const Allocations& allocations_;

  std::mutex mutex_;
  std::vector<std::map<Location, uint64_t>> events_;  ///< By probe.
  std::vector<Drawn<WarpTimeline>> timelines_;
  std::vector<Drawn<HeatMap>> heat_maps_;
  bool has_more_ = false;
};

}  // namespace ptxprobe::report
