// The specs of a run: the present one, those it replaced whose twins still run, and those that came
// embedded in rewritten code.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "session/run_spec.h"

namespace ptxprobe::session {

/// When the last reference to a replaced spec goes, its results are written.
using SharedSpec = std::shared_ptr<RunSpec>;

/// Thread-safe. It must outlive every SharedSpec.
class SpecSet {
 public:
  SpecSet(Services services, CompiledSpec first);

  /// Null while probing is off. Until a spec is given, it is one with no probes.
  SharedSpec present() const;
  /// Loads the manifest's spec unless an equal one came before. Throws as injector::spec_of() does.
  SharedSpec embedded(const injector::Manifest& manifest);

  // The rest exclude each other. Each change holds for launches that begin after it returns.

  SpecText present_text() const;
  /// Returns the new spec's number.
  uint32_t load(CompiledSpec compiled);
  void set_on(bool is_on);
  /// Throws std::runtime_error if the present spec has no such probe.
  void set_rate(const std::string& probe, uint32_t rate);

  /// Calls `use` with the results so far. Their specs stay alive, and unchanged, until it returns.
  void with_results(const std::function<void(const Results&)>& use);
  void write_snapshot();

  /// Once every process has ended. The specs that the results point to live as long as this.
  Results final_results();

 private:
  /// Needs the mutex.
  SharedSpec add(CompiledSpec compiled, bool is_embedded);
  void retire(RunSpec& spec) const;
  std::vector<SharedSpec> alive() const;
  void note_rates_used();
  /// Adds what belongs to no spec.
  void add_run(Results& results) const;

  Services services_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex change_mutex_;       ///< Taken before the mutex.
  uint64_t probed_launches_ = 0;  ///< When the rates were last noted.

  mutable std::mutex mutex_;
  bool is_on_ = true;
  uint32_t last_number_ = 0;
  std::vector<std::weak_ptr<RunSpec>> all_;
  SharedSpec present_;
  std::vector<SharedSpec> embedded_;
};

}  // namespace ptxprobe::session
