// The collector's view of one probed process: its shared memory and what the agent says is in it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "runtime/abi/messages.h"
#include "runtime/collector/collector.h"
#include "support/handles.h"

namespace ptxprobe::collector {

/// One thread at a time. `collector` must outlive it. The constructor, each add() and drop() throw
/// std::exception if what they are told does not fit the memory or the known twins.
class Process {
 public:
  Process(Collector& collector, uint32_t pid, Descriptor memory);
  ~Process();

  /// `ledger` is held until the twin is dropped or the process is destroyed.
  TwinNumbers add_twin(abi::SiteTable table, std::shared_ptr<Ledger> ledger,
                       Attribution attribution = {});
  /// Returns the part's first emitter.
  uint32_t split(const abi::SplitTwin& split, Attribution attribution) {
    return tables_.split(split.twin, split.stack, std::move(attribution));
  }
  /// Starts to drain them, on at most `threads` threads.
  void add(const abi::AddRings& rings, uint32_t threads = 1);
  void add(const abi::AddCounters& counters);
  void add(abi::AddTally tally);
  void add(abi::AddPhase phase) { tables_.phases().add(phase.number, std::move(phase.path)); }
  Places& places() { return *places_; }
  /// Returns a line for each launch that has now made no progress for too long.
  std::vector<std::string> add(abi::LongLaunches launches);

  /// Gives the twin's ledger its last records and its totals, and frees its part of the memory.
  void drop(const abi::DropTwin& dropped);

  /// Drains what is left and hands over the process's totals. Call it once, when the process has
  /// ended.
  void finish();

 private:
  friend class Collector;
  class Rings;

  // These need the collector's mutex.
  void write_sample_rates();
  void read_tallies(Collected& collected) const;
  void read_running_counters(const Ledger& ledger, std::map<Origin, Totals>& totals) const;
  /// Returns what went wrong, or nothing.
  std::string read_counters(const TwinEntry& twin, const abi::AddCounters& counters,
                            std::map<Origin, Totals>& totals, bool is_final) const;
  Totals& totals_in(std::map<Origin, Totals>& totals, const Ledger& ledger, uint32_t device) const;
  /// With `is_ending`, however short a time they have waited. Returns as add() does.
  std::vector<std::string> report_hangs(bool is_ending);
  void close_counters(const TwinEntry& twin, const abi::AddCounters& counters);
  void add_gap(const std::string& what);

  void settle_rings();

  Collector& collector_;
  uint32_t pid_;
  Descriptor memory_;
  Mapping header_mapping_;
  abi::SessionHeader& header_;
  SharedWords::Member heartbeat_;
  SharedWords::Member generation_;
  TwinTables tables_;
  const std::shared_ptr<Places> places_ = std::make_shared<Places>();
  std::vector<std::unique_ptr<Rings>> rings_;
  // Changed under the collector's mutex.
  std::multimap<uint32_t, abi::AddCounters> counters_;  ///< By twin.
  std::map<uint32_t, LaunchKind> tallies_;
  std::map<uint32_t, abi::LongLaunches> long_launches_;  ///< The latest, by device.
};

}  // namespace ptxprobe::collector
