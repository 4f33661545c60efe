// One of the specs of a run, with all that is kept for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "injector/service/twin_service.h"
#include "report/report.h"
#include "report/status_line.h"
#include "runtime/collector/collector.h"
#include "session/coverage.h"
#include "session/run.h"
#include "session/spec_text.h"

namespace ptxprobe::cli {

class TraceRecorder;

/// What all the specs and connections of a run share.
struct Services {
  const RunOptions& options;
  const injector::TwinSettings& twin_settings;
  Report& report;
  Remarks& remarks;
  collector::Collector& collector;
  StatusLine& status_line;
  TraceRecorder* trace = nullptr;  ///< With --trace. It is then `report` too.
};

/// Its parts are thread-safe. The rest is for one thread at a time.
class RunSpec {
 public:
  RunSpec(Services services, uint32_t number, CompiledSpec compiled, bool is_embedded);

  uint32_t number() const { return number_; }
  const SpecText& text() const { return compiled_.text; }
  const probes::Spec& spec() const { return compiled_.spec; }
  injector::TwinService& twins() { return twins_; }
  Coverage& coverage() { return coverage_; }
  collector::Ledger& ledger() { return ledger_; }

  /// Whether a launch of `kernel` needs a twin of this spec (Probed), and if not, why.
  abi::Outcome select(const std::string& kernel) {
    return coverage_.select(kernel, ledger_.silenced());
  }

  /// Gives a probe another sampling rate in every process. Only for the present spec.
  void set_rate(size_t probe, uint32_t rate);
  /// Notes that launches were probed at the present rates.
  void note_rates_used();

  void mark_replaced() { at_end_ = run_reach(); }
  bool is_replaced() const { return at_end_.has_value(); }

  SpecResults results_so_far() const;
  /// Once no twin is left. Also gives the warnings that only the end can.
  SpecResults final_results() const;
  Sections render(const SpecResults& results) { return report_->render(results); }

 private:
  SpecResults results_of(std::vector<collector::ProbeTotals> totals) const;
  /// Of the whole run so far.
  Reach run_reach() const;

  Services services_;
  const uint32_t number_;
  const CompiledSpec compiled_;
  const bool is_embedded_;
  const Reach at_start_ = is_embedded_ ? Reach() : run_reach();
  std::optional<Reach> at_end_;
  injector::TwinService twins_;
  Coverage coverage_;
  std::unique_ptr<SpecReport> report_;
  collector::Ledger ledger_;
  collector::SampleRates rates_ = {};
  std::vector<std::vector<uint32_t>> rates_used_;
};

}  // namespace ptxprobe::cli
