// One of the specs of a run, with all that is kept for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injector/service/twin_service.h"
#include "recording/recorder.h"
#include "results/gatherer.h"
#include "runtime/collector/collector.h"
#include "session/probe_matches.h"
#include "session/run.h"
#include "session/spec_text.h"
#include "support/status_line.h"

namespace ptxprobe::session {

class Profiling;

/// What all the specs and connections of a run share.
struct Services {
  const RunOptions& options;
  const injector::TwinSettings& twin_settings;
  Gatherer& gatherer;
  RunNotes& notes;
  collector::Collector& collector;
  StatusLine& status_line;
  Profiling& profiling;
  recording::TraceRecorder* trace = nullptr;  ///< With --trace.
};

/// twins(), matches(), ledger() and select() are thread-safe. The rest is for one thread at a time.
class RunSpec {
 public:
  RunSpec(Services services, uint32_t number, CompiledSpec compiled, bool is_embedded);

  uint32_t number() const { return number_; }
  const SpecText& text() const { return compiled_.text; }
  const probes::Spec& spec() const { return compiled_.spec; }
  injector::TwinService& twins() { return twins_; }
  ProbeMatches& matches() { return matches_; }
  collector::Ledger& ledger() { return ledger_; }

  /// Whether a launch of `kernel` needs a twin of this spec (Probed), and if not, why.
  abi::Outcome select(const std::string& kernel) {
    return matches_.select(kernel, ledger_.silenced());
  }

  /// The probes whose events nobody would read. They keep their aggregates.
  ProbeSet unread_probes() const;

  /// Gives a probe another sampling rate in every process. Only for the present spec.
  void set_rate(size_t probe, uint32_t rate);
  /// Notes that launches were probed at the present rates.
  void note_rates_used();

  void mark_replaced() { at_end_ = run_coverage(); }
  bool is_replaced() const { return at_end_.has_value(); }

  SpecResults results_so_far() const;
  /// Once no twin is left. Also warns of probes that matched nothing or overflowed.
  SpecResults final_results() const;

 private:
  SpecResults results_of(std::vector<collector::ProbeTotals> totals) const;
  /// Of the whole run so far.
  Coverage run_coverage() const;

  Services services_;
  const uint32_t number_;
  const CompiledSpec compiled_;
  const bool is_embedded_;
  const Coverage at_start_ = is_embedded_ ? Coverage() : run_coverage();
  std::optional<Coverage> at_end_;
  injector::TwinService twins_;
  ProbeMatches matches_;
  std::shared_ptr<collector::EventSink> events_;
  collector::Ledger ledger_;
  collector::SampleRates rates_ = {};
  std::vector<std::vector<uint32_t>> rates_used_;
};

}  // namespace ptxprobe::session
