#include "results/diff/run_digest.h"

#include "results/probe_tables.h"

namespace ptxprobe {

void DigestFormat::add_host_event(const collector::Origin& /*origin*/, const abi::HostEvent& event,
                                  const std::optional<Allocation>& /*allocation*/) {
  const std::lock_guard lock(mutex_);
  if (event.kind == abi::HostKind::Launch) digest_.kernels[event.name].add(event);
  if (event.kind == abi::HostKind::GraphLaunch)
    digest_.kernels[std::string(kGraphReplays)].add(event);
}

void DigestFormat::write_replaced(const SpecResults& spec) {
  const std::lock_guard lock(mutex_);
  for (const ProbeResults& probe : spec.probes) {
    if (!probe.has_report) continue;
    digest_.probes.insert(probe.name);
    if (spec.is_partial || spec.coverage.has_gaps || probe.findings_omitted != 0 ||
        probe.overflow != 0)
      digest_.partial_probes.insert(probe.name);
    for (const Finding& finding : probe.findings)
      digest_.findings.push_back({probe.name, location_of(probe, finding), finding.message});
  }
}

void DigestFormat::finish(const Results& results) {
  for (const SpecResults& spec : unwritten_specs(results)) write_replaced(spec);
  const std::lock_guard lock(mutex_);
  for (const SkippedKernel& skipped : results.skipped) {
    if (!Coverage::examines(skipped.outcome) && skipped.outcome != abi::Outcome::NotChosen)
      digest_.skipped_kernels.insert(skipped.kernel);
  }
  digest_.gaps = results.gaps;
  for (const KernelProfile& profile : results.profiles)
    digest_.counters[profile.kernel] = profile.counters;
  if (!results.verdict) return;
  digest_.skipped_kernels.insert(results.verdict->unjudged.begin(),
                                 results.verdict->unjudged.end());
  const std::set<std::string>& rules = results.verdict->rules;
  digest_.probes.insert(rules.begin(), rules.end());
  if (!results.gaps.empty() || results.verdict->has_more_findings)
    digest_.partial_probes.insert(rules.begin(), rules.end());
  for (const Advice& advice : results.verdict->findings)
    digest_.findings.push_back({advice.rule, advice.location, advice.message});
}

}  // namespace ptxprobe
