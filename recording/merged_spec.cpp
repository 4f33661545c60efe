#include "recording/merged_spec.h"

#include <algorithm>

#include "recording/stored_results.h"
#include "report/aggregates.h"

namespace ptxprobe::cli {
namespace {

template <class F>
void for_each_batch(const std::vector<const SpecPart*>& parts, uint32_t probe, F visit) {
  for (const SpecPart* part : parts) {
    if (part->batches() == nullptr) continue;
    for (const SpecPart::Batch& batch : *part->batches()) {
      if (batch.rows.probe == probe) visit(batch);
    }
  }
}

}  // namespace

MergedSpec::MergedSpec(const trace::Spec& stored, uint32_t number, Report& report)
    : number_(number),
      identity_(identity_of(stored)),
      restored_(restore(stored)),
      heading_{.number = number, .is_embedded = stored.is_embedded},
      report_(report.add_spec(spec(), number)) {
  for (const trace::Source& source : stored.sources) heading_.sources.push_back(source.name);
}

std::vector<const SpecPart*> MergedSpec::parts() const {
  std::vector<const SpecPart*> parts;
  for (const SpecPart& part : parts_) {
    if (!part.is_empty() && std::ranges::count(left_out_, &part) == 0) parts.push_back(&part);
  }
  return parts;
}

SpecResults MergedSpec::results(bool is_snapshot) const {
  const std::vector<const SpecPart*> all = parts();
  SpecResults results{.summary = heading_,
                      .is_partial = is_snapshot || !std::ranges::all_of(all, &SpecPart::is_final)};
  results.summary.is_replaced = std::ranges::all_of(all, &SpecPart::is_replaced);
  Reach& reach = results.summary.reach;
  for (const SpecPart* part : all) {
    reach.examined += part->reach().examined;
    reach.launches += part->reach().launches;
    reach.has_gaps |= part->reach().has_gaps;
  }
  const bool is_whole = std::ranges::all_of(all, &SpecPart::is_whole);
  const std::vector<collector::ProbeShape> shapes = probe_shapes(spec());
  for (uint32_t i = 0; i < shapes.size(); ++i) {
    ProbeSummary& summary = results.summary.probes.emplace_back(summary_of(i, is_snapshot));
    ProbeResult& result = results.probes.emplace_back();
    result.shares = shares_of(i, shapes[i]);
    // A row of zeros must not stand in for one that is missing.
    if (is_whole || !result.shares.empty()) result.rows = merged_rows(shapes[i], result.shares);
    if (are_stored_findings_true() || !restored_.is_compiled) {
      result.findings = stored_findings(i, result.rows);
    } else if (summary.sites != 0) {
      result.findings = findings_in(spec().probes[i], result.rows);
    }
    summary.findings_written = result.findings.top.size();
    summary.findings_omitted = result.findings.omitted;
  }
  return results;
}

bool MergedSpec::are_stored_findings_true() const {
  const std::vector<const SpecPart*> all = parts();
  return all.size() == 1 && all.front()->is_whole();
}

bool MergedSpec::has_stale_findings() const {
  return !restored_.is_compiled && !are_stored_findings_true() &&
         std::ranges::any_of(spec().probes, [](const auto& probe) { return !!probe.report; });
}

ProbeSummary MergedSpec::summary_of(uint32_t index, bool is_snapshot) const {
  const probes::Probe& probe = spec().probes[index];
  ProbeSummary summary{.name = probe.name,
                       .limit = probe.limit,
                       .rates_used = {},
                       .has_report = probe.report != nullptr};
  bool has_reached_limit = false;
  for (const SpecPart* part : parts()) {
    const trace::ProbeCounts counts = part->counts(index, is_snapshot);
    summary.sites = std::max(summary.sites, counts.sites);  // Ranks run the same kernels.
    summary.delivered += counts.delivered;
    summary.lost += counts.lost;
    summary.overflow += counts.overflow;
    summary.unclosed += counts.unclosed;
    summary.rate = counts.rate;
    for (const uint32_t rate : counts.rates_used) {
      std::erase(summary.rates_used, rate);
      summary.rates_used.push_back(rate);
    }
    has_reached_limit |= probe.limit && counts.delivered + counts.lost >= *probe.limit;
  }
  summary.some_run_reached_limit = has_reached_limit;
  return summary;
}

std::vector<collector::Share> MergedSpec::shares_of(uint32_t probe,
                                                    const collector::ProbeShape& shape) const {
  std::map<collector::Origin, collector::Table> tables;
  for_each_batch(parts(), probe, [&](const SpecPart::Batch& batch) {
    if (!batch.rows.origin) return;
    add_rows(tables.try_emplace(batch.origin, shape).first->second, batch.rows.rows);
  });
  std::vector<collector::Share> shares;
  shares.reserve(tables.size());
  for (auto& [origin, table] : tables) shares.push_back({origin, std::move(table)});
  return shares;
}

probes::Findings MergedSpec::stored_findings(uint32_t probe,
                                             const std::vector<collector::Row>& rows) const {
  const collector::Table::KeyLess less;
  probes::Findings findings;
  for_each_batch(parts(), probe, [&](const SpecPart::Batch& batch) {
    for (const trace::Finding& stored : batch.rows.findings) {
      const auto row = std::ranges::lower_bound(rows, stored.key, less, &collector::Row::key);
      if (row == rows.end() || less(stored.key, row->key)) continue;
      findings.top.push_back(
          {static_cast<size_t>(row - rows.begin()), stored.message, stored.lets});
    }
  });
  uint64_t found = 0;
  for (const SpecPart* part : parts()) found += part->counts(probe, true).findings;
  findings.omitted = found - std::min<uint64_t>(found, findings.top.size());
  return findings;
}

}  // namespace ptxprobe::cli
