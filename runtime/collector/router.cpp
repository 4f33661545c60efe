#include "runtime/collector/router.h"

#include <algorithm>
#include <utility>

#include "runtime/abi/site_table.h"

namespace ptxprobe::collector {
namespace {

constexpr uint32_t kMostPendingEvents = 1U << 16;

uint32_t lowest_lanes(uint32_t lanes, uint32_t count) {
  uint32_t rest = lanes;
  for (uint32_t i = 0; i < count; ++i) rest &= rest - 1;
  return lanes ^ rest;
}

}  // namespace

inline void Router::switch_to(Ledger* ledger) {
  if (ledger == latest_ledger_) return;
  publish();
  latest_ledger_ = ledger;
  latest_sink_ = nullptr;
}

inline RecordSink& Router::sink() {
  if (latest_sink_ == nullptr) {
    std::unique_ptr<RecordSink>& own = sinks_[latest_ledger_];
    if (!own) own = latest_ledger_->sink_.open(origin_);
    latest_sink_ = own.get();
  }
  return *latest_sink_;
}

void Router::take(const Record& record) {
  switch_to(record.source->ledger);
  const uint32_t events = count_lanes(record.lanes);
  const uint32_t admitted =
      abi::is_end_mark(record.site()) ? events : admit(record.site().probe, events);
  if (admitted == events) return sink().take(record);
  if (admitted == 0) return;
  Record cut = record;
  cut.lanes = lowest_lanes(record.lanes, admitted);
  sink().take(cut);
}

void Router::take_batch(std::span<const RecordRun> runs) {
  switch_to(runs.front().source->ledger);
  const uint32_t probe = runs.front().site().probe;
  if (latest_ledger_->probes_.at(probe).limit) return RecordSink::take_batch(runs);
  uint32_t events = 0;
  for (const RecordRun& run : runs) events += run.events();
  admit(probe, events);
  sink().take_batch(runs);
}

void Router::flush() {
  publish();
  for (const auto& [ledger, sink] : sinks_) sink->flush();
}

void Router::forget() {
  publish();
  latest_ledger_ = nullptr;
  sinks_.clear();
}

void Router::publish() {
  if (std::exchange(all_pending_, 0) == 0) return;
  const size_t probes = std::min(latest_ledger_->probes_.size(), pending_.size());
  for (size_t probe = 0; probe < probes; ++probe) {
    if (pending_[probe] != 0) latest_ledger_->arrived_[probe] += std::exchange(pending_[probe], 0);
  }
}

inline uint32_t Router::admit(uint32_t probe, uint32_t events) {
  const uint64_t limit = latest_ledger_->probes_.at(probe).limit.value_or(UINT64_MAX);
  if (limit == UINT64_MAX) {
    pending_.at(probe) += events;
    all_pending_ += events;
    if (all_pending_ >= kMostPendingEvents) publish();
    return events;
  }
  const uint64_t before = latest_ledger_->arrived_[probe].fetch_add(events);
  if (before >= limit) return 0;
  if (limit - before > events) return events;
  generations_.advance();
  return limit - before;
}

}  // namespace ptxprobe::collector
