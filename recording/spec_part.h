// What one run's trace holds of one of its specs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "probes/spec.h"
#include "recording/format/payloads.h"
#include "results/results.h"
#include "runtime/collector/record.h"

namespace ptxprobe::recording {

/// A run records its aggregates at every checkpoint. This keeps the most complete copy.
class SpecPart {
 public:
  /// `spec` must outlive it.
  explicit SpecPart(const probes::Spec& spec)
      : spec_(spec), replayed_(spec.probes.size()), sites_seen_(spec.probes.size()) {}

  // These throw trace::FormatError.
  void add(trace::Totals totals);
  /// `origin` is that of its rows.
  void add(trace::Rows rows, collector::Origin origin);

  void note_sites(const abi::SiteTable& table);
  void count_events(uint32_t probe, uint64_t events) { replayed_[probe] += events; }

  struct Batch {
    trace::Rows rows;
    collector::Origin origin;
  };
  /// Null if none survived.
  const std::vector<Batch>* batches() const;
  /// The latest counts. Events that were counted but not replayed are lost, unless `is_snapshot`:
  /// they are then still to come.
  trace::ProbeCounts counts(uint32_t probe, bool is_snapshot) const;

  Coverage coverage() const {
    if (!totals_ || totals_->probes.empty()) return {};
    const trace::ProbeCounts& first = totals_->probes.front();
    return {first.launches_examined, first.launches, first.has_gaps};
  }

  bool is_empty() const;
  bool is_replaced() const { return totals_ && totals_->is_replaced; }
  /// Whether no chunk of that copy is missing.
  bool is_whole() const;
  /// Whether it is also the copy from the spec's end.
  bool is_final() const;

 private:
  struct Checkpoint {
    std::optional<uint64_t> expected_batches;
    std::vector<Batch> batches;
    uint64_t rows = 0;
  };
  using Checkpoints = std::map<uint64_t, Checkpoint>;  ///< By serial.

  Checkpoint& checkpoint(uint64_t serial);
  Checkpoints::const_iterator best() const;

  const probes::Spec& spec_;
  std::optional<trace::Totals> totals_;  ///< The latest.
  Checkpoints checkpoints_;
  std::vector<uint64_t> replayed_;
  std::vector<uint64_t> sites_seen_;  ///< For when no totals survive.
};

}  // namespace ptxprobe::recording
