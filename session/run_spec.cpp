#include "session/run_spec.h"

#include <fmt/core.h>

#include <algorithm>

#include "recording/recorder.h"
#include "report/aggregates.h"
#include "report/flight/flight_report.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

std::unique_ptr<SpecReport> report_on(const probes::Spec& spec, uint32_t number,
                                      Services services) {
  std::unique_ptr<SpecReport> report = services.report.add_spec(spec, number);
  if (!services.options.flight_recorder) return report;
  return with_last_events(std::move(report), spec, services.options.format);
}

}  // namespace

RunSpec::RunSpec(Services services, uint32_t number, CompiledSpec compiled, bool is_embedded)
    : services_(services),
      number_(number),
      compiled_(std::move(compiled)),
      is_embedded_(is_embedded),
      twins_(spec(), text().sources, text().overrides, services.twin_settings),
      coverage_(spec(), services.options.kernels, services.remarks),
      report_(report_on(spec(), number, services)),
      ledger_(probe_shapes(spec()), *report_),
      rates_used_(spec().probes.size()) {
  std::ranges::transform(spec().probes, rates_.begin(), &probes::Probe::sample);
}

void RunSpec::set_rate(size_t probe, uint32_t rate) {
  rates_.at(probe) = rate;
  services_.collector.set_sample_rates(rates_);
}

void RunSpec::note_rates_used() {
  for (size_t probe = 0; probe < rates_used_.size(); ++probe) {
    std::erase(rates_used_[probe], rates_[probe]);
    rates_used_[probe].push_back(rates_[probe]);
  }
}

SpecResults RunSpec::results_so_far() const {
  SpecResults results = results_of(services_.collector.totals(ledger_));
  results.is_partial = true;
  return results;
}

SpecResults RunSpec::final_results() const {
  std::vector<collector::ProbeTotals> totals = services_.collector.totals(ledger_);
  if (std::ranges::any_of(totals, &collector::ProbeTotals::has_uncounted_events) &&
      services_.collector.collected().gaps.empty()) {
    services_.collector.add_gap("more events arrived than the GPU counted, so some are not true");
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    const probes::Probe& probe = spec().probes[i];
    if (coverage_.sites(i) == 0) {
      services_.remarks.warn(
          fmt::format("probe '{}' matched nothing: {}", probe.name, coverage_.why_unmatched(i)));
    }
    if (const uint64_t overflow = totals[i].overflow) {
      services_.remarks.warn(
          fmt::format("probe '{}' overflowed its table, so {} not counted: raise its `max_keys` "
                      "(now {}), or use a key with fewer values",
                      probe.name, counted(overflow, "firing is", "firings are"), probe.max_keys));
    }
  }
  return results_of(std::move(totals));
}

Reach RunSpec::run_reach() const {
  const collector::Collected collected = services_.collector.collected();
  Reach reach{.launches = collected.untallied, .has_gaps = !collected.gaps.empty()};
  for (const auto& [kind, launches] : collected.launches) {
    reach.launches += launches;
    if (kind.outcome == abi::Outcome::Probed || kind.outcome == abi::Outcome::NoSites) {
      reach.examined += launches;
    }
  }
  return reach;
}

SpecResults RunSpec::results_of(std::vector<collector::ProbeTotals> totals) const {
  SpecResults results{
      .summary = {.number = number_, .is_embedded = is_embedded_, .is_replaced = is_replaced()}};
  const Reach now = run_reach();
  const Reach end = at_end_.value_or(now);
  results.summary.reach = {end.examined - at_start_.examined, end.launches - at_start_.launches,
                           now.has_gaps};
  for (const probes::SpecSource& source : text().sources) {
    results.summary.sources.push_back(source.name);
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    const probes::Probe& probe = spec().probes[i];
    collector::ProbeTotals& total = totals[i];
    const uint64_t sites = coverage_.sites(i);
    const uint64_t unwritten =
        services_.trace == nullptr
            ? 0
            : std::min(total.delivered, services_.trace->writer().unwritten_events(number_, i));
    // The row of a probe with no key is there even if the probe is not.
    probes::Findings findings = sites == 0 ? probes::Findings() : findings_in(probe, total.rows);
    results.summary.probes.push_back(
        {.name = probe.name,
         .sites = sites,
         .delivered = total.delivered - unwritten,
         .lost = total.lost + unwritten,
         .limit = probe.limit,
         .overflow = total.overflow,
         .unclosed = total.unclosed,
         .rate = rates_[i],
         .rates_used = rates_used_[i].empty() ? std::vector{rates_[i]} : rates_used_[i],
         .has_report = probe.report != nullptr,
         .findings_written = findings.top.size(),
         .findings_omitted = findings.omitted,
         .unwritten = unwritten});
    results.probes.push_back({std::move(total.rows), std::move(findings), std::move(total.shares)});
  }
  return results;
}

}  // namespace ptxprobe::cli
