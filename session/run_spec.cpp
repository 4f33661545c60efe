#include "session/run_spec.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>

#include "session/profile/profiling.h"
#include "support/text.h"

namespace ptxprobe::session {

RunSpec::RunSpec(Services services, uint32_t number, CompiledSpec compiled, bool is_embedded)
    : services_(services),
      number_(number),
      compiled_(std::move(compiled)),
      is_embedded_(is_embedded),
      twins_(spec(), text().sources, text().overrides, services.twin_settings),
      matches_(spec(), services.options.kernels, services.notes),
      events_(services.gatherer.add_spec(spec(), number)),
      ledger_(probe_shapes(spec()), *events_),
      rates_used_(spec().probes.size()) {
  std::ranges::transform(spec().probes, rates_.begin(), &probes::Probe::sample);
}

ProbeSet RunSpec::unread_probes() const {
  ProbeSet unread;
  if (services_.options.reads_detail_events()) return unread;
  for (size_t i = 0; i < spec().probes.size(); ++i) {
    const probes::Probe& probe = spec().probes[i];
    unread[i] = probe.detail && probe.emits_events() && !probe.aggregates.empty();
  }
  return unread;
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
    if (matches_.sites(i) == 0 && !services_.profiling.is_own(probe.name)) {
      services_.notes.warn(
          fmt::format("probe '{}' matched nothing: {}", probe.name, matches_.why_unmatched(i)));
    }
    if (const uint64_t overflow = totals[i].overflow) {
      services_.notes.warn(
          fmt::format("probe '{}' overflowed its table, so {} not counted: raise its `max_keys` "
                      "(now {}), or use a key with fewer values",
                      probe.name, counted(overflow, "firing is", "firings are"), probe.max_keys));
    }
  }
  return results_of(std::move(totals));
}

Coverage RunSpec::run_coverage() const {
  const collector::Collected collected = services_.collector.collected();
  Coverage coverage{.launches = collected.untallied, .has_gaps = !collected.gaps.empty()};
  for (const auto& [kind, launches] : collected.launches) coverage.add(kind.outcome, launches);
  return coverage;
}

SpecResults RunSpec::results_of(std::vector<collector::ProbeTotals> totals) const {
  SpecResults results{.number = number_, .is_embedded = is_embedded_, .is_replaced = is_replaced()};
  const Coverage now = run_coverage();
  const Coverage end = at_end_.value_or(now);
  results.coverage = {end.examined - at_start_.examined, end.launches - at_start_.launches,
                      now.has_gaps};
  for (const probes::SpecSource& source : text().sources) results.sources.push_back(source.name);
  for (size_t i = 0; i < totals.size(); ++i) {
    collector::ProbeTotals& total = totals[i];
    ProbeResults& probe = results.probes.emplace_back(ProbeResults::of(spec().probes[i]));
    if (services_.trace != nullptr) {
      probe.unwritten =
          std::min(total.delivered, services_.trace->writer().unwritten_events(number_, i));
    }
    probe.sites = matches_.sites(i);
    probe.delivered = total.delivered - probe.unwritten;
    probe.lost = total.lost + probe.unwritten;
    probe.limit_reached = probe.limit && total.delivered + total.lost >= *probe.limit;
    probe.overflow = total.overflow;
    probe.unclosed = total.unclosed;
    probe.rate = rates_[i];
    probe.rates_used = rates_used_[i].empty() ? std::vector{rates_[i]} : rates_used_[i];
    probe.rows = std::move(total.rows);
    probe.shares = std::move(total.shares);
    probe.make_findings();
  }
  return results;
}

}  // namespace ptxprobe::session
