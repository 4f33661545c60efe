#include "runtime/collector/collector.h"

#include <algorithm>

#include "runtime/collector/process.h"

namespace ptxprobe::collector {

std::vector<Row> merged_rows(const ProbeShape& probe, const std::vector<Share>& shares) {
  if (shares.size() == 1) return shares.front().table.rows();
  RowTable all(probe);
  for (const Share& share : shares) all.merge(share.table);
  return all.rows();
}

Collector::Collector() : heartbeat_thread_(start_heartbeat(heartbeats_)) {}

void Collector::set_sample_rates(const SampleRates& rates) {
  const std::lock_guard lock(mutex_);
  sample_rates_ = rates;
  for (Process* process : processes_) process->write_sample_rates();
}

void Collector::add_gap(std::string reason) {
  const std::lock_guard lock(mutex_);
  finished_.add_gap(std::move(reason));
}

std::vector<std::string> Collector::report_hangs() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> notices;
  for (Process* process : processes_)
    std::ranges::move(process->report_hangs(true), std::back_inserter(notices));
  return notices;
}

Collected Collector::collected() const {
  const std::lock_guard lock(mutex_);
  Collected result = finished_;
  for (const Process* process : processes_) {
    process->read_tallies(result);
    result.processes.insert(process->pid_);
  }
  return result;
}

std::vector<ProbeTotals> Collector::totals(const Ledger& ledger) const {
  const std::lock_guard lock(mutex_);
  std::map<Origin, Totals> totals = ledger.totals_;
  for (const Process* process : processes_) process->read_running_counters(ledger, totals);

  std::vector<ProbeTotals> result;
  for (uint32_t probe = 0; probe < ledger.probes_.size(); ++probe) {
    const uint64_t limit = ledger.probes_[probe].limit.value_or(UINT64_MAX);
    const uint64_t arrived = ledger.arrived_[probe];
    const uint64_t delivered = std::min(arrived, limit);
    ProbeCounts counts;
    std::vector<Share> shares;
    for (auto& [origin, its] : totals) {
      counts.events += its.counts(probe).events;
      counts.overflow += its.counts(probe).overflow;
      counts.unclosed += its.counts(probe).unclosed;
      shares.push_back({origin, its.take_table(probe)});
    }
    // An event beyond the limit was never wanted, so it is not lost either.
    // After a crash the GPU's count can be behind what arrived.
    const uint64_t wanted = std::clamp(counts.events, delivered, limit);
    result.push_back({merged_rows(ledger.probes_[probe], shares), delivered, wanted - delivered,
                      counts.overflow, counts.unclosed, arrived > counts.events,
                      std::move(shares)});
  }
  return result;
}

}  // namespace ptxprobe::collector
