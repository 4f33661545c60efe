// The rules of `ptxprobe profile`: which probes a kernel gets, and what counts as a finding.
// docs/profile.md describes their files.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "results/verdict/rule_rows.h"

namespace ptxprobe {

/// Each of its tests is the report of a probe whose keys are the columns of its rows.
struct Rule {
  std::string name;
  RuleSubject subject = RuleSubject::Kernel;
  std::string probe;  ///< Whose rows it needs, if any.
  probes::Probe choice;
  probes::Probe judgement;

  /// Whether the kernel, as measured so far, is to get `probe`.
  bool wants_probe(const KernelProfile& profile) const;
  std::vector<Advice> apply(const std::vector<RuleRow>& rows) const;
};

/// Gives null if there is none of that name.
using FindProbe = std::function<const probes::Probe*(const std::string&)>;

/// A rule replaces an earlier one of the same name. Throws probes::SpecError.
std::vector<Rule> load_rules(const std::vector<probes::SpecSource>& sources,
                             const FindProbe& find_probe);

}  // namespace ptxprobe
