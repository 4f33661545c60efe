#include "report/html/html_report.h"

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>

#include "report/host/host_summary.h"
#include "report/html/event_pictures.h"
#include "report/html/host_timeline.h"
#include "report/html/page.h"
#include "report/html/probe_tables.h"
#include "report/html/run_totals.h"

namespace ptxprobe::cli {
namespace html {
namespace {

/// Specs that --watch or `ctl` replaced could otherwise make the page any size.
constexpr size_t kMostPictureBytes = size_t{48} << 20;

/// What the specs that have ended left for the page.
struct Contents {
  struct Picture {
    bool is_timeline = false;
    Json json;
  };

  std::mutex mutex;
  Array probes;
  std::vector<std::string> last_events;  ///< The lines of the flight recorder's text.
  std::vector<LineCounts> line_counts;
  std::deque<Picture> pictures;
  size_t picture_bytes = 0;
  bool has_more_pictures = false;
  /// Each adds a spec's partial results. Those of a snapshot are dropped, but those that finish()
  /// finds here are all that a damaged trace has.
  std::map<const SpecReport*, std::function<void()>> partial;

  /// Pictures of one kind share the detail that one alone would have.
  template <class Kind>
  void add(const std::vector<Drawn<Kind>>& all, const probes::Spec& spec, uint32_t number) {
    for (const Drawn<Kind>& drawn : all) {
      pictures.push_back(
          {std::is_same_v<Kind, WarpTimeline>, drawn.picture->json(all.size())
                                                   .set("probe", spec.probes[drawn.probe].name)
                                                   .set("spec", number)
                                                   .set("origin", drawn.origin)});
      picture_bytes += pictures.back().json.text.size();
    }
    for (; picture_bytes > kMostPictureBytes; pictures.pop_front()) {
      picture_bytes -= pictures.front().json.text.size();
      has_more_pictures = true;
    }
  }
};

class HtmlSpecReport : public SpecReport {
 public:
  HtmlSpecReport(const probes::Spec& spec, const Allocations& allocations, Contents& contents)
      : spec_(spec), events_(spec, allocations), contents_(contents) {}

  ~HtmlSpecReport() override {
    const std::lock_guard lock(contents_.mutex);
    contents_.partial.erase(this);
  }

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return events_.open(std::move(origin));
  }

  /// The page mixes all specs in each of its sections, so nothing is returned as text.
  Sections render(const SpecResults& results) override {
    const std::lock_guard lock(contents_.mutex);
    if (results.is_partial) {
      contents_.partial[this] = [this, results] { add(results); };
    } else {
      contents_.partial.erase(this);
      add(results);
    }
    return {};
  }

 private:
  /// Under the mutex, when no sink is in use.
  void add(const SpecResults& results) {
    const uint32_t number = results.summary.number;
    for (size_t i = 0; i < spec_.probes.size(); ++i) {
      const probes::Probe& probe = spec_.probes[i];
      if (!probe.emits_events() && probe.aggregates.empty()) continue;  // It only sets variables.
      const ProbeResult& result = results.probes.at(i);
      contents_.probes.add(
          probe_json(probe, result, events_.first_events(i)).set("spec", number).set("index", i));
      LineCounts counts = counts_by_line(probe, result.rows);
      if (counts.values.empty()) counts = events_.events_by_line(i);
      if (counts.values.empty()) continue;
      if (!results.is_only) counts.probe += " (spec " + std::to_string(number) + ')';
      contents_.line_counts.push_back(std::move(counts));
    }
    contents_.add(events_.timelines(), spec_, number);
    contents_.add(events_.heat_maps(), spec_, number);
    contents_.has_more_pictures |= events_.has_more();
  }

  const probes::Spec& spec_;
  EventPictures events_;
  Contents& contents_;
};

class HtmlReport : public Report, collector::HostSink {
 public:
  explicit HtmlReport(Output& output) : output_(output) {}

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t /*number*/) override {
    return std::make_unique<HtmlSpecReport>(spec, summary_.allocations(), contents_);
  }

  collector::HostSink* host_sink() override { return this; }

  void write(const Sections& sections) override {
    const std::lock_guard lock(contents_.mutex);
    std::istringstream lines(sections.findings);
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty() || !contents_.last_events.empty()) contents_.last_events.push_back(line);
    }
  }

  void write_snapshot(const Sections& /*sections*/, const Status& /*status*/) override {
    std::call_once(snapshot_noticed_, print_notice,
                   "--format html has no snapshots: the page is written when the run ends");
    const std::lock_guard lock(contents_.mutex);
    contents_.partial.clear();
  }

  void finish(const Sections& sections, const Results& results) override {
    write(sections);
    const std::lock_guard lock(contents_.mutex);
    for (const auto& [spec, add] : contents_.partial) add();
    Array timelines;
    Array heat_maps;
    for (const Contents::Picture& picture : contents_.pictures) {
      (picture.is_timeline ? timelines : heat_maps).add(picture.json);
    }
    output_.write(page_with(Object()
                                .set("results", results_json(results))
                                .set("probes", contents_.probes)
                                .set("lastEvents", Array(contents_.last_events))
                                .set("sources", sources_json(contents_.line_counts))
                                .set("timelines", timelines)
                                .set("heatMaps", heat_maps)
                                .set("hasMorePictures", flag(contents_.has_more_pictures))
                                .set("hostTimeline", timeline_.json())
                                .set("hostTotals", host_totals_json(summary_.totals()))));
  }

 private:
  void take(const collector::Origin& origin, const abi::HostEvent& event) override {
    summary_.take(origin, event);
    timeline_.take(origin, event);
  }

  void align(const collector::Origin& origin, const abi::ClockAlignment& clock) override {
    summary_.align(origin, clock);
    timeline_.align(origin, clock);
  }

  Output& output_;
  HostSummary summary_;
  HostTimeline timeline_;
  Contents contents_;
  std::once_flag snapshot_noticed_;
};

}  // namespace
}  // namespace html

std::unique_ptr<Report> make_html_report(Output& output) {
  return std::make_unique<html::HtmlReport>(output);
}

}  // namespace ptxprobe::cli
