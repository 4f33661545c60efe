// Results as one page that needs no network.
#include <deque>
#include <mutex>

#include "report/formats.h"
#include "report/html/event_pictures.h"
#include "report/html/flame_graph.h"
#include "report/html/host_timeline.h"
#include "report/html/page_profile.h"
#include "report/html/page_results.h"
#include "report/html/source_file.h"
#include "support/terminal.h"

namespace ptxprobe::report {
namespace {

/// Specs that --watch or `ctl` replaced could otherwise make the page any size.
constexpr size_t kMostPictureBytes = size_t{48} << 20;

class HtmlFormat : public Format {
 public:
  explicit HtmlFormat(Output& output) : output_(output) {}

  bool shows_first_events() const override { return true; }

  OpenSink add_spec(const probes::Spec& spec, uint32_t number,
                    const Allocations& allocations) override {
    const auto events = std::make_shared<EventPictures>(spec, allocations);
    events_.add(number, events);
    return [events](const collector::Origin& origin) { return events->open(origin); };
  }

  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& /*allocation*/) override {
    host_timeline_.add(origin, event);
  }

  void write_replaced(const SpecResults& spec) override {
    const std::shared_ptr<EventPictures> events = events_.at(spec.number);
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < spec.probes.size(); ++i) {
      const bool is_unused = spec.probes[i].is_evidence && spec.probes[i].sites == 0;
      if (!spec.probes[i].has_output() || is_unused) continue;
      probes_.push_back(probe_json(spec, spec.probes[i]));
      LineCounts counts = counts_by_line(spec.probes[i]);
      if (counts.values.empty()) counts = events->events_by_line(i);
      if (!spec.is_only) counts.probe += " (spec " + std::to_string(spec.number) + ')';
      if (!counts.values.empty() && !spec.probes[i].is_evidence)
        line_counts_.push_back(std::move(counts));
    }
    for (const Table& table : last_event_tables(spec)) last_events_.push_back(table_json(table));
    add_pictures("timelines", events->timelines(), spec);
    add_pictures("heatMaps", events->heat_maps(), spec);
    has_more_pictures_ |= events->has_more();
  }

  void write_snapshot(const Results& /*so_far*/) override {
    std::call_once(snapshot_noticed_, print_notice,
                   "--format html has no snapshots: the page is written when the run ends");
  }

  void finish(const Results& results) override {
    for (const SpecResults& spec : unwritten_specs(results)) write_replaced(spec);
    std::ranges::move(stalls_by_line(results), std::back_inserter(line_counts_));
    std::ranges::move(gains_by_line(results), std::back_inserter(line_counts_));
    Json data = {{"results", run_json(results)},
                 {"verdict", verdict_json(results)},
                 {"roofline", roofline_json(results)},
                 {"probes", probes_},
                 {"lastEvents", last_events_},
                 {"sources", sources_json(line_counts_)},
                 {"flameGraph", flame_graph_json(results)},
                 {"hasMorePictures", has_more_pictures_},
                 {"hostTimeline", host_timeline_.json(results.host.devices)},
                 {"timelines", Json::array()},
                 {"heatMaps", Json::array()}};
    for (Picture& picture : pictures_) data[picture.list].push_back(std::move(picture.json));
    output_.write(page_with(std::move(data)));
  }

 private:
  struct Picture {
    const char* list;
    size_t bytes;
    Json json;
  };

  /// Pictures of one kind share the detail that one alone would have.
  template <class Kind>
  void add_pictures(const char* list, const std::vector<Drawn<Kind>>& all,
                    const SpecResults& spec) {
    for (const Drawn<Kind>& drawn : all) {
      Json json = drawn.picture->json(all.size());
      json.update({{"probe", spec.probes[drawn.probe].name},
                   {"spec", spec.number},
                   {"origin", origin_json(drawn.origin)}});
      pictures_.push_back({list, json_text(json).size(), std::move(json)});
      picture_bytes_ += pictures_.back().bytes;
    }
    for (; picture_bytes_ > kMostPictureBytes; pictures_.pop_front()) {
      picture_bytes_ -= pictures_.front().bytes;
      has_more_pictures_ = true;
    }
  }

  Output& output_;
  HostTimeline host_timeline_;
  BySpec<EventPictures> events_;
  std::once_flag snapshot_noticed_;

  std::mutex mutex_;  ///< For what the specs have left for the page.
  Json probes_ = Json::array();
  Json last_events_ = Json::array();
  std::vector<LineCounts> line_counts_;
  std::deque<Picture> pictures_;
  size_t picture_bytes_ = 0;
  bool has_more_pictures_ = false;
};

}  // namespace

std::unique_ptr<Format> make_html_format(Output& output) {
  return std::make_unique<HtmlFormat>(output);
}

}  // namespace ptxprobe::report
