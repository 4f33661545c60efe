// The specs of a run: the present one, those it replaced whose twins still run, and those that came
// embedded in rewritten code.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "session/run_spec.h"

namespace ptxprobe::cli {

/// Keeps a spec alive. When the last hold on a replaced spec goes, its results are written.
using SpecHold = std::shared_ptr<RunSpec>;

/// Thread-safe. It must outlive every hold.
class SpecSet {
 public:
  SpecSet(Services services, CompiledSpec first);

  /// Null while probing is off. Until a spec is given, it is one with no probes.
  SpecHold present() const;
  /// Loads the manifest's spec unless an equal one came before. Throws as injector::spec_of() does.
  SpecHold embedded(const injector::Manifest& manifest);

  // The rest take turns. Each change holds for launches that begin after it returns.

  SpecText present_text() const;
  /// Returns the new spec's number.
  uint32_t load(CompiledSpec compiled);
  void set_on(bool is_on);
  /// Throws std::runtime_error if the present spec has no such probe.
  void set_rate(const std::string& probe, uint32_t rate);

  Status status();
  void write_snapshot();
  /// Only with a trace. Returns the bytes that it took there.
  uint64_t write_checkpoint();
  /// Shows `visit` each spec that is still in use, with its results so far.
  void visit_so_far(const std::function<void(const probes::Spec&, const SpecResults&)>& visit);

  struct Ending {
    Sections sections;  ///< Of the specs that were never replaced.
    Results results;
  };
  /// Once every session has ended.
  Ending finish();

 private:
  /// Needs the mutex.
  SpecHold add(CompiledSpec compiled, bool is_embedded);
  void retire(RunSpec& spec) const;
  std::vector<SpecHold> alive() const;
  void note_rates_used();
  Status status_of(std::vector<SpecSummary> summaries) const;

  Services services_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex turn_;               ///< Taken before the mutex.
  uint64_t probed_launches_ = 0;  ///< When the rates were last noted.

  mutable std::mutex mutex_;
  bool is_on_ = true;
  uint32_t last_number_ = 0;
  std::vector<std::weak_ptr<RunSpec>> all_;
  SpecHold present_;
  std::vector<SpecHold> embedded_;
};

}  // namespace ptxprobe::cli
