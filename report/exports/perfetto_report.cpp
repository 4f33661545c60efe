// Results as a timeline for Perfetto.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "report/exports/event_cells.h"
#include "report/exports/exports.h"
#include "report/exports/run_timeline.h"
#include "report/exports/unconfirmed.h"
#include "report/text_summary.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace exports {
namespace {

using probes::Field;
using Text = std::string_view;

/// Whether it is a variable that is only ever set to `time`.
bool is_saved_time(const probes::Spec& spec, const probes::Expr& expr) {
  if (expr.kind != probes::ExprKind::Variable) return false;
  bool is_set = false;
  for (const probes::Probe& probe : spec.probes) {
    for (const probes::Assignment& set : probe.sets) {
      if (set.variable != expr.index) continue;
      const bool is_widened =
          calls(set.expr, probes::Function::ToU64) || calls(set.expr, probes::Function::ToS64);
      if (!is_field(is_widened ? set.expr.operands.at(0) : set.expr, Field::Time)) return false;
      is_set = true;
    }
  }
  return is_set;
}

/// Which of a probe's captures say when and where its events are.
struct Placing {
  std::optional<size_t> time;
  std::optional<size_t> begin;
  std::optional<size_t> sm;
  std::vector<std::string> names;  ///< Of all captures, as arguments.
  std::atomic<uint64_t> unplaced = 0;

  void find(const probes::Spec& spec, const probes::Probe& probe) {
    UniqueNames taken;
    for (const char* fixed : {"spec", "kernel", "launch", "site", "block", "warp", "lane"}) {
      taken.take(fixed);
    }
    names.reserve(probe.captures.size());
    for (size_t i = 0; i < probe.captures.size(); ++i) {
      const probes::Expr& expr = probe.captures[i].expr;
      if (!time && is_field(expr, Field::Time)) time = i;
      if (!begin && is_saved_time(spec, expr)) begin = i;
      if (!sm && is_field(expr, Field::Sm)) sm = i;
      names.push_back(taken.take(probe.captures[i].name));
    }
    if (!time) time = std::exchange(begin, std::nullopt);
  }
};

/// The capture, if there is one and it is an integer from 0 to 2^63 - 1.
std::optional<uint64_t> number_at(const std::vector<Cell>& cells, std::optional<size_t> capture) {
  if (!capture) return {};
  const Cell& cell = cells[*capture];
  if (const auto* natural = std::get_if<uint64_t>(&cell); natural && *natural <= INT64_MAX) {
    return *natural;
  }
  if (const auto* integer = std::get_if<int64_t>(&cell); integer && *integer >= 0) return *integer;
  return {};
}

class TimedEvents : public collector::RecordSink {
 public:
  TimedEvents(const probes::Spec& spec, uint64_t number, std::vector<Placing>& placings,
              RunTimeline& timeline, collector::Origin origin)
      : spec_(spec),
        number_(number),
        placings_(placings),
        timeline_(timeline),
        origin_(std::move(origin)) {}

  void take(const collector::Record& record) override {
    Placing& placing = placings_.at(record.site().probe);
    if (!placing.time) {
      placing.unplaced += std::popcount(record.lanes);
      return;
    }
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
      place(record, rank, std::countr_zero(lanes), placing);
    }
  }

  void flush() override {}

 private:
  void place(const collector::Record& record, uint32_t rank, uint64_t lane, Placing& placing) {
    const probes::Probe& probe = spec_.probes[record.site().probe];
    reader_.clear();
    const std::vector<Cell>& cells = reader_.read(probe, record, rank);
    // A variable that has not been set is 0.
    const uint64_t time = number_at(cells, placing.time).value_or(0);
    const uint64_t begin = number_at(cells, placing.begin).value_or(0);
    if (time == 0) {
      ++placing.unplaced;
      return;
    }
    const std::string& kernel = record.source->table->kernel;
    const bool is_warp = probe.at == probes::AttachSet{probes::AttachPoint::WarpExit};
    const std::string block = fmt::format("{}", fmt::join(record.block, ", "));
    EventDetails details(is_warp ? "warp" : "event", is_warp ? kernel : probe.name);
    details.add("spec", number_).add("kernel", Text(kernel)).add("launch", record.launch);
    details.add("site", uint64_t{record.site().id}).add("block", Text(block));
    details.add("warp", uint64_t{record.warp}).add("lane", lane);
    for (size_t i = 0; i < cells.size(); ++i) details.add(placing.names[i], cells[i]);
    timeline_.add(origin_,
                  {probe.name, kernel, record.launch, number_at(cells, placing.sm),
                   begin != 0 && begin <= time ? std::optional(begin) : std::nullopt, time},
                  details);
  }

  const probes::Spec& spec_;
  uint64_t number_;
  std::vector<Placing>& placings_;
  RunTimeline& timeline_;
  collector::Origin origin_;
  EventCells reader_;
};

/// What is said of a spec under "Results".
struct Remark {
  const char* heading;
  EventDetails details;
  std::string warning;  ///< For stderr, if any.

  void add_to(RunTimeline& timeline) const {
    if (!warning.empty()) print_notice("warning: " + warning);
    timeline.add_result(heading, details);
  }
};

class PerfettoSpecReport : public SpecReport {
 public:
  PerfettoSpecReport(const probes::Spec& spec, uint32_t number, RunTimeline& timeline,
                     Unconfirmed<Remark>& partial)
      : spec_(spec),
        number_(number),
        timeline_(timeline),
        partial_(partial),
        placings_(spec.probes.size()) {
    for (size_t i = 0; i < placings_.size(); ++i) placings_[i].find(spec, spec.probes[i]);
  }

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return std::make_unique<TimedEvents>(spec_, number_, placings_, timeline_, std::move(origin));
  }

  Sections render(const SpecResults& results) override {
    const auto add = [&](Remark remark) {
      if (results.is_partial) {
        partial_.keep(std::move(remark));
      } else {
        remark.add_to(timeline_);
      }
    };
    for (size_t i = 0; i < placings_.size(); ++i) {
      const Text probe = spec_.probes[i].name;
      uint64_t rank = 0;
      for (const probes::FindingRule& finding : results.probes.at(i).findings.top) {
        EventDetails details("result", finding.message);
        details.add("spec", number_).add("probe", probe).add("rank", ++rank);
        add({"Findings", std::move(details)});
      }
      if (const uint64_t unplaced = placings_[i].unplaced) {
        const std::string message =
            fmt::format("{} of probe '{}' {} not on the timeline: capture `time` to place events",
                        counted(unplaced, "event"), probe, unplaced == 1 ? "is" : "are");
        EventDetails details("result", message);
        details.add("spec", number_).add("probe", probe).add("unplaced", unplaced);
        add({"Warnings", std::move(details), message});
      }
    }
    return {};
  }

 private:
  const probes::Spec& spec_;
  uint64_t number_;
  RunTimeline& timeline_;
  Unconfirmed<Remark>& partial_;
  std::vector<Placing> placings_;  ///< As the spec's probes.
};

EventDetails summary_details(const Results& results) {
  EventDetails details("result", fmt::format("{}; {}, {} lost", launch_totals(results),
                                             counted(results.delivered, "event"), results.lost));
  details.add("launches_probed", results.launches_probed);
  details.add("launches_skipped", results.launches_skipped);
  details.add("delivered", results.delivered).add("lost", results.lost);
  details.add("complete", results.gaps.empty()).add("stopped", results.stopped);
  details.add("trace", text_or_null(results.trace));
  return details;
}

EventDetails probe_details(const ProbeSummary& probe, uint64_t spec) {
  const std::string rates = fmt::format("{}", fmt::join(probe.rates_used, ", "));
  EventDetails details(
      "result", fmt::format("{}: {}, {} lost{}", probe.name, counted(probe.delivered, "event"),
                            probe.lost, probe.was_sampled() ? ", sampled 1 in " + rates : ""));
  details.add("spec", spec).add("probe", Text(probe.name)).add("sites", probe.sites);
  details.add("delivered", probe.delivered).add("lost", probe.lost);
  details.add("sample_rates", Text(rates));
  details.add("overflow", probe.overflow).add("unclosed", probe.unclosed);
  details.add("limit_reached", probe.limit_reached());
  details.add("findings_omitted", probe.findings_omitted);
  return details;
}

EventDetails skipped_details(const SkippedKernel& skipped) {
  const abi::OutcomeInfo& info = abi::describe(skipped.outcome);
  EventDetails details("result", fmt::format("{}: {}", skipped.kernel, info.explanation));
  details.add("kernel", Text(skipped.kernel)).add("launches", skipped.launches);
  details.add("reason", info.name).add("hint", info.remedy);
  details.add("detail", text_or_null(skipped.detail));
  return details;
}

class PerfettoReport : public Report {
 public:
  explicit PerfettoReport(Output& output) : output_(output) {}

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t number) override {
    return std::make_unique<PerfettoSpecReport>(spec, number, timeline_, partial_);
  }

  collector::HostSink* host_sink() override { return &timeline_; }

  void write(const Sections& /*sections*/) override {}
  void write_snapshot(const Sections& /*sections*/, const Status& /*status*/) override {
    partial_.take();
  }

  void finish(const Sections& /*sections*/, const Results& results) override {
    for (const Remark& remark : partial_.take()) remark.add_to(timeline_);
    timeline_.add_result("Summary", summary_details(results));
    for (const SpecSummary& spec : results.specs) {
      for (const ProbeSummary& probe : spec.probes) {
        timeline_.add_result("Probes", probe_details(probe, spec.number));
      }
    }
    for (const SkippedKernel& skipped : results.skipped) {
      timeline_.add_result("Skipped", skipped_details(skipped));
    }
    for (const std::string& gap : results.gaps) timeline_.add_result("Gaps", {"result", gap});
    for (const std::string& warning : results.warnings) {
      timeline_.add_result("Warnings", {"result", warning});
    }
    timeline_.write(output_);
  }

 private:
  Output& output_;
  RunTimeline timeline_;
  Unconfirmed<Remark> partial_;
};

}  // namespace
}  // namespace exports

std::unique_ptr<Report> make_perfetto_report(Output& output) {
  return std::make_unique<exports::PerfettoReport>(output);
}

}  // namespace ptxprobe::cli
