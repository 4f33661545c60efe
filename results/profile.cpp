#include "results/profile.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "results/probe_tables.h"

namespace ptxprobe {
namespace {

using Kind = ProfileNode::Kind;
using Path = std::vector<ProfileNode>;

/// What runs below a launch: for a fused kernel the model's frames, and then the kernel's own.
using Lines = std::map<abi::Stack, uint64_t, abi::StackLess>;
using LinesByLaunch = std::map<std::pair<const abi::CallStack*, std::string>, Lines>;

bool counts_instructions_by_line(const ProbeResults& results) {
  const probes::Probe* probe = results.probe;
  return probe != nullptr && probe->at.contains(probes::AttachPoint::Instruction) &&
         probe->when.kind == probes::ExprKind::Number && !probe->aggregates.empty() &&
         probe->aggregates[0].kind == probes::AggregateKind::Count &&
         std::ranges::any_of(probe->by, [](const auto& key) {
           return names_field(key.expr, probes::Field::UserLine);
         });
}

LinesByLaunch count_lines(const Results& results) {
  LinesByLaunch all;
  for (const SpecResults& spec : results.specs) {
    const auto probe = std::ranges::find_if(spec.probes, counts_instructions_by_line);
    if (probe == spec.probes.end()) continue;
    for (const collector::Row& row : probe->rows) {
      const std::string kernel = location_of(*probe->probe, row).kernel;
      for (const auto& [stack, values] : row.parts) {
        if (stack && !stack->frames.empty() && stack->frames[0].is_device)
          all[{stack->outer.get(), kernel}][stack] += as_natural(values[0]).value_or(0);
      }
    }
  }
  return all;
}

Path path_of(const StackTotals& totals) {
  Path path;
  if (totals.stack) {
    const std::vector<const abi::Frame*> frames = totals.stack->all_frames();
    for (const abi::Frame* frame : frames | std::views::reverse)
      path.push_back({Kind::Frame, *frame});
    if (!totals.stack->op.empty()) path.push_back({Kind::Operator, {.function = totals.stack->op}});
  }
  path.push_back({totals.is_transfer ? Kind::Transfer : Kind::Kernel, {.function = totals.name}});
  return path;
}

}  // namespace

std::vector<ProfileSample> profile_of(const Results& results) {
  const LinesByLaunch counts = count_lines(results);
  std::vector<ProfileSample> samples;
  for (const StackTotals& totals : results.host.stacks) {
    ProfileSample whole{path_of(totals), totals.calls.count, totals.calls.gpu_time};
    if (const auto lines = counts.find({totals.stack.get(), totals.name}); lines != counts.end()) {
      __uint128_t all = 0;
      for (const auto& [stack, count] : lines->second) all += count;
      for (const auto& [stack, count] : lines->second) {
        if (count == 0) continue;
        ProfileSample& line = samples.emplace_back(ProfileSample{whole.path});
        for (const abi::Frame& frame : stack->frames | std::views::reverse)
          line.path.push_back({Kind::Frame, frame});
        line.gpu_time = static_cast<uint64_t>(__uint128_t{totals.calls.gpu_time} * count / all);
        whole.gpu_time -= line.gpu_time;
      }
    }
    samples.push_back(std::move(whole));
  }
  return samples;
}

}  // namespace ptxprobe
