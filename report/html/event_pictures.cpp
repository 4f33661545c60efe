#include "report/html/event_pictures.h"

#include <bit>
#include <unordered_map>
#include <utility>

namespace ptxprobe::report {

template <class Picture, class... Arguments>
Picture* EventPictures::find_or_add(std::vector<Drawn<Picture>>& all, uint32_t probe,
                                    const collector::Origin& origin,
                                    const Arguments&... arguments) {
  for (const Drawn<Picture>& drawn : all) {
    if (drawn.probe == probe && drawn.origin == origin) return drawn.picture.get();
  }
  if (all.size() == kMostPictures) {
    has_more_ = true;
    return nullptr;
  }
  all.push_back({probe, origin, std::make_unique<Picture>(arguments...)});
  return all.back().picture.get();
}

class EventPictures::Sink : public collector::RecordSink {
 public:
  Sink(EventPictures& owner, collector::Origin origin)
      : owner_(owner), origin_(std::move(origin)) {}

  void take(const collector::Record& record) override {
    Route& route = route_for(*record.source);
    if (route.events == 0) unflushed_.push_back(&route);
    route.events += std::popcount(record.lanes);
    if (route.timeline != nullptr) route.timeline->take(route.timeline_reader, record);
    if (route.heat_map != nullptr) route.heat_map->take(route.heat_map_reader, record);
  }

  void flush() override {
    const std::lock_guard lock(owner_.mutex_);
    for (Route* route : unflushed_) *route->line_events += std::exchange(route->events, 0);
    unflushed_.clear();
  }

  void forget() override { routes_.clear(); }

 private:
  /// Where one emitter's records go.
  struct Route {
    uint64_t events = 0;  ///< Since the last flush.
    uint64_t* line_events = nullptr;
    WarpTimeline* timeline = nullptr;
    WarpTimeline::Reader timeline_reader;
    HeatMap* heat_map = nullptr;
    HeatMap::Reader heat_map_reader;
  };

  Route& route_for(const collector::EmitterInfo& source) {
    const auto [entry, is_new] = routes_.try_emplace(source.number);
    Route& route = entry->second;
    if (!is_new) return route;
    const abi::Site& site = source.emitter->site;
    const probes::Probe& probe = owner_.spec_.probes.at(site.probe);
    const std::lock_guard lock(owner_.mutex_);
    route.line_events =
        &owner_.events_[site.probe][Location::of(source.table->kernel, site).whole_line()];
    const TimeCaptures times = TimeCaptures::of(owner_.spec_, probe);
    if (WarpTimeline::suits(times)) {
      route.timeline = owner_.find_or_add(owner_.timelines_, site.probe, origin_);
    }
    if (HeatMap::suits(probe)) {
      route.heat_map = owner_.find_or_add(owner_.heat_maps_, site.probe, origin_, probe, origin_,
                                          owner_.allocations_);
    }
    if (route.timeline != nullptr)
      route.timeline_reader = route.timeline->reader_for(times, source);
    if (route.heat_map != nullptr)
      route.heat_map_reader = route.heat_map->reader_for(probe, source);
    return route;
  }

  EventPictures& owner_;
  collector::Origin origin_;

  std::unordered_map<uint32_t, Route> routes_;  ///< By emitter.
  std::vector<Route*> unflushed_;
};

EventPictures::EventPictures(const probes::Spec& spec, const Allocations& allocations)
    : spec_(spec),
      allocations_(allocations),

      events_(spec.probes.size()) {}

std::unique_ptr<collector::RecordSink> EventPictures::open(collector::Origin origin) {
  return std::make_unique<Sink>(*this, std::move(origin));
}

LineCounts EventPictures::events_by_line(size_t probe) const {
  LineCounts counts{.probe = spec_.probes.at(probe).name, .unit = "events"};
  for (const auto& [place, events] : events_[probe]) counts.values[place] = events;
  return counts;
}

}  // namespace ptxprobe::report
