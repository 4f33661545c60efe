#include "recording/spec_part.h"

#include <algorithm>

#include "recording/format/little_endian.h"
#include "recording/stored_results.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::recording {

void SpecPart::add(trace::Totals totals) {
  const auto has_rates = [](const trace::ProbeCounts& probe) { return !probe.rates_used.empty(); };
  trace::require(
      totals.probes.size() == spec_.probes.size() && std::ranges::all_of(totals.probes, has_rates),
      "totals do not fit their spec");
  checkpoint(totals.serial).expected_batches = totals.row_chunks;
  if (!totals_ || totals_->serial < totals.serial) totals_ = std::move(totals);
}

void SpecPart::add(trace::Rows rows, collector::Origin origin) {
  trace::require(rows.probe < spec_.probes.size(), "rows belong to a missing probe");
  check_rows(rows, spec_.probes[rows.probe]);
  Checkpoint& its = checkpoint(rows.serial);
  its.rows += rows.rows.size();
  its.batches.push_back({std::move(rows), std::move(origin)});
}

SpecPart::Checkpoint& SpecPart::checkpoint(uint64_t serial) {
  if (checkpoints_.size() > 1 && !checkpoints_.contains(serial)) {
    // The latest stays too, as another copy of the trace may have what it lacks.
    const uint64_t kept = best()->first;
    const uint64_t latest = checkpoints_.rbegin()->first;
    std::erase_if(checkpoints_,
                  [&](const auto& entry) { return entry.first != kept && entry.first != latest; });
  }
  return checkpoints_[serial];
}

SpecPart::Checkpoints::const_iterator SpecPart::best() const {
  // Tables only grow, so a later checkpoint has fewer rows only if some are missing.
  return std::ranges::max_element(checkpoints_, {}, [](const Checkpoints::value_type& entry) {
    return std::pair(entry.second.rows, entry.first);
  });
}

void SpecPart::note_sites(const abi::SiteTable& table) {
  for (const abi::Emitter& emitter : table.emitters) {
    if (!abi::is_end_mark(emitter.site)) ++sites_seen_[emitter.site.probe];
  }
}

const std::vector<SpecPart::Batch>* SpecPart::batches() const {
  return checkpoints_.empty() ? nullptr : &best()->second.batches;
}

trace::ProbeCounts SpecPart::counts(uint32_t probe, bool is_snapshot) const {
  const uint32_t rate = spec_.probes[probe].sample;
  trace::ProbeCounts counts =
      totals_ ? totals_->probes[probe] : trace::ProbeCounts{.rate = rate, .rates_used = {rate}};
  if (is_snapshot) return counts;
  if (counts.sites == 0) counts.sites = sites_seen_[probe];
  const uint64_t fired = counts.delivered + counts.lost;
  counts.delivered = replayed_[probe];
  counts.lost = fired - std::min(fired, counts.delivered);
  return counts;
}

bool SpecPart::is_empty() const {
  return checkpoints_.empty() && std::ranges::count(replayed_, 0U) == std::ssize(replayed_);
}

bool SpecPart::is_whole() const {
  return !checkpoints_.empty() && best()->second.expected_batches == best()->second.batches.size();
}

bool SpecPart::is_final() const {
  return is_whole() && !totals_->is_partial && totals_->serial == best()->first;
}

}  // namespace ptxprobe::recording
