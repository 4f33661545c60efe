// What a run notes for its summary, whichever spec it came from.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "report/results.h"
#include "runtime/collector/collector.h"

namespace ptxprobe::cli {

/// Thread-safe. Kernel names are mangled.
class Remarks {
 public:
  /// A run that traces the host has results even without probes.
  explicit Remarks(bool traces_host) : traces_host_(traces_host) {}

  /// A warning that was given before is dropped.
  void warn(std::string warning);
  /// Notes that an agent has got into the program.
  void note_contact() { has_contact_ = true; }
  /// Notes that a spec asked for `kernel`.
  void want(const std::string& kernel);
  /// Notes how much a twin disturbs its kernel, and warns if that costs occupancy.
  void note(Disturbance disturbance);
  /// Keeps what the summary says of a spec that has ended.
  void keep(SpecSummary spec);

  /// Those that were given, without the ones that results() draws from its totals.
  std::vector<std::string> warnings() const;

  /// The run so far. `specs` have not ended. `is_named` tells whether they ask for a kernel, as an
  /// agent that has lost contact asks about none.
  Results results(std::vector<SpecSummary> specs, const collector::Collected& collected,
                  const std::function<bool(const std::string&)>& is_named) const;

 private:
  bool traces_host_;
  std::atomic<bool> has_contact_ = false;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::set<std::string> wanted_;
  std::vector<SpecSummary> ended_;
  std::vector<Disturbance> kernels_;
};

}  // namespace ptxprobe::cli
