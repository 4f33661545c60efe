// One spec's event counts and aggregates, from all processes.
#pragma once

#include <atomic>
#include <bitset>
#include <cstdint>
#include <map>
#include <vector>

#include "runtime/collector/record.h"
#include "runtime/collector/shared_words.h"
#include "runtime/collector/totals.h"

namespace ptxprobe::collector {

/// Thread-safe. Collector::totals() reads it. `sink` must outlive it.
class Ledger {
 public:
  Ledger(std::vector<ProbeShape> probes, EventSink& sink);

  /// The probes that have delivered their `limit`. Every process's generation advances after this
  /// has grown.
  std::bitset<abi::kMaxProbes> silenced() const;

  Shown shown_capture(uint32_t probe, size_t capture) const {
    const std::vector<Shown>& captures = probes_.at(probe).captures;
    return capture < captures.size() ? captures[capture] : Shown::Other;
  }

 private:
  friend class Collector;
  friend class Router;
  friend class Process;

  const std::vector<ProbeShape> probes_;
  EventSink& sink_;
  std::vector<std::atomic<uint64_t>> arrived_;
  /// Of the twins that have ended. Under the collector's mutex.
  std::map<Origin, Totals> totals_;
};

}  // namespace ptxprobe::collector
