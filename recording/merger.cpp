#include "recording/merger.h"

#include <fmt/core.h>

#include <algorithm>

namespace ptxprobe::cli {
namespace {

Reach reach_of(const Results& results) {
  Reach reach{results.launches_probed, results.launches_probed + results.launches_skipped};
  for (const SkippedKernel& entry : results.skipped) {
    if (entry.outcome == abi::Outcome::NoSites) reach.examined += entry.launches;
  }
  return reach;
}

}  // namespace

MergedSpec& Merger::spec_for(const trace::Spec& stored,
                             const std::vector<const MergedSpec*>& taken) {
  const std::string identity = identity_of(stored);
  for (auto& [number, spec] : specs_) {
    if (!spec.ending && spec.identity() == identity && std::ranges::count(taken, &spec) == 0) {
      return spec;
    }
  }
  uint32_t number = stored.number;
  while (number == 0 || specs_.contains(number)) ++number;
  return specs_.try_emplace(number, stored, number, report_).first->second;
}

std::string Merger::name_host(const std::string& host, uint32_t pid) {
  if (!first_host_) first_host_ = host;
  const uint32_t runs = ++runs_[{host, pid}];
  if (runs > 1) return fmt::format("{}#{}", host, runs);
  return names_hosts_ || host != *first_host_ ? host : "";
}

void Merger::retire(MergedSpec& spec) {
  SpecResults results = spec.results(false);
  results.is_only = false;
  report_.write(spec.report().render(results));
  spec.ending = std::move(results.summary);
}

void Merger::write_snapshot(const std::vector<MergedSpec*>& specs, Status status) {
  Sections sections;
  for (MergedSpec* spec : specs) {
    if (!spec->ending && !spec->is_empty()) sections += spec->report().render(spec->results(true));
  }
  add_specs(status.so_far);
  report_.write_snapshot(sections, status);
}

void Merger::finish(Results& results) {
  Sections sections;
  for (auto& [number, spec] : specs_) {
    if (spec.ending || spec.is_empty()) continue;
    SpecResults its = spec.results(false);
    its.is_only = specs_.size() == 1;
    // Older traces count launches only for the whole run, and damage is a gap too.
    if (its.is_only) its.summary.reach = reach_of(results);
    its.summary.reach.has_gaps = !results.gaps.empty();
    sections += spec.report().render(its);
    spec.ending = std::move(its.summary);
    if (spec.has_stale_findings()) {
      results.warnings.push_back(fmt::format(
          "this ptxprobe cannot load spec {}, so its findings are those of each run on its own",
          number));
    }
  }
  add_specs(results);
  report_.finish(sections, results);
}

void Merger::add_specs(Results& results) const {
  for (const auto& [number, spec] : specs_) {
    if (!spec.ending) continue;
    results.specs.push_back(*spec.ending);
    for (const ProbeSummary& probe : spec.ending->probes) {
      results.delivered += probe.delivered;
      results.lost += probe.lost;
    }
  }
}

}  // namespace ptxprobe::cli
