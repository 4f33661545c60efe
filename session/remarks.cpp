#include "session/remarks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "injector/kernel_names.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

void add_launches(Results& results, const collector::Collected& collected,
                  const std::function<bool(const std::string&)>& is_wanted) {
  // Overloads share the name that is shown.
  std::map<collector::LaunchKind, SkippedKernel> skipped;
  results.launches_skipped = collected.untallied;
  for (const auto& [kind, launches] : collected.launches) {
    if (kind.outcome == abi::Outcome::Probed) {
      results.launches_probed += launches;
      continue;
    }
    results.launches_skipped += launches;
    const std::string name = injector::kernel_names(kind.kernel).short_name;
    SkippedKernel& entry = skipped
                               .try_emplace({kind.outcome, name, kind.detail},
                                            SkippedKernel{kind.outcome, name, kind.detail})
                               .first->second;
    entry.launches += launches;
    if (abi::is_unwanted(kind.outcome) && is_wanted(kind.kernel)) entry.was_wanted = true;
  }
  for (auto& [kind, entry] : skipped) results.skipped.push_back(std::move(entry));
}

void add_warnings(Results& results, bool traces_host, bool has_contact) {
  if (results.specs.empty() && !traces_host) {
    results.warnings.emplace_back(
        "there were no probes: give --spec FILE, -p BUILTIN or -e 'PROBE' before the program, or "
        "use `ptxprobe ctl` while it runs");
  }
  if (results.launches_probed + results.launches_skipped == 0) {
    results.warnings.emplace_back(has_contact ? "the program ended before it had launched a kernel"
                                              : "no kernel launch was seen; if there was one, the "
                                                "program may be statically linked or setuid");
  }
  uint64_t dropped = results.lost;
  for (const SpecSummary& spec : results.specs) {
    for (const ProbeSummary& probe : spec.probes) dropped -= probe.unwritten;
  }
  if (dropped != 0) {
    results.warnings.push_back(fmt::format(
        "{} lost: rings were full under --overflow drop, or ptxprobe stood still for over 3 s",
        counted(dropped, "event was", "events were")));
  }
}

}  // namespace

void Remarks::warn(std::string warning) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(warnings_, warning) == warnings_.end()) {
    warnings_.push_back(std::move(warning));
  }
}

void Remarks::want(const std::string& kernel) {
  const std::lock_guard lock(mutex_);
  wanted_.insert(kernel);
}

void Remarks::note(Disturbance disturbance) {
  if (auto warning = occupancy_warning(disturbance)) warn(std::move(*warning));
  const std::lock_guard lock(mutex_);
  add_disturbance(kernels_, std::move(disturbance));
}

void Remarks::keep(SpecSummary spec) {
  const std::lock_guard lock(mutex_);
  ended_.push_back(std::move(spec));
}

std::vector<std::string> Remarks::warnings() const {
  const std::lock_guard lock(mutex_);
  return warnings_;
}

Results Remarks::results(std::vector<SpecSummary> specs, const collector::Collected& collected,
                         const std::function<bool(const std::string&)>& is_named) const {
  const std::lock_guard lock(mutex_);
  Results results{.specs = std::move(specs), .warnings = warnings_, .gaps = collected.gaps};
  results.kernels = kernels_;
  results.specs.insert(results.specs.end(), ended_.begin(), ended_.end());
  std::ranges::sort(results.specs, {}, &SpecSummary::number);
  for (const SpecSummary& spec : results.specs) {
    for (const ProbeSummary& probe : spec.probes) {
      results.delivered += probe.delivered;
      results.lost += probe.lost;
    }
  }
  add_launches(results, collected, [&](const std::string& kernel) {
    return wanted_.contains(kernel) || is_named(kernel);
  });
  add_warnings(results, traces_host_, has_contact_);
  return results;
}

}  // namespace ptxprobe::cli
