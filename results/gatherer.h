// Where a live run and a replayed trace meet. Both feed this, which works out what follows from
// the events, and hands the finished results to the formats.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "results/format.h"
#include "results/host/host_summary.h"

namespace ptxprobe {

/// Thread-safe.
class Gatherer {
 public:
  /// The formats must outlive it. Only the first gets the probes' events. `keeps_last_events` is
  /// for twins that were made for --flight-recorder.
  explicit Gatherer(std::vector<Format*> formats, bool keeps_last_events = false)
      : formats_(std::move(formats)), keeps_last_events_(keeps_last_events) {}

  /// What takes the spec's events. Keep it until the spec's results have been written. `spec` and
  /// the gatherer must outlive it.
  std::shared_ptr<collector::EventSink> add_spec(const probes::Spec& spec, uint32_t number);

  /// Events come when they are complete, so not in the order of time. An Allocate comes before any
  /// record of a later launch.
  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event);
  /// A later one for the same device replaces an earlier one.
  void add_clock(const collector::Origin& origin, const abi::ClockAlignment& clock);
  void add_measurement(const collector::Origin& origin, const abi::Measurement& measurement);
  /// Makes the run a profile, which gets a verdict. It must come before the host events.
  void set_rules(RuleSet rules);
  Measured measured() const { return evidence_.totals(); }

  /// Each sink of the spec has been flushed for the last time.
  void write_replaced(SpecResults spec);
  /// What is kept of those specs. The results of a run start from this.
  Results replaced_specs() const;

  void write_snapshot(Results so_far);
  /// Adds the host's totals and the tables to `results`, and ends the formats.
  void finish(Results& results);

  collector::Stacks& stacks() { return stacks_; }

 private:
  class SpecEvents;

  void add_kept_events(SpecResults& spec, bool is_final) const;

  const std::vector<Format*> formats_;
  const bool keeps_last_events_;
  collector::Stacks stacks_;
  HostSummary host_;
  Evidence evidence_;
  std::optional<RuleSet> rules_;
  BySpec<SpecEvents> events_;
  mutable std::mutex mutex_;
  Results replaced_;
};

}  // namespace ptxprobe
