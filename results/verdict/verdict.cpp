#include "results/verdict/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "results/cell_text.h"
#include "results/verdict/rules.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

/// Of the run's time. A finding that would gain less is not worth reading.
constexpr double kLeastGain = 0.02;
constexpr size_t kMostAdvice = 30;

std::string time_text(double nanoseconds) {
  return cell_text(static_cast<uint64_t>(std::clamp(nanoseconds, 0.0, 1e18)), Unit::Nanoseconds);
}

const ProbeResults* find_results(const Results& results, const std::string& probe) {
  for (const SpecResults& spec : unwritten_specs(results)) {
    const auto found = std::ranges::find(spec.probes, probe, &ProbeResults::name);
    if (found != spec.probes.end() && !spec.is_embedded) return &*found;
  }
  return nullptr;
}

std::vector<Advice> advice_of(const Rule& rule, const Results& results) {
  switch (rule.subject) {
    case RuleSubject::Call: return rule.apply(call_rows(results.measured));
    case RuleSubject::Allocation: return rule.apply(allocation_rows(results.measured));
    case RuleSubject::Device: return rule.apply(device_rows(results.measured));
    case RuleSubject::Kernel:
    case RuleSubject::Line: break;
  }
  const ProbeResults* probe = find_results(results, rule.probe);
  std::vector<Advice> all;
  for (const KernelProfile& profile : results.profiles) {
    std::ranges::move(
        rule.apply(rule.subject == RuleSubject::Line ? line_rows(profile, probe)
                                                     : std::vector{kernel_row(profile)}),
        std::back_inserter(all));
  }
  return all;
}

/// Ranks wait for the slowest in their collectives, so that is the one with the most other work.
void find_straggler(Verdict& verdict, const Measured& measured) {
  constexpr double kClearlyMore = 1.05;
  if (measured.size() < 2) return;
  const auto work = [](const auto& entry) { return entry.second.busy_time(false); };
  const auto slowest = std::ranges::max_element(measured, {}, work);
  double others = -work(*slowest);
  for (const auto& entry : measured) others += work(entry);
  others /= static_cast<double>(measured.size() - 1);
  if (work(*slowest) <= kClearlyMore * others) return;
  verdict.straggler = device_name(measured, slowest->first);
  verdict.text +=
      fmt::format(" The straggler is {}: it works for {}, and the others for {} on average.",
                  verdict.straggler, time_text(work(*slowest)), time_text(others));
}

std::string host_limit_text(const Measured& measured) {
  const std::vector<RuleRow> rows = call_rows(measured);
  const RuleRow& idlest = *std::ranges::max_element(
      rows, {}, [](const RuleRow& row) { return as_real(row.values.at("idle_ns")); });
  return fmt::format("The host is the limit, not the GPU, most of all before the calls from {}.",
                     value_text(idlest.values.at("location")));
}

void find_bound(Verdict& verdict, const Results& results) {
  for (const DeviceEvidence& device : std::views::values(results.measured)) {
    verdict.busy_time += device.busy_time();
    verdict.idle_time += device.idle_time();
  }
  const double all = verdict.busy_time + verdict.idle_time;
  if (all <= 0) {
    verdict.text = "No work was timed on a GPU.";
    return;
  }
  std::map<std::string, double> times;
  double in_kernels = 0;
  for (const KernelProfile& profile : results.profiles) {
    times[profile.bound()] += profile.gpu_time.value_or(0);
    in_kernels += profile.gpu_time.value_or(0);
  }
  const double in_copies = verdict.busy_time - in_kernels;
  const auto most =
      std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
  const auto percent = [&](double time) { return fmt::format("{:.0f}%", 100 * time / all); };
  if (verdict.idle_time >= all / 3) {
    verdict.bound = "launch";
    verdict.text = host_limit_text(results.measured);
  } else if (most == times.end() || in_copies > in_kernels) {
    verdict.bound = "memory";
    verdict.text = "Bound by copies of memory.";
  } else if (most->first.empty()) {
    verdict.text = "What bounds the kernels was not measured.";
  } else {
    verdict.bound = most->first;
    verdict.text =
        fmt::format("Bound by {}, for {} of the time.",
                    most->first == "launch" ? "launches" : most->first, percent(most->second));
  }
  verdict.text +=
      fmt::format(" Of {}, kernels take {} and copies {}, and the GPU waits for the host for {}.",
                  time_text(all), percent(in_kernels), percent(std::max(in_copies, 0.0)),
                  percent(verdict.idle_time));
}

/// Whether a rule wants it probed, and nothing but the end of the run kept that from happening.
bool lacks_probes(const KernelProfile& profile, const Results& results,
                  const std::vector<Rule>& rules) {
  const auto has_other_reason = [&](const SkippedKernel& each) {
    return each.kernel == profile.kernel && each.outcome != abi::Outcome::NotChosen;
  };
  return !profile.needs.contains("is_closed") &&
         std::ranges::count(results.kernels, profile.kernel, &Disturbance::kernel) == 0 &&
         std::ranges::none_of(results.skipped, has_other_reason) &&
         std::ranges::any_of(rules, [&](const Rule& rule) { return rule.wants_probe(profile); });
}

void find_unjudged(Verdict& verdict, const Results& results, const std::vector<Rule>& rules) {
  const double all = verdict.busy_time + verdict.idle_time;
  double time = 0;
  for (const KernelProfile& profile : results.profiles) {
    if (!profile.matters(all)) continue;
    if (!profile.counters.empty() && profile.lacks.empty() &&
        !lacks_probes(profile, results, rules))
      continue;
    verdict.unjudged.insert(profile.kernel);
    time += profile.gpu_time.value_or(0);
  }
  if (verdict.unjudged.empty()) return;
  verdict.text += fmt::format(
      " Causes may be missed in {}, with {:.0f}% of the time, for lack of counters or probes.",
      counted(verdict.unjudged.size(), "kernel"), 100 * time / all);
}

void keep_as_evidence(ProbeResults& probe) {
  probe.is_evidence = true;
  probe.has_report = false;
  probe.findings.clear();
  probe.findings_written = probe.findings_omitted = 0;
}

}  // namespace

std::string Verdict::gain_text(const Advice& advice) const {
  if (!advice.gain) return "what a fix would save was not measured";
  return fmt::format("a fix would save about {} ({:.0f}%)", time_text(*advice.gain),
                     100 * *advice.gain / (busy_time + idle_time));
}

void add_verdict(Results& results, const RuleSet& rules) {
  Verdict& verdict = results.verdict.emplace();
  find_bound(verdict, results);
  find_straggler(verdict, results.measured);
  for (SpecResults& spec : results.specs) {
    for (ProbeResults& probe : spec.probes) {
      if (!spec.is_embedded && std::ranges::count(rules.own_probes, probe.name) != 0)
        keep_as_evidence(probe);
    }
  }
  const auto find_probe = [&](const std::string& name) {
    const ProbeResults* found = find_results(results, name);
    return found != nullptr ? found->probe : nullptr;
  };
  try {
    const std::vector<Rule> loaded = load_rules(rules.sources, find_probe);
    find_unjudged(verdict, results, loaded);
    for (const Rule& rule : loaded) {
      verdict.rules.insert(rule.name);
      std::ranges::move(advice_of(rule, results), std::back_inserter(verdict.findings));
    }
  } catch (const probes::SpecError& error) {
    results.gaps.push_back("the profile's rules could not be applied: " +
                           error.diagnostic().message);
  }
  const double all = verdict.busy_time + verdict.idle_time;
  std::erase_if(verdict.findings,
                [&](const Advice& each) { return each.gain && *each.gain <= kLeastGain * all; });
  for (Advice& each : verdict.findings) {
    if (each.gain) each.gain = std::min(*each.gain, all);
  }
  std::ranges::stable_sort(verdict.findings, std::greater(), &Advice::gain);
  if (verdict.findings.size() <= kMostAdvice) return;
  verdict.text += fmt::format(" Of {} findings, the {} with the most gain are given.",
                              verdict.findings.size(), kMostAdvice);
  verdict.findings.resize(kMostAdvice);
  verdict.has_more_findings = true;
}

}  // namespace ptxprobe
