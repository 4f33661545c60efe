#include "recording/merger.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>

namespace ptxprobe::recording {
namespace {

Coverage coverage_of(const Results& results) {
  Coverage coverage{results.launches_probed, results.launches_probed + results.launches_skipped};
  for (const SkippedKernel& entry : results.skipped) {
    if (Coverage::examines(entry.outcome)) coverage.examined += entry.launches;
  }
  return coverage;
}

}  // namespace

MergedSpec& Merger::spec_for(const trace::Spec& stored,
                             const std::vector<const MergedSpec*>& taken) {
  const std::string identity = identity_of(stored);
  for (auto& [number, spec] : specs_) {
    if (!spec.is_written && spec.identity() == identity && std::ranges::count(taken, &spec) == 0) {
      return spec;
    }
  }
  uint32_t number = stored.number;
  while (number == 0 || specs_.contains(number)) ++number;
  return specs_.try_emplace(number, stored, number, gatherer_).first->second;
}

std::string Merger::name_host(const std::string& host, uint32_t pid) {
  if (!first_host_) first_host_ = host;
  const uint32_t runs = ++runs_[{host, pid}];
  if (runs > 1) return fmt::format("{}#{}", host, runs);
  return names_hosts_ || host != *first_host_ ? host : "";
}

void Merger::retire(MergedSpec& spec) {
  gatherer_.write_replaced(spec.results(false));
  spec.is_written = true;
}

void Merger::write_snapshot(const std::vector<MergedSpec*>& specs, Results so_far) {
  for (MergedSpec* spec : specs) {
    if (!spec->is_written && !spec->is_empty()) so_far.add(spec->results(true));
  }
  gatherer_.write_snapshot(std::move(so_far));
}

void Merger::finish(Results& results) {
  results.specs = gatherer_.replaced_specs().specs;
  for (auto& [number, spec] : specs_) {
    if (spec.is_written || spec.is_empty()) continue;
    SpecResults its = spec.results(false);
    its.is_only = specs_.size() == 1;
    // Older traces count launches only for the whole run, and damage is a gap too.
    if (its.is_only) its.coverage = coverage_of(results);
    its.coverage.has_gaps = !results.gaps.empty();
    results.add(std::move(its));
    if (spec.has_stale_findings()) {
      results.warnings.push_back(fmt::format(
          "this ptxprobe cannot load spec {}, so its findings are those of each run on its own",
          number));
    }
  }
  gatherer_.finish(results);
}

}  // namespace ptxprobe::recording
