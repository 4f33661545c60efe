#include "results/diff/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "results/cell_text.h"
#include "results/verdict/counters.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

using KernelVerdict = KernelChange::Verdict;
using FindingVerdict = FindingChange::Verdict;
using Found = RunDigest::Found;

/// A fix may change a kernel's template arguments, and `torch.compile` numbers its kernels anew.
std::string stem_of(const std::string& kernel) {
  const std::string name = kernel.substr(0, kernel.find('<'));
  const size_t last = name.find_last_not_of("0123456789");
  return last != std::string::npos && name[last] == '_' ? name.substr(0, last) : name;
}

/// By their later names, the earlier names of the kernels that both runs have.
template <class ByKernel>
std::map<std::string, std::string> match_kernels(const ByKernel& before, const ByKernel& after) {
  std::map<std::string, std::string> earlier;
  std::map<std::string, std::array<std::vector<std::string>, 2>> others;
  for (const std::string& kernel : std::views::keys(before)) {
    if (after.contains(kernel)) {
      earlier[kernel] = kernel;
    } else {
      others[stem_of(kernel)][0].push_back(kernel);
    }
  }
  for (const std::string& kernel : std::views::keys(after)) {
    if (!earlier.contains(kernel)) others[stem_of(kernel)][1].push_back(kernel);
  }
  for (const auto& [gone, added] : std::views::values(others)) {
    if (gone.size() == 1 && added.size() == 1) earlier[added[0]] = gone[0];
  }
  return earlier;
}

/// One of the two may be null.
KernelChange compare(const std::string& kernel, const LaunchTimes* before,
                     const LaunchTimes* after) {
  KernelChange change{kernel};
  const auto estimate = [&](const LaunchTimes* times) {
    if (times == nullptr) return TimeEstimate();
    const std::optional<TimeEstimate> own = times->estimate();
    if (!own) change.doubt = "some launches were not timed";
    return own.value_or(TimeEstimate{times->launches()});
  };
  change.before = estimate(before);
  change.after = estimate(after);
  if (before != nullptr && after != nullptr && change.before.has_probes != change.after.has_probes)
    change.doubt = "one run timed it only with probes";
  const double added = change.after.total - change.before.total;
  change.verdict = !change.doubt.empty()               ? KernelVerdict::Unknown
                   : before == nullptr                 ? KernelVerdict::Added
                   : after == nullptr                  ? KernelVerdict::Removed
                   : std::abs(added) <= change.noise() ? KernelVerdict::Same
                   : added > 0                         ? KernelVerdict::Slower
                                                       : KernelVerdict::Faster;
  return change;
}

std::vector<KernelChange> compare_kernels(const RunDigest& before, const RunDigest& after) {
  const std::map<std::string, std::string> earlier = match_kernels(before.kernels, after.kernels);
  std::set<std::string> matched;
  std::vector<KernelChange> changes;
  for (const auto& [kernel, times] : after.kernels) {
    const auto found = earlier.find(kernel);
    const bool is_new = found == earlier.end();
    changes.push_back(
        compare(kernel, is_new ? nullptr : &before.kernels.at(found->second), &times));
    if (is_new) continue;
    matched.insert(found->second);
    if (found->second != kernel) changes.back().earlier_name = found->second;
  }
  for (const auto& [kernel, times] : before.kernels) {
    if (!matched.contains(kernel)) changes.push_back(compare(kernel, &times, nullptr));
  }
  std::ranges::stable_sort(changes, std::greater(), [](const KernelChange& each) {
    return std::pair(each.verdict != KernelVerdict::Same,
                     std::abs(each.after.total - each.before.total));
  });
  return changes;
}

/// A counter has few readings, so its noise is taken from what it is: a share, or an amount.
bool has_changed(const CounterChange& change) {
  constexpr double kShareNoise = 0.05;
  constexpr double kAmountNoise = 0.1;
  const double difference = std::abs(change.after - change.before);
  if (const KnownCounter* known = find_counter(change.counter); known && known->is_percentage())
    return difference > kShareNoise;
  return difference > kAmountNoise * std::max(std::abs(change.before), std::abs(change.after));
}

std::vector<CounterChange> compare_counters(const RunDigest& before, const RunDigest& after) {
  std::vector<CounterChange> changes;
  for (const auto& [kernel, earlier_name] : match_kernels(before.counters, after.counters)) {
    const NamedNumbers& earlier = before.counters.at(earlier_name);
    for (const auto& [name, value] : after.counters.at(kernel)) {
      if (earlier.contains(name)) changes.push_back({kernel, name, earlier.at(name), value});
    }
  }
  std::erase_if(changes, std::not_fn(has_changed));
  return changes;
}

bool could_miss(const RunDigest& run, const Found& finding) {
  const std::string& kernel = finding.location.kernel;
  return !run.probes.contains(finding.probe) || run.partial_probes.contains(finding.probe) ||
         std::ranges::any_of(run.skipped_kernels, [&](const std::string& skipped) {
           return kernel.empty() || stem_of(skipped) == stem_of(kernel);
         });
}

/// An edit moves lines. So findings pair up by their lines first, and then by their kernels alone.
std::vector<FindingChange> compare_findings(const RunDigest& before, const RunDigest& after) {
  std::vector<FindingChange> changes;
  changes.reserve(after.findings.size());
  for (const Found& finding : after.findings)
    changes.push_back(
        {finding, could_miss(before, finding) ? FindingVerdict::Unknown : FindingVerdict::New});
  std::vector<bool> remains(before.findings.size());
  for (const bool is_by_line : {true, false}) {
    const auto key_of = [&](const Found& each) {
      const Location& place = each.location;
      return std::tuple(each.probe, stem_of(place.kernel), base_name(place.file),
                        is_by_line ? place.line : 0);
    };
    std::multimap<decltype(key_of(Found())), size_t> unpaired;
    for (size_t i = 0; i < remains.size(); ++i) {
      if (!remains[i]) unpaired.emplace(key_of(before.findings[i]), i);
    }
    for (FindingChange& change : changes) {
      const auto [earlier, end] = unpaired.equal_range(key_of(change.finding));
      if (change.verdict == FindingVerdict::Remains || earlier == end) continue;
      change.verdict = FindingVerdict::Remains;
      remains[unpaired.extract(earlier).mapped()] = true;
    }
  }
  for (size_t i = 0; i < remains.size(); ++i) {
    const Found& finding = before.findings[i];
    if (!remains[i])
      changes.push_back(
          {finding, could_miss(after, finding) ? FindingVerdict::Unknown : FindingVerdict::Gone});
  }
  std::ranges::stable_sort(changes, {}, &FindingChange::verdict);
  return changes;
}

}  // namespace

double KernelChange::noise() const {
  constexpr double kDeviations = 3;
  constexpr double kDrift = 0.02;       // Of clocks, which moves all launches of a run alike.
  constexpr double kTimerError = 1000;  // The same for the events that time a launch.
  return std::max({kDeviations * std::sqrt(before.variance + after.variance), kDrift * before.total,
                   kTimerError * static_cast<double>(std::min(before.launches, after.launches))});
}

std::optional<double> KernelChange::growth() const {
  if (verdict > Verdict::Slower || before.total == 0) return std::nullopt;
  return after.total / before.total - 1;
}

Comparison::Comparison(const RunDigest& before, const RunDigest& after)
    : counters(compare_counters(before, after)), findings(compare_findings(before, after)) {
  if (!before.kernels.empty() && !after.kernels.empty()) kernels = compare_kernels(before, after);
  for (const std::string& gap : before.gaps) gaps.push_back("before: " + gap);
  for (const std::string& gap : after.gaps) gaps.push_back("after: " + gap);
}

std::vector<std::string> Comparison::failures(double share) const {
  if (kernels.empty())
    return {"there are no times to compare: record both traces with --host-trace"};
  std::vector<std::string> lines;
  if (!gaps.empty()) lines.emplace_back("a trace has gaps, so launches may be missing");
  KernelChange others;
  double whole = 0;
  for (const KernelChange& each : kernels) {
    const std::string name = short_kernel_name(each.kernel);
    whole += each.before.total;
    if (each.verdict == KernelVerdict::Unknown) {
      lines.push_back(fmt::format("{} cannot be judged: {}", name, each.doubt));
    } else if (each.verdict > KernelVerdict::Slower) {
      others.before.add(each.before);
      others.after.add(each.after);
    } else if (const double growth = each.growth().value_or(HUGE_VAL);
               each.verdict == KernelVerdict::Slower && growth > share) {
      lines.push_back(
          fmt::format("the GPU time of {} grew by {}", name, cell_text(growth, Unit::Fraction)));
    }
  }
  const double added = others.after.total - others.before.total;
  if (added > others.noise() &&
      added > share * (others.before.launches != 0 ? others.before.total : whole)) {
    lines.push_back(fmt::format("new kernels take {}, and those that are gone took {}",
                                cell_text(others.after.total, Unit::Nanoseconds),
                                cell_text(others.before.total, Unit::Nanoseconds)));
  }
  return lines;
}

}  // namespace ptxprobe
