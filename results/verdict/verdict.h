// The answer of `ptxprobe profile`: what limits the run, and what fixing each cause would gain.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "results/location.h"

namespace ptxprobe {

struct Results;

/// What a profile was run with, from which its verdict can be worked out again.
struct RuleSet {
  std::vector<probes::SpecSource> sources;
  /// The names of the probes that the spec has only for the rules' sake.
  std::vector<std::string> own_probes;
};

/// A finding of a rule.
struct Advice {
  std::string rule;
  std::string message;
  Location location;
  abi::Stack stack;
  std::optional<double> gain;  ///< In nanoseconds. Nothing if the evidence for it is missing.
};

struct Verdict {
  std::string bound;  ///< As KernelProfile::bound().
  std::string text;
  double busy_time = 0;  ///< Of all devices, in nanoseconds.
  double idle_time = 0;
  std::string straggler;
  std::vector<Advice> findings;  ///< By gain, the unknown ones last.
  bool has_more_findings = false;
  std::set<std::string> unjudged;  ///< Kernels that matter, and lack counters or probes.
  std::set<std::string> rules;     ///< The names of those that were applied.

  /// "would save about 1.20 ms (35%)".
  std::string gain_text(const Advice& advice) const;
};

/// Sets `results.verdict` from its measurements, and takes the findings away from the rules' own
/// probes, which are only evidence.
void add_verdict(Results& results, const RuleSet& rules);

}  // namespace ptxprobe
