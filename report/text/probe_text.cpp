#include "report/text/probe_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "report/text/text_table.h"
#include "results/callers.h"
#include "results/cell_text.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kMostRows = 30;
/// Where findings have given the answer, and where a row takes several lines.
constexpr size_t kFewRows = 8;
constexpr size_t kMostShares = 8;

/// "== NAME: `what`", and whatever limits the probe's counts.
std::string heading(const SpecResults& spec, const ProbeResults& probe, const std::string& what) {
  std::string text = "\n== " + printable(probe.name);
  if (spec.is_partial || !spec.is_only) {
    text += fmt::format(" (spec {}{})", spec.number, spec.is_partial ? ", partial" : "");
  }
  text += ": " + what;
  if (probe.sites == 0) return text + '\n';
  if (probe.lost != 0 && !spec.is_partial) text += ", " + counted(probe.lost, "lost", "lost");
  if (probe.overflow != 0) text += ", overflow " + cell_text(probe.overflow, Unit::Count);
  if (probe.unclosed != 0) text += ", " + counted(probe.unclosed, "unclosed", "unclosed");
  if (probe.limit_reached) text += ", limit reached";
  if (probe.was_sampled()) {
    text +=
        fmt::format(", sampled 1 in {} (not scaled)", fmt::join(probe.rates_used, ", then 1 in "));
  }
  return text + '\n';
}

/// With its source line, and how the program got there. `rank` is from 1.
std::string finding_text(size_t rank, size_t rank_width, const std::string& message,
                         const Location& location, const abi::Stack& stack, SourceLines& sources) {
  const std::string indent(rank_width + 4, ' ');
  std::string text = fmt::format("  {:>{}}. {}\n", rank, rank_width,
                                 printable(with_short_kernel_name(message, location.kernel)));
  const std::string code = sources.text(location);
  if (!code.empty()) text += fmt::format("{}| {}\n", indent, printable(code));
  const std::string context = context_text(stack, location);
  return context.empty() ? text : text + indent + printable(context) + '\n';
}

std::string findings_list(const ProbeResults& probe, SourceLines& sources) {
  const size_t shown = std::min(probe.findings.size(), kMostRows);
  const size_t rank_width = std::to_string(shown).size();
  const std::string indent(rank_width + 4, ' ');
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    const Finding& finding = probe.findings[i];
    text += finding_text(i + 1, rank_width, finding.message, location_of(probe, finding),
                         finding.stack, sources);
    if (i != 0) continue;
    for (const Histogram& histogram : histograms_of(probe, probe.rows.at(finding.row))) {
      text += histogram_text(histogram, "", indent);
    }
  }
  text += notes_text({.omitted_rows = probe.findings.size() - shown}, "finding");
  if (probe.findings_omitted == 0) return text;
  return text + fmt::format("  ... and {} beyond the report's `top`\n",
                            counted(probe.findings_omitted, "more finding"));
}

std::string aggregates_text(const ProbeResults& probe, SourceLines& sources) {
  if (probe.rows.empty()) {
    return probe.probe->aggregates.empty() || probe.sites == 0 ? "" : "  never fired\n";
  }
  const Table rows = row_table(probe, probe.has_report ? kFewRows : kMostRows);
  std::string text = rows_text(rows, &sources) + notes_text(rows);
  if (!probe.has_report) {
    const std::vector<Histogram> histograms = histograms_of(probe, kFewRows);
    for (const Histogram& each : histograms) {
      text +=
          histogram_text(each, each.key.columns.empty() ? "" : " for " + row_label(each.key), "  ");
    }
    text += notes_text({.omitted_rows = histogram_count(probe) - histograms.size()}, "histogram");
  }
  const Table spreads = spread_table(probe, kFewRows, kMostShares);
  return spreads.rows.empty() ? text : text + '\n' + rows_text(spreads) + notes_text(spreads);
}

/// The source lines follow the table, since its rows are wide and mostly share one.
std::string events_text(const ProbeResults& probe, SourceLines& sources) {
  const Table events = event_table(probe);
  std::string text = rows_text(events);
  std::set<Location> shown;
  for (const Table::Row& row : events.rows) {
    const std::string code = sources.text(row.location);
    if (code.empty() || !shown.insert(row.location.whole_line()).second) continue;
    text += "  " + printable(base_name(row.location.text()) + ": " + code) + '\n';
  }
  return text + notes_text(events, "event");
}

}  // namespace

std::string last_events_text(const SpecResults& spec, SourceLines& sources) {
  std::string text;
  for (const Table& table : last_event_tables(spec)) text += section_text(table, sources);
  return text;
}

std::string findings_text(const SpecResults& spec, SourceLines& sources) {
  const Coverage& coverage = spec.coverage;
  std::string text;
  for (const ProbeResults& probe : spec.probes) {
    if (!probe.has_report) continue;
    if (probe.finding_count() != 0) {
      text += heading(spec, probe, counted(probe.finding_count(), "finding"));
      text += findings_list(probe, sources);
    } else if (probe.sites != 0) {
      text += heading(spec, probe, coverage.found_nothing());
    } else {
      const bool saw_all = coverage.examined == coverage.launches && !coverage.has_gaps;
      text += heading(spec, probe,
                      "matched nothing" + (saw_all ? "" : ", and " + coverage.found_nothing()));
    }
  }
  return text;
}

std::string verdict_text(const Verdict& verdict, SourceLines& sources) {
  const size_t count = verdict.findings.size();
  const size_t rank_width = std::to_string(count).size();
  std::string text =
      fmt::format("\n== Verdict: {}\n  {}\n", counted(count, "finding"), printable(verdict.text));
  for (size_t i = 0; i < count; ++i) {
    const Advice& advice = verdict.findings[i];
    text += finding_text(i + 1, rank_width, advice.message, advice.location, advice.stack, sources);
    text += std::string(rank_width + 4, ' ') + verdict.gain_text(advice) + '\n';
  }
  return text;
}

std::string probe_tables_text(const SpecResults& spec, bool is_verbose, SourceLines& sources) {
  std::string text;
  for (const ProbeResults& probe : spec.probes) {
    if (!probe.has_output() || ((probe.probe->detail || probe.is_evidence) && !is_verbose))
      continue;
    if (probe.sites == 0 && probe.has_report) continue;  // findings_text() has said so.
    std::string what = counted(probe.sites, "site");
    if (probe.probe->emits_events()) what += ", " + counted(probe.delivered, "event");
    const std::string rows = aggregates_text(probe, sources);
    const std::string events = events_text(probe, sources);
    text += heading(spec, probe, probe.sites == 0 ? "matched nothing" : what);
    text += rows + (rows.empty() || events.empty() ? "" : "\n") + events;
  }
  return text;
}

}  // namespace ptxprobe::report
