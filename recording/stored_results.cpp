#include "recording/stored_results.h"

#include "probes/histogram.h"
#include "recording/format/little_endian.h"
#include "results/results.h"

namespace ptxprobe::recording {
namespace {

using State = collector::Accumulator::State;

/// So that a damaged chunk loses few rows.
constexpr size_t kRowsInChunk = 256;

trace::Cell cell_of(const State& state) {
  return {static_cast<uint64_t>(state.integer),
          static_cast<int64_t>(state.integer >> 64),
          state.real,
          state.divisor,
          state.has_signed,
          state.has_unsigned,
          state.has_float,
          {state.buckets.begin(), state.buckets.end()},
          {state.values.begin(), state.values.end()}};
}

State state_of(const trace::Cell& cell) {
  return {__int128{cell.integer_high} << 64 | cell.integer_low,
          cell.real,
          cell.divisor,
          cell.has_signed,
          cell.has_unsigned,
          cell.has_float,
          {cell.buckets.begin(), cell.buckets.end()},
          {cell.values.begin(), cell.values.end()}};
}

/// `batch` is empty, and names the spec and the probe.
void store_probe(const ProbeResults& result, trace::Rows batch,
                 std::vector<std::string>& payloads) {
  const auto send = [&] {
    payloads.push_back(trace::encode(batch));
    batch.rows.clear();
    batch.findings.clear();
  };
  const auto add_row = [&](const auto& key, const auto& accumulators, const abi::Stack& stack) {
    if (batch.rows.size() == kRowsInChunk) send();
    trace::Row& row = batch.rows.emplace_back(trace::Row{.key = key, .stack = stack});
    for (const auto& accumulator : accumulators) row.cells.push_back(cell_of(accumulator.state()));
  };
  for (const Finding& finding : result.findings) {
    batch.findings.push_back(
        {result.rows.at(finding.row).key, finding.message, finding.lets, finding.stack});
    if (batch.findings.size() == kRowsInChunk) send();
  }
  if (!batch.findings.empty()) send();
  for (const collector::Share& share : result.shares) {
    batch.origin = {share.origin.pid, share.origin.device};
    for (const auto& [key, whole] : share.table.entries()) {
      const collector::RowTable::Parts* parts = share.table.parts_of(key);
      if (parts == nullptr) {
        add_row(key, whole, nullptr);
        continue;
      }
      for (const auto& [stack, part] : *parts) add_row(key, part, stack);
    }
    send();  // Even with no rows: the share counts towards a mean.
  }
}

SkippedKernel skipped_from(const trace::Skipped& stored) {
  SkippedKernel skipped{
      {}, stored.kernel, stored.detail, stored.launches, stored.was_wanted, stored.remedy};
  for (uint32_t i = 1; i < abi::kOutcomeCount; ++i) {
    skipped.outcome = static_cast<abi::Outcome>(i);
    if (abi::describe(skipped.outcome).name == stored.reason) return skipped;
  }
  // A later version's reason.
  skipped.outcome = stored.was_wanted ? abi::Outcome::UnsupportedPtx : abi::Outcome::NotSelected;
  skipped.detail = stored.reason + (stored.detail.empty() ? "" : ": " + stored.detail);
  return skipped;
}

}  // namespace

trace::Totals stored_totals(const SpecResults& results) {
  trace::Totals totals{
      .spec = results.number, .is_partial = results.is_partial, .is_replaced = results.is_replaced};
  const Coverage& coverage = results.coverage;
  for (const ProbeResults& probe : results.probes) {
    totals.probes.push_back({probe.sites, probe.delivered, probe.lost, probe.overflow,
                             probe.unclosed, probe.rate, probe.rates_used, probe.finding_count(),
                             coverage.examined, coverage.launches, coverage.has_gaps});
  }
  return totals;
}

std::vector<std::string> stored_rows(const SpecResults& results, uint64_t serial) {
  std::vector<std::string> payloads;
  for (uint32_t probe = 0; probe < results.probes.size(); ++probe) {
    if (results.probes[probe].rows.empty()) continue;
    store_probe(results.probes[probe], {results.number, serial, probe}, payloads);
  }
  return payloads;
}

void check_rows(const trace::Rows& rows, const probes::Probe& probe) {
  using trace::require;
  require(rows.origin || rows.rows.empty(), "rows have no device");
  for (const trace::Row& row : rows.rows) {
    require(row.key.size() == probe.by.size() && row.cells.size() == probe.aggregates.size() &&
                !row.cells.empty(),
            "a row does not fit its probe");
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const probes::Aggregate& aggregate = probe.aggregates[i];
      for (const auto& [bucket, count] : row.cells[i].buckets) {
        require(is_histogram(aggregate) && bucket < probes::bucket_count(aggregate),
                "a histogram has no such bucket");
      }
    }
  }
}

void add_rows(collector::RowTable& table, const std::vector<trace::Row>& rows) {
  for (const trace::Row& row : rows) {
    std::vector<collector::Accumulator> accumulators = table.blank_row();
    for (size_t i = 0; i < row.cells.size(); ++i) accumulators[i].merge(state_of(row.cells[i]));
    table.add(row.key, accumulators, row.stack);
  }
}

trace::Summary stored_summary(const Results& results, trace::Occasion occasion) {
  trace::Summary summary{.occasion = occasion,
                         .seconds = results.seconds,
                         .launches_probed = results.launches_probed,
                         .launches_skipped = results.launches_skipped,
                         .warnings = results.warnings,
                         .gaps = results.gaps,
                         .stopped = results.stopped};
  for (const SpecResults& spec : results.specs) summary.specs.push_back(spec.number);
  for (const SkippedKernel& entry : results.skipped) {
    summary.skipped.push_back({std::string(abi::describe(entry.outcome).name), entry.kernel,
                               entry.detail, entry.launches, entry.was_wanted,
                               entry.fitted_remedy});
  }
  for (const Disturbance& entry : results.kernels) {
    summary.kernels.push_back(
        {entry.kernel, entry.spec, entry.spills.before, entry.spills.after, entry.footprints});
  }
  return summary;
}

void add_summary(Results& results, const trace::Summary& summary,
                 const std::function<uint32_t(uint32_t)>& spec_number) {
  results.launches_probed += summary.launches_probed;
  results.launches_skipped += summary.launches_skipped;
  results.stopped |= summary.stopped;
  for (const trace::Skipped& entry : summary.skipped) results.add(skipped_from(entry));
  for (const trace::Disturbance& entry : summary.kernels) {
    results.add(Disturbance{entry.kernel,
                            spec_number(entry.spec),
                            {entry.spills_before, entry.spills_after},
                            entry.footprints});
  }
}

}  // namespace ptxprobe::recording
