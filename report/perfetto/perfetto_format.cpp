// Results as a timeline for Perfetto.
#include <fmt/ranges.h>

#include <atomic>
#include <bit>

#include "report/formats.h"
#include "report/perfetto/run_tracks.h"
#include "results/cell_text.h"
#include "results/probe_exports.h"
#include "results/timeline.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

/// How one probe's events go on the timeline.
struct ProbeLayout {
  TimeCaptures times;
  std::vector<std::string> arguments;  ///< A name for each capture.
  std::atomic<uint64_t> unplaced = 0;  ///< Events that have no time.
};
using SpecLayout = std::vector<ProbeLayout>;

class TimedEvents : public collector::RecordSink {
 public:
  TimedEvents(const probes::Spec& spec, uint64_t number, SpecLayout& layouts, RunTracks& tracks,
              collector::Origin origin)
      : spec_(spec),
        number_(number),
        layouts_(layouts),
        tracks_(tracks),
        origin_(std::move(origin)) {}

  void take(const collector::Record& record) override {
    ProbeLayout& layout = layouts_.at(record.site().probe);
    if (!layout.times.time) {
      layout.unplaced += std::popcount(record.lanes);
      return;
    }
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
      place(record, rank, std::countr_zero(lanes), layout);
    }
  }

 private:
  void place(const collector::Record& record, uint32_t rank, uint64_t lane, ProbeLayout& layout) {
    const probes::Probe& probe = spec_.probes[record.site().probe];
    const std::vector<Value> cells = capture_cells(probe, record, rank);
    const auto number_at = [&](std::optional<size_t> capture) {
      return capture ? as_natural(cells[*capture]) : std::nullopt;
    };
    // A variable that has not been set is 0.
    const uint64_t time = number_at(layout.times.time).value_or(0);
    const uint64_t begin = number_at(layout.times.begin).value_or(0);
    if (time == 0) {
      ++layout.unplaced;
      return;
    }
    const std::string& kernel = record.source->table->kernel;
    const bool is_warp = probe.at == probes::AttachSet{probes::AttachPoint::WarpExit};
    EventDetails details(is_warp ? "warp" : "event", is_warp ? kernel : probe.name);
    details.add("spec", number_).add("kernel", kernel).add("launch", record.launch);
    details.add("site", uint64_t{record.site().id});
    details.add("block", fmt::format("{}", fmt::join(record.block, ", ")));
    details.add("warp", uint64_t{record.warp}).add("lane", lane);
    for (size_t i = 0; i < cells.size(); ++i) details.add(layout.arguments[i], cells[i]);
    tracks_.add(origin_,
                {probe.name, kernel, record.launch, number_at(layout.times.sm),
                 begin != 0 && begin <= time ? std::optional(begin) : std::nullopt, time},
                details);
  }

  const probes::Spec& spec_;
  uint64_t number_;
  SpecLayout& layouts_;
  RunTracks& tracks_;
  collector::Origin origin_;
};

class PerfettoFormat : public Format {
 public:
  explicit PerfettoFormat(Output& output) : output_(output) {}

  OpenSink add_spec(const probes::Spec& spec, uint32_t number,
                    const Allocations& /*allocations*/) override {
    const auto layouts = std::make_shared<SpecLayout>(spec.probes.size());
    for (size_t i = 0; i < spec.probes.size(); ++i) {
      (*layouts)[i].times = TimeCaptures::of(spec, spec.probes[i]);
      UniqueNames names = {"spec", "kernel", "launch", "site", "block", "warp", "lane"};
      for (const probes::NamedExpr& capture : spec.probes[i].captures) {
        (*layouts)[i].arguments.push_back(names.take(capture.name));
      }
    }
    layouts_.add(number, layouts);
    return [this, &spec, number, layouts](const collector::Origin& origin) {
      return std::make_unique<TimedEvents>(spec, number, *layouts, tracks_, origin);
    };
  }

  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& /*allocation*/) override {
    tracks_.add(origin, event);
  }

  void add_measurement(const collector::Origin& origin,
                       const abi::Measurement& measurement) override {
    tracks_.add(origin, measurement);
  }

  void write_replaced(const SpecResults& spec) override {
    for (size_t i = 0; i < spec.probes.size(); ++i) {
      const ProbeResults& probe = spec.probes[i];
      const auto add = [&](const char* heading, const std::string& message, const char* name,
                           uint64_t value) {
        EventDetails details("result", message);
        details.add("spec", to_value(spec.number)).add("probe", probe.name).add(name, value);
        tracks_.add_result(heading, std::move(details));
      };
      uint64_t rank = 0;
      for (const Finding& finding : probe.findings)
        add("Findings", finding.message, "rank", ++rank);
      if (const uint64_t unplaced = layouts_.at(spec.number)->at(i).unplaced) {
        const std::string message =
            fmt::format("{} of probe '{}' {} not on the timeline: capture `time` to place events",
                        counted(unplaced, "event"), probe.name, unplaced == 1 ? "is" : "are");
        print_notice("warning: " + message);
        add("Warnings", message, "unplaced", unplaced);
      }
    }
  }

  void write_snapshot(const Results& /*so_far*/) override {}

  void finish(const Results& results) override {
    for (const SpecResults& spec : unwritten_specs(results)) write_replaced(spec);
    for (const Table& table : results.tables) {
      if (!table.name.empty() && table.group != Table::Group::Host) add_rows(table);
    }
    tracks_.write(results.host.devices, output_);
  }

 private:
  /// Each row is a slice: people's columns are its name, and programs' its arguments.
  void add_rows(const Table& table) {
    std::string heading = table.name == "finding" ? "findings" : table.name;
    heading[0] = static_cast<char>(std::toupper(heading[0]));
    for (const Table::Row& row : table.rows) {
      const Table one{.columns = table.columns, .rows = {row}};
      const Table shown = one.for_people(1);
      EventDetails details("result", shown.columns.size() == 1 ? column_text(shown, 0).at(0)
                                                               : row_label(shown, " ", ", "));
      for (size_t i = 0; i < row.cells.size(); ++i) {
        if (!table.columns[i].name.empty()) details.add(table.columns[i].name, row.cells[i]);
      }
      tracks_.add_result(heading, std::move(details));
    }
  }

  Output& output_;
  RunTracks tracks_;
  BySpec<SpecLayout> layouts_;
};

}  // namespace

std::unique_ptr<Format> make_perfetto_format(Output& output) {
  return std::make_unique<PerfettoFormat>(output);
}

}  // namespace ptxprobe::report
