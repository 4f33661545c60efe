#include "report/text/run_text.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "report/text/text_table.h"
#include "results/cell_text.h"
#include "support/terminal.h"
#include "support/text.h"
#include "support/write_all.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kMostWarnings = 20;

std::string launches(uint64_t count) { return counted(count, "launch", "launches"); }
std::string number(uint64_t count) { return cell_text(count, Unit::Count); }

std::string unprobed_group(std::vector<SkippedKernel> group) {
  const abi::Outcome outcome = group.front().outcome;
  const abi::OutcomeInfo& info = abi::describe(outcome);
  std::string text = fmt::format("\n== Ran unprobed: {} ({})\n", info.explanation, info.name);
  // Frameworks have hundreds of kernels with no PTX, and the user knows which ones the options left
  // out. Any other kernel may need a fix of its own.
  const size_t named = outcome == abi::Outcome::NoPtx || outcome == abi::Outcome::ClosedLibrary ||
                               !abi::is_unwanted(outcome)
                           ? 5
                           : 20;
  if (group.size() > named) {
    uint64_t total = 0;
    for (const SkippedKernel& entry : group) total += entry.launches;
    text += fmt::format("  {}, {}; the most launched (--format json has all):\n",
                        counted(group.size(), "kernel"), launches(total));
    group.resize(named);
  }
  for (const SkippedKernel& entry : group) {
    text += fmt::format("  {}: {}{}\n", printable(short_kernel_name(entry.kernel)),
                        launches(entry.launches),
                        entry.detail.empty() ? "" : " (" + printable(entry.detail) + ')');
  }
  return text + "  Remedy: " + printable(group.front().remedy()) + '\n';
}

/// Messages of the form "SUBJECT: TEXT" share a line if their texts differ only in numbers.
std::vector<std::string> merged(const std::vector<std::string>& messages) {
  std::vector<std::pair<std::string, size_t>> groups;  // The first of each, and how many follow.
  std::map<std::string, size_t> by_pattern;
  for (const std::string& message : messages) {
    const size_t colon = message.find(": ");
    const std::string subject = colon == message.npos ? "" : message.substr(0, colon);
    std::string pattern = message.substr(subject.size());
    if (!subject.empty())
      std::erase_if(pattern, [](char c) { return c == ',' || (c >= '0' && c <= '9'); });
    const auto [entry, is_new] = by_pattern.try_emplace(pattern, groups.size());
    if (is_new) {
      groups.emplace_back(
          subject.ends_with('>') ? with_short_kernel_name(message, subject) : message, 0);
    } else {
      ++groups[entry->second].second;
    }
  }
  std::vector<std::string> lines;
  for (const auto& [first, more] : groups | std::views::take(kMostWarnings)) {
    lines.push_back(
        more == 0 ? first
                  : fmt::format("{} (and {} more like it; -v shows all)", first, number(more)));
  }
  if (groups.size() > lines.size()) {
    lines.push_back(
        fmt::format("... and {} more (-v shows all)", number(groups.size() - lines.size())));
  }
  return lines;
}

std::string spec_status(const SpecResults& spec) {
  Table table;
  TableBuilder columns(table, spec.probes);
  columns.add({"", "probe", Unit::Text}, &ProbeResults::name);
  columns.add({"", "sample"}, &ProbeResults::rate);
  columns.add({"", "sites"}, &ProbeResults::sites);
  columns.add({"", "events"}, &ProbeResults::delivered);
  columns.add({"", "overflow"}, &ProbeResults::overflow);
  return printable(fmt::format("spec {}{}: {}", spec.number, spec.is_embedded ? " (embedded)" : "",
                               fmt::join(spec.sources, ", "))) +
         '\n' + rows_text(table);
}

}  // namespace

std::string launch_totals(const Results& results) {
  return fmt::format("{} probed, {} unprobed", launches(results.launches_probed),
                     number(results.launches_skipped));
}

std::string coverage_line(const Results& results) {
  const std::string lost = !results.known_loss(results.lost())
                               ? "an unknown number"
                               : (results.gaps.empty() ? "" : "at least ") + number(results.lost());
  const size_t specs = results.specs.size();
  const auto time = results.host.kernel_time();
  const std::string share =
      specs == 0 || !time || time->total == 0
          ? ""
          : fmt::format("; {}% of the kernels' time was probed", time->probed * 100 / time->total);
  return fmt::format("ptxprobe: {}{}; {} delivered, {} lost{}\n",
                     specs > 1 ? fmt::format("over {} specs, ", specs) : "", launch_totals(results),
                     counted(results.delivered(), "event"), lost, share);
}

std::string unprobed_text(const Results& results) {
  const bool only_times =
      results.specs.empty() && (!results.host.kernels.empty() || !results.measured.empty());
  std::string text;
  for (std::vector<SkippedKernel>& group : results.skipped_groups()) {
    if (only_times && group.front().outcome == abi::Outcome::NotSelected) continue;
    if (group.front().outcome == abi::Outcome::NotChosen) continue;
    text += unprobed_group(std::move(group));
  }
  return text;
}

std::string warnings_text(const Results& results, bool is_verbose) {
  std::string text;
  for (const std::string& warning : is_verbose ? results.warnings : merged(results.warnings)) {
    text += "ptxprobe: warning: " + printable(warning) + '\n';
  }
  for (const std::string& gap : is_verbose ? results.gaps : merged(results.gaps)) {
    text += "ptxprobe: results may be missing: " + printable(gap) + '\n';
  }
  return results.stopped ? fmt::format("{}ptxprobe: {}\n", text, kStoppedNotice) : text;
}

void print_concerns(const Results& results, bool is_verbose) {
  if (const auto wanted = std::ranges::count(results.skipped, true, &SkippedKernel::was_wanted)) {
    const auto first = std::ranges::find(results.skipped, true, &SkippedKernel::was_wanted);
    print_notice(
        fmt::format("warning: {} ran unprobed: {}{}", short_kernel_name(first->kernel),
                    abi::describe(first->outcome).explanation,
                    wanted == 1 ? "" : fmt::format("; the results name {} more", wanted - 1)));
  }
  const std::string text = warnings_text(results, is_verbose);
  write_all(STDERR_FILENO, takes_colour(STDERR_FILENO) ? coloured(text) : text);
}

std::string text_status(const Results& so_far) {
  std::string text = fmt::format("probing is {}, {:.1f} s into the run\n",
                                 so_far.is_on ? "on" : "off", so_far.seconds);
  for (const SpecResults& spec : so_far.specs) {
    if (!spec.is_replaced) text += spec_status(spec);
  }
  const auto replaced = std::ranges::count(so_far.specs, true, &SpecResults::is_replaced);
  if (replaced == std::ssize(so_far.specs)) text += "no spec is loaded\n";
  if (replaced != 0) text += fmt::format("replaced specs: {}\n", replaced);
  const std::string pids = fmt::format("{}", fmt::join(so_far.processes, ", "));
  text += fmt::format("processes: {}\n{}\n", pids.empty() ? "none" : pids, launch_totals(so_far));
  std::map<abi::Outcome, uint64_t> reasons;
  for (const SkippedKernel& entry : so_far.skipped) reasons[entry.outcome] += entry.launches;
  for (const auto& [outcome, count] : reasons) {
    text += fmt::format("  {}: {}\n", abi::describe(outcome).name, number(count));
  }
  text += fmt::format("{} delivered, {} lost or on their way\n",
                      counted(so_far.delivered(), "event"), number(so_far.lost()));
  for (const std::string& gap : so_far.gaps)
    text += "results may be missing: " + printable(gap) + '\n';
  return text;
}

}  // namespace ptxprobe::report
