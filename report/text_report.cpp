// Results as text: the probes' tables, what ran unprobed, the findings, warnings and a summary.
#include <fmt/format.h>

#include <algorithm>

#include "report/host/host_summary.h"
#include "report/host/text_host.h"
#include "report/report.h"
#include "report/text_events.h"
#include "report/text_rows.h"
#include "report/text_summary.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

std::string heading(const probes::Probe& probe, const ProbeSummary& counts,
                    const SpecResults& results) {
  std::string text = "== " + harmless(probe.name);
  if (results.is_partial || !results.is_only) {
    text +=
        fmt::format(" (spec {}{})", results.summary.number, results.is_partial ? ", partial" : "");
  }
  if (counts.sites == 0) return text + ": matched nothing\n";
  text += ": " + counted(counts.sites, "site");
  if (probe.emits_events()) text += ", " + counted(counts.delivered, "event");
  if (counts.lost != 0 && !results.is_partial) text += fmt::format(", {} lost", counts.lost);
  if (counts.overflow != 0) text += fmt::format(", overflow {}", counts.overflow);
  if (counts.unclosed != 0) text += fmt::format(", {} unclosed", counts.unclosed);
  if (counts.limit_reached()) text += ", limit reached";
  if (counts.was_sampled()) {
    text +=
        fmt::format(", sampled 1 in {} (not scaled)", fmt::join(counts.rates_used, ", then 1 in "));
  }
  return text + '\n';
}

class TextSpecReport : public SpecReport {
 public:
  TextSpecReport(const probes::Spec& spec, const Allocations& allocations)
      : spec_(spec), events_(spec.probes.size(), &allocations) {}

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return events_.open(origin);
  }

  Sections render(const SpecResults& results) override {
    Sections sections;
    for (size_t i = 0; i < spec_.probes.size(); ++i) {
      const probes::Probe& probe = spec_.probes[i];
      if (!probe.emits_events() && probe.aggregates.empty()) continue;  // It only sets variables.
      (probe.report ? sections.findings : sections.tables) +=
          '\n' + heading(probe, results.summary.probes.at(i), results) + body(i, results);
    }
    return sections;
  }

 private:
  std::string body(size_t index, const SpecResults& results) {
    const probes::Probe& probe = spec_.probes[index];
    const ProbeSummary& counts = results.summary.probes[index];
    const ProbeResult& result = results.probes.at(index);
    std::string text;
    const auto add = [&](const std::string& part) { text += (text.empty() ? "" : "\n") + part; };
    if (!result.rows.empty()) {
      add(aggregate_table(probe, result.rows, sources_));
      text += spread_table(probe, result);
    } else if (!probe.aggregates.empty() && !probe.report && counts.sites != 0) {
      add("  never fired\n");
    }
    if (!results.is_partial && !events_.of(index).empty()) {
      const std::vector<KeptEvent>& events = events_.of(index);
      const uint64_t hidden = counts.delivered - std::min(counts.delivered, events.size());
      add(event_table(probe, events, sources_) + more_in_json(hidden, "event"));
    }
    const Reach& reach = results.summary.reach;
    if (result.finding_count() != 0) {
      add(findings_list(probe, result, sources_));
    } else if (probe.report &&
               (counts.sites != 0 || reach.examined != reach.launches || reach.has_gaps)) {
      add("  " + found_nothing(reach) + '\n');
    }
    return text;
  }

  const probes::Spec& spec_;
  FirstEvents events_;
  SourceLines sources_;
};

class TextReport : public Report {
 public:
  explicit TextReport(Output& output) : output_(output) {}

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t /*number*/) override {
    return std::make_unique<TextSpecReport>(spec, host_.allocations());
  }

  collector::HostSink* host_sink() override { return &host_; }

  void write(const Sections& sections) override { put(sections.tables + sections.findings); }

  void write_snapshot(const Sections& sections, const Status& status) override {
    put(fmt::format("\nptxprobe: snapshot at {:.1f} s: {}\n{}{}", status.seconds,
                    launch_totals(status.so_far), sections.tables, sections.findings));
  }

  void finish(const Sections& sections, const Results& results) override {
    const HostTotals host = host_.totals();
    std::vector<SkippedKernel> skipped = results.skipped;
    if (results.specs.empty() && !host.kernels.empty()) {  // Nobody has asked for probes.
      std::erase_if(skipped,
                    [](const auto& each) { return each.outcome == abi::Outcome::NotSelected; });
    }
    put(text_host_sections(host) + sections.tables + skipped_section(skipped) + sections.findings +
        summary_section(results));
  }

 private:
  /// `text` starts with a blank line, which parts it from the program's own output or from earlier
  /// results.
  void put(std::string_view text) {
    if (text.empty()) return;
    const std::lock_guard lock(mutex_);
    output_.write(text.substr(std::exchange(has_written_, true) || output_.is_stderr() ? 0 : 1));
  }

  Output& output_;
  HostSummary host_;
  std::mutex mutex_;
  bool has_written_ = false;
};

}  // namespace

std::unique_ptr<Report> make_text_report(Output& output) {
  return std::make_unique<TextReport>(output);
}

}  // namespace ptxprobe::cli
