#include "report/text_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "report/report.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

constexpr size_t kMostWarnings = 20;
constexpr size_t kMostNameBytes = 80;

std::string launches(uint64_t count) { return counted(count, "launch", "launches"); }

/// Frameworks have hundreds of kernels with no PTX, and the names of those that the user left out
/// are no news. The rest may each need a remedy of their own.
size_t most_named(abi::Outcome outcome) {
  return outcome == abi::Outcome::NoPtx || !abi::is_unwanted(outcome) ? 5 : 20;
}

std::string skipped_group(abi::Outcome outcome, std::vector<SkippedKernel> group) {
  const abi::OutcomeInfo& info = abi::describe(outcome);
  std::string text = fmt::format("\n== Ran unprobed: {} ({})\n", info.explanation, info.name);
  const size_t named = most_named(outcome);
  if (group.size() > named) {
    uint64_t total = 0;
    for (const SkippedKernel& entry : group) total += entry.launches;
    text += fmt::format("  {}, {}; the most launched (--format json has all):\n",
                        counted(group.size(), "kernel"), launches(total));
    std::ranges::sort(group, [](const SkippedKernel& a, const SkippedKernel& b) {
      return std::tie(b.launches, a.kernel, a.detail) < std::tie(a.launches, b.kernel, b.detail);
    });
    group.resize(named);
  }
  for (const SkippedKernel& entry : group) {
    text += fmt::format("  {}: {}{}\n", harmless(short_kernel_name(entry.kernel)),
                        launches(entry.launches),
                        entry.detail.empty() ? "" : " (" + harmless(entry.detail) + ')');
  }
  return text + fmt::format("  Remedy: {}\n", info.remedy);
}

std::string loss(const Results& results) {
  if (!results.known_loss(results.lost)) return "an unknown number";
  return fmt::format("{}{}", results.gaps.empty() ? "" : "at least ", results.lost);
}

std::string spec_status(const SpecSummary& spec) {
  std::string text =
      harmless(fmt::format("spec {}{}: {}", spec.number, spec.is_embedded ? " (embedded)" : "",
                           fmt::join(spec.sources, ", "))) +
      '\n';
  if (spec.probes.empty()) return text;
  TextTable table;
  table.add("probe", cells_of(spec.probes, [](const ProbeSummary& probe) { return probe.name; }),
            TextTable::Align::Left);
  const auto add = [&](std::string_view heading, auto member) {
    const auto cell = [&](const ProbeSummary& probe) { return std::to_string(probe.*member); };
    table.add(heading, cells_of(spec.probes, cell), TextTable::Align::Right);
  };
  add("sample", &ProbeSummary::rate);
  add("sites", &ProbeSummary::sites);
  add("events", &ProbeSummary::delivered);
  add("overflow", &ProbeSummary::overflow);
  return text + table.render();
}

}  // namespace

std::string short_kernel_name(const std::string& kernel) {
  return kernel.size() <= kMostNameBytes ? kernel : kernel.substr(0, kMostNameBytes - 3) + "...";
}

std::vector<std::string> first_warnings(std::vector<std::string> warnings) {
  if (warnings.size() <= kMostWarnings) return warnings;
  const size_t more = warnings.size() - kMostWarnings;
  warnings.resize(kMostWarnings);
  warnings.push_back(fmt::format("... and {} more (--format json has all)", more));
  return warnings;
}

std::string launch_totals(const Results& results) {
  return fmt::format("{} probed, {} unprobed", launches(results.launches_probed),
                     results.launches_skipped);
}

std::string found_nothing(const Reach& reach) {
  std::string text = "found nothing in ";
  if (reach.launches == 0) {
    text += "the launches that were probed";
  } else if (reach.examined == reach.launches) {
    text += launches(reach.launches);
  } else {
    text += fmt::format("{} of {}; {} ran unprobed", reach.examined, launches(reach.launches),
                        reach.launches - reach.examined);
  }
  return text + (reach.has_gaps ? "; results may be missing" : "");
}

std::string skipped_section(const std::vector<SkippedKernel>& skipped) {
  std::map<abi::Outcome, std::vector<SkippedKernel>> groups;
  for (const SkippedKernel& entry : skipped) groups[entry.outcome].push_back(entry);
  std::string text;
  for (auto& [outcome, group] : groups) text += skipped_group(outcome, std::move(group));
  return text;
}

std::string summary_section(const Results& results) {
  std::map<std::string, uint64_t> unclosed;
  for (const SpecSummary& spec : results.specs) {
    for (const ProbeSummary& probe : spec.probes) {
      if (probe.unclosed != 0) unclosed[probe.name] += probe.unclosed;
    }
  }
  std::string text = "\n";
  for (const auto& [probe, threads] : unclosed) {
    text += fmt::format("ptxprobe: probe '{}': {} ended inside the region, and gave nothing\n",
                        harmless(probe), counted(threads, "thread"));
  }
  for (const std::string& warning : first_warnings(results.warnings)) {
    text += "ptxprobe: warning: " + harmless(warning) + '\n';
  }
  for (const std::string& gap : results.gaps) {
    text += "ptxprobe: results may be missing: " + harmless(gap) + '\n';
  }
  if (results.stopped) text += fmt::format("ptxprobe: {}\n", kStoppedNotice);
  if (!results.trace.empty()) {
    text += fmt::format("ptxprobe: the events are in the trace: ptxprobe report {}\n",
                        harmless(results.trace));
  }
  const size_t specs = results.specs.size();
  return text + fmt::format("ptxprobe: {}{}; {} delivered, {} lost\n",
                            specs > 1 ? fmt::format("over {} specs, ", specs) : "",
                            launch_totals(results), counted(results.delivered, "event"),
                            loss(results));
}

void print_concerns(const Results& results) {
  for (const std::string& warning : first_warnings(results.warnings)) {
    print_notice("warning: " + warning);
  }
  const auto wanted = std::ranges::count(results.skipped, true, &SkippedKernel::was_wanted);
  if (wanted != 0) {
    const auto first = std::ranges::find(results.skipped, true, &SkippedKernel::was_wanted);
    print_notice(
        fmt::format("warning: {} ran unprobed: {}{}", short_kernel_name(first->kernel),
                    abi::describe(first->outcome).explanation,
                    wanted == 1 ? "" : fmt::format("; the results name {} more", wanted - 1)));
  }
  for (const std::string& gap : results.gaps) print_notice("results may be missing: " + gap);
  if (results.stopped) print_notice(kStoppedNotice);
}

std::string text_status(const Status& status) {
  const Results& results = status.so_far;
  std::string text = fmt::format("probing is {}, {:.1f} s into the run\n",
                                 status.is_on ? "on" : "off", status.seconds);
  size_t replaced = 0;
  for (const SpecSummary& spec : results.specs) {
    if (spec.is_replaced) {
      ++replaced;
    } else {
      text += spec_status(spec);
    }
  }
  if (replaced == results.specs.size()) text += "no spec is loaded\n";
  if (replaced != 0) text += fmt::format("replaced specs: {}\n", replaced);
  const std::string pids = fmt::format("{}", fmt::join(status.processes, ", "));
  text += fmt::format("processes: {}\n{}\n", pids.empty() ? "none" : pids, launch_totals(results));
  std::map<abi::Outcome, uint64_t> reasons;
  for (const SkippedKernel& entry : results.skipped) reasons[entry.outcome] += entry.launches;
  for (const auto& [outcome, count] : reasons) {
    text += fmt::format("  {}: {}\n", abi::describe(outcome).name, count);
  }
  text += fmt::format("{} delivered, {} lost or on their way\n",
                      counted(results.delivered, "event"), results.lost);
  for (const std::string& gap : results.gaps) {
    text += "results may be missing: " + harmless(gap) + '\n';
  }
  return text;
}

}  // namespace ptxprobe::cli
