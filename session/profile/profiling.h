// What the connections of a run share for `--stalls`, `--counters` and `ptxprobe profile`.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "results/verdict/rules.h"
#include "session/probe_matches.h"
#include "session/profile/sensors.h"
#include "session/run.h"

namespace ptxprobe::session {

/// Where CUPTI may be, in the order in which to try them.
std::vector<std::string> cupti_paths();

/// Thread-safe. Kernel names are mangled.
class Profiling {
 public:
  /// `spec` is the run's first. The other arguments must outlive it. Throws probes::SpecError.
  Profiling(const RunOptions& options, const probes::Spec& spec, Gatherer& gatherer,
            RunNotes& notes);

  const abi::ProfileSettings settings;
  Sensors sensors;

  /// Applies the rules. Returns whether the kernel is to get any probe.
  bool choose_probes(const std::string& kernel, const KernelProfile& profile);
  /// Whether the spec has that probe only for the rules' sake.
  bool is_own(const std::string& probe) const;
  /// Those of the rules' probes that the kernel is not to get.
  ProbeSet left_out(const probes::Spec& spec, const std::string& kernel) const;

 private:
  const std::optional<RuleSet>& rule_set_;
  std::vector<Rule> rules_;
  bool has_users_probes_;
  mutable std::mutex mutex_;
  std::set<std::pair<std::string, std::string>> chosen_;  ///< Kernels, and their probes.
};

}  // namespace ptxprobe::session
