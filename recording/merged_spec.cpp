#include "recording/merged_spec.h"

#include <algorithm>
#include <map>

#include "recording/stored_results.h"

namespace ptxprobe::recording {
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

MergedSpec::MergedSpec(const trace::Spec& stored, uint32_t number, Gatherer& gatherer)
    : identity_(identity_of(stored)),
      restored_(restore(stored)),
      blank_{.number = number, .is_embedded = stored.is_embedded},
      events_(gatherer.add_spec(spec(), number)) {
  for (const trace::Source& source : stored.sources) blank_.sources.push_back(source.name);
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
  SpecResults results = blank_;
  results.is_partial = is_snapshot || !std::ranges::all_of(all, &SpecPart::is_final);
  results.is_replaced = std::ranges::all_of(all, &SpecPart::is_replaced);
  for (const SpecPart* part : all) {
    results.coverage.examined += part->coverage().examined;
    results.coverage.launches += part->coverage().launches;
    results.coverage.has_gaps |= part->coverage().has_gaps;
  }
  const bool is_whole = std::ranges::all_of(all, &SpecPart::is_whole);
  const std::vector<collector::ProbeShape> shapes = probe_shapes(spec());
  for (uint32_t i = 0; i < shapes.size(); ++i) {
    ProbeResults& result = results.probes.emplace_back(ProbeResults::of(spec().probes[i]));
    add_counts(i, is_snapshot, result);
    result.shares = shares_of(i, shapes[i]);
    // A row of zeros must not stand in for one that is missing.
    if (is_whole || !result.shares.empty()) result.rows = merged_rows(shapes[i], result.shares);
    if (are_stored_findings_true() || !restored_.is_compiled) {
      add_stored_findings(i, result);
    } else {
      result.make_findings();
    }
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

void MergedSpec::add_counts(uint32_t probe, bool is_snapshot, ProbeResults& results) const {
  results.rates_used.clear();
  for (const SpecPart* part : parts()) {
    const trace::ProbeCounts counts = part->counts(probe, is_snapshot);
    results.sites = std::max(results.sites, counts.sites);  // Ranks run the same kernels.
    results.delivered += counts.delivered;
    results.lost += counts.lost;
    results.overflow += counts.overflow;
    results.unclosed += counts.unclosed;
    results.rate = counts.rate;
    for (const uint32_t rate : counts.rates_used) {
      std::erase(results.rates_used, rate);
      results.rates_used.push_back(rate);
    }
    // Each run had the limit to itself.
    results.limit_reached |= results.limit && counts.delivered + counts.lost >= *results.limit;
  }
}

std::vector<collector::Share> MergedSpec::shares_of(uint32_t probe,
                                                    const collector::ProbeShape& shape) const {
  std::map<collector::Origin, collector::RowTable> tables;
  for_each_batch(parts(), probe, [&](const SpecPart::Batch& batch) {
    if (!batch.rows.origin) return;
    add_rows(tables.try_emplace(batch.origin, shape).first->second, batch.rows.rows);
  });
  std::vector<collector::Share> shares;
  shares.reserve(tables.size());
  for (auto& [origin, table] : tables) shares.push_back({origin, std::move(table)});
  return shares;
}

void MergedSpec::add_stored_findings(uint32_t probe, ProbeResults& results) const {
  const std::vector<collector::Row>& rows = results.rows;
  const collector::RowTable::KeyLess less;

  for_each_batch(parts(), probe, [&](const SpecPart::Batch& batch) {
    for (const trace::Finding& stored : batch.rows.findings) {
      const auto row = std::ranges::lower_bound(rows, stored.key, less, &collector::Row::key);
      if (row == rows.end() || less(stored.key, row->key)) continue;
      results.findings.push_back(
          {static_cast<size_t>(row - rows.begin()), stored.message, stored.lets, stored.stack});
    }
  });
  uint64_t found = 0;
  for (const SpecPart* part : parts()) found += part->counts(probe, true).findings;
  results.findings_written = results.findings.size();
  results.findings_omitted = found - std::min(found, results.findings_written);
}

}  // namespace ptxprobe::recording
