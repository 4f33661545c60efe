// Everything that one run gathers, from all its processes.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "runtime/abi/outcome.h"
#include "runtime/collector/ledger.h"

namespace ptxprobe::collector {

class Process;

/// Launches of one kernel with one outcome.
struct LaunchKind {
  abi::Outcome outcome = abi::Outcome::Probed;
  std::string kernel;  ///< Mangled.
  std::string detail;

  auto operator<=>(const LaunchKind&) const = default;
};

/// What one device of one process gave to a probe's table.
struct Share {
  Origin origin;
  RowTable table;
};

/// The rows of all `shares` together. Floats are added in the order of the shares.
std::vector<Row> merged_rows(const ProbeShape& probe, const std::vector<Share>& shares);

struct ProbeTotals {
  std::vector<Row> rows;
  uint64_t delivered = 0;
  uint64_t lost = 0;  ///< While twins run, it includes events that are on their way.
  uint64_t overflow = 0;
  uint64_t unclosed = 0;
  bool has_uncounted_events = false;  ///< More arrived than the GPU is known to have counted.
  std::vector<Share> shares;          ///< By origin, for each that loaded a twin of the spec.
};

struct Collected {
  std::map<LaunchKind, uint64_t> launches;  ///< No count is 0.
  uint64_t untallied = 0;                   ///< Unprobed launches of unknown kernels.
  std::vector<std::string> gaps;            ///< Each a reason why results may be missing.
  std::set<uint32_t> processes;             ///< Those that are still running.

  void add_gap(std::string reason) {
    if (std::ranges::count(gaps, reason) == 0) gaps.push_back(std::move(reason));
  }
};

/// As abi::SessionHeader::sample_rates.
using SampleRates = std::array<uint32_t, abi::kMaxProbes>;

/// Thread-safe. It is fed by a Process for each process.
class Collector {
 public:
  Collector();

  /// Has every agent ask anew, before its next launch of a kernel, whether and how to probe it.
  void outdate_twins() { generations_.advance(); }
  /// For every process, later ones too.
  void set_sample_rates(const SampleRates& rates);

  void add_gap(std::string reason);
  /// For Ctrl-C: launches that make no progress count as hung now. Returns a line for each.
  std::vector<std::string> report_hangs();

  Collected collected() const;
  /// One for each probe. Twins that still run are included as of their latest flush.
  std::vector<ProbeTotals> totals(const Ledger& ledger) const;

 private:
  friend class Process;

  SharedWords generations_;
  SharedWords heartbeats_;

  /// Also for what ledgers and processes have counted, so that nothing is seen twice, or missed, as
  /// it moves from a process to a total.
  mutable std::mutex mutex_;
  Collected finished_;
  std::set<Process*> processes_;
  SampleRates sample_rates_ = {};

  std::jthread heartbeat_thread_;
};

}  // namespace ptxprobe::collector
