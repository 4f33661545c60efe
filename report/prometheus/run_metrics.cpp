#include "report/prometheus/run_metrics.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "probes/histogram.h"
#include "report/prometheus/measured_metrics.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

using enum Family::Type;

// Users' names are only ever the values of labels, or the names of keys' labels.
constexpr Family kFirings{"firings", Counter, "A count() aggregate, not scaled for sampling."};
constexpr Family kAggregate{"aggregate", Gauge, "A sum(), min(), max() or avg() aggregate."};
constexpr Family kDistribution{"distribution", Histogram, "A hist() or lhist() aggregate."};
constexpr Family kOmitted{"omitted_rows", Gauge, "Rows of the probe's table that are not served."};

constexpr Family kSites{"probe_sites", Gauge, "The probe's sites in the kernels that were probed."};
constexpr Family kSample{"probe_sample", Gauge, "The probe sees one in this many warp executions."};
constexpr Family kProbeDelivered{"probe_events_delivered", Counter, "The probe's events."};
constexpr Family kProbeLost{"probe_events_lost", Gauge,
                            "The probe's events that were lost or are on their way."};
constexpr Family kOverflow{"probe_overflow", Counter, "Firings whose key found no room."};
constexpr Family kUnclosed{"probe_unclosed", Counter, "Threads that ended inside the region."};
constexpr Family kFindings{"probe_findings", Gauge, "Rows that meet the probe's report."};

constexpr Family kOn{"on", Gauge, "Whether probing is on."};
constexpr Family kProcesses{"processes", Gauge, "Processes that are being probed."};
constexpr Family kProbed{"launches_probed", Counter, "Launches that ran with probes."};
constexpr Family kSkipped{"launches_skipped", Counter, "Launches that ran unprobed."};
constexpr Family kDelivered{"events_delivered", Counter, "Events of all specs."};
constexpr Family kLost{"events_lost", Gauge,
                       "Events of all specs that were lost or are on their way."};
constexpr Family kGaps{"gaps", Gauge, "Reasons why results may be missing by an unknown amount."};

/// A bucket that is served, which takes in those before it that are not.
struct Bound {
  uint32_t bucket;
  std::string label;
};

/// The same for all rows, so that they can be added up: from below the least value to the greatest.
std::vector<Bound> bounds_of(const probes::Aggregate& aggregate, size_t index,
                             const std::vector<collector::Row>& rows) {
  const uint32_t nans = probes::bucket_count(aggregate) - 1;
  uint32_t first = nans;
  uint32_t last = 0;
  for (const collector::Row& row : rows) {
    for (const auto& [bucket, count] : row.histograms.at(index)) {
      if (bucket == nans) continue;
      first = std::min(first, bucket == 0 ? 0 : bucket - 1);
      last = std::max(last, bucket);
    }
  }
  std::vector<Bound> bounds;
  for (uint32_t bucket = first; bucket <= last; ++bucket) {
    const abi::Value max = probes::bucket_bounds(aggregate, bucket).max;
    const double bound = as_real(max).value_or(INFINITY);
    if (!std::isfinite(bound)) continue;
    std::string text = label("le", number_text(bound));
    // Integers that differ may be one float.
    if (!bounds.empty() && bounds.back().label == text) bounds.pop_back();
    bounds.push_back({bucket, std::move(text)});
  }
  bounds.push_back({nans, label("le", "+Inf")});
  return bounds;
}

void add_histogram(Exposition& out, const std::string& labels, const std::vector<Bound>& bounds,
                   const collector::Buckets& buckets) {
  uint64_t count = 0;
  auto next = buckets.begin();
  for (const Bound& bound : bounds) {
    for (; next != buckets.end() && next->first <= bound.bucket; ++next) count += next->second;
    out.add(kDistribution, labels + ',' + bound.label, count);
  }
  out.add_count(kDistribution, labels, count);
}

std::vector<std::string> key_names(const probes::Probe& probe) {
  // Ours, those that mean something to Prometheus, and those that it adds.
  UniqueNames names = {"spec", "probe", "aggregate", "le", "quantile", "job", "instance"};
  std::vector<std::string> keys;
  keys.reserve(probe.by.size());
  for (const probes::NamedExpr& key : probe.by) keys.push_back(names.take(label_name(key.name)));
  return keys;
}

std::string key_labels(const std::vector<std::string>& names, const collector::Row& row) {
  std::string labels;
  for (size_t i = 0; i < names.size(); ++i) {
    labels += ',' + label(names[i], exact_text(row.key.at(i)));
  }
  return labels;
}

/// Adds whole rows, in the order of their keys, up to `max_series`. Returns how many.
size_t add_rows(Exposition& out, const std::string& probe_labels, const probes::Probe& probe,
                const std::vector<collector::Row>& rows, size_t max_series) {
  std::vector<std::vector<Bound>> bounds(probe.aggregates.size());
  size_t series_per_row = probe.aggregates.size();
  for (size_t i = 0; i < bounds.size(); ++i) {
    if (is_histogram(probe.aggregates[i])) bounds[i] = bounds_of(probe.aggregates[i], i, rows);
    series_per_row += bounds[i].size();
  }
  const std::vector<std::string> names = key_names(probe);
  std::set<std::string> added;
  for (const collector::Row& row : rows) {
    if ((added.size() + 1) * series_per_row > max_series) break;
    const std::string key = key_labels(names, row);
    if (!added.insert(key).second) continue;  // Such as null after "". A series may come only once.
    for (size_t i = 0; i < bounds.size(); ++i) {
      const probes::Aggregate& aggregate = probe.aggregates[i];
      const std::string labels = probe_labels + ',' + label("aggregate", aggregate.name) + key;
      if (is_histogram(aggregate)) {
        add_histogram(out, labels, bounds[i], row.histograms.at(i));
      } else if (!std::holds_alternative<std::monostate>(row.values.at(i))) {
        const bool is_count = aggregate.kind == probes::AggregateKind::Count;
        out.add(is_count ? kFirings : kAggregate, labels, row.values[i]);
      }
    }
  }
  return added.size();
}

void add_spec_metrics(Exposition& out, const SpecResults& spec) {
  const auto has_table = [](const ProbeResults& each) { return !each.probe->aggregates.empty(); };
  const size_t tables = std::ranges::count_if(spec.probes, has_table);
  for (const ProbeResults& result : spec.probes) {
    const probes::Probe& probe = *result.probe;
    const std::string labels =
        label("spec", std::to_string(spec.number)) + ',' + label("probe", probe.name);
    out.add(kSites, labels, result.sites);
    out.add(kSample, labels, uint64_t{result.rate});
    if (probe.emits_events()) {
      out.add(kProbeDelivered, labels, result.delivered);
      out.add(kProbeLost, labels, result.lost);
    }
    if (probe.at.contains(probes::AttachPoint::Region)) out.add(kUnclosed, labels, result.unclosed);
    if (probe.report) out.add(kFindings, labels, result.finding_count());
    if (has_table(result)) {
      out.add(kOverflow, labels, result.overflow);
      const size_t served = add_rows(out, labels, probe, result.rows, kMaxSeries / tables);
      out.add(kOmitted, labels, result.rows.size() - served);
    }
  }
}

void add_run_metrics(Exposition& out, const Results& results) {
  out.add(kOn, "", results.is_on);
  out.add(kProcesses, "", results.processes.size());
  out.add(kProbed, "", results.launches_probed);
  out.add(kDelivered, "", results.delivered());
  out.add(kLost, "", results.lost());
  out.add(kGaps, "", results.gaps.size());
  // Every reason is there from the start, or rate() would miss its first launches.
  std::vector<uint64_t> skipped(abi::kOutcomeCount);
  uint64_t untallied = results.launches_skipped;
  for (const SkippedKernel& kernel : results.skipped) {
    skipped.at(static_cast<size_t>(kernel.outcome)) += kernel.launches;
    untallied -= std::min(untallied, kernel.launches);
  }
  for (uint32_t i = 0; i < skipped.size(); ++i) {
    const auto outcome = static_cast<abi::Outcome>(i);
    if (outcome == abi::Outcome::Probed) continue;
    out.add(kSkipped, label("reason", abi::describe(outcome).name), skipped[i]);
  }
  out.add(kSkipped, label("reason", "unknown"), untallied);
}

}  // namespace

std::string metrics_text(const Results& so_far, Dialect dialect) {
  Exposition out(dialect);
  for (const SpecResults& spec : unwritten_specs(so_far)) add_spec_metrics(out, spec);
  add_run_metrics(out, so_far);
  add_measured_metrics(out, so_far.measured);
  return out.text();
}

}  // namespace ptxprobe::report
