#include "session/run_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "injector/kernel_names.h"
#include "session/run.h"
#include "support/text.h"

namespace ptxprobe::session {

void RunNotes::warn(std::string warning) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(noted_.warnings, warning) == 0)
    noted_.warnings.push_back(std::move(warning));
}

void RunNotes::want(const std::string& kernel, pid_t pid) {
  std::string libraries;
  std::getline(std::ifstream(fmt::format("/proc/{}/maps", pid)), libraries, '\0');
  const std::lock_guard lock(mutex_);
  wanted_.try_emplace(kernel, ptxprobe::toolchain_of(kernel, libraries));
}

Toolchain RunNotes::toolchain_of(const std::string& kernel) const {
  const std::lock_guard lock(mutex_);
  return wanted_.contains(kernel) ? wanted_.at(kernel) : Toolchain::Nvcc;
}

void RunNotes::note(Disturbance disturbance) {
  const std::lock_guard lock(mutex_);
  noted_.add(std::move(disturbance));
}

void RunNotes::add_to(Results& results, const collector::Collected& collected,
                      const std::function<bool(const std::string&)>& is_named) const {
  const std::lock_guard lock(mutex_);
  results.warnings = noted_.warnings;
  results.kernels = noted_.kernels;
  results.gaps = collected.gaps;
  results.processes.assign(collected.processes.begin(), collected.processes.end());
  results.launches_skipped = collected.untallied;
  for (const auto& [kind, launches] : collected.launches) {
    const auto& [outcome, kernel, detail] = kind;
    (outcome == abi::Outcome::Probed ? results.launches_probed : results.launches_skipped) +=
        launches;
    if (outcome == abi::Outcome::Probed) continue;
    const auto wanted = wanted_.find(kernel);
    const bool was_asked_for = wanted != wanted_.end();
    results.add(
        SkippedKernel{outcome, injector::kernel_names(kernel).short_name, detail, launches,
                      abi::is_unwanted(outcome) && (was_asked_for || is_named(kernel)),
                      std::string(was_asked_for ? fitted_remedy(wanted->second, outcome) : "")});
  }
}

void RunNotes::add_final_warnings(Results& results, const RunOptions& options) const {
  if (results.specs.empty() && !options.host_trace && !options.measures()) {
    results.warnings.emplace_back(
        "there were no probes: give --spec FILE, -p BUILTIN or -e 'PROBE' before the program, or "
        "use `ptxprobe ctl` while it runs");
  }
  if (results.launches_probed + results.launches_skipped == 0) {
    results.warnings.emplace_back(
        options.serves_parent ? "this process launched no kernel in the block"
        : has_contact_        ? "the program ended before it had launched a kernel"
                              : "no kernel launch was seen; if there was one, the "
                                "program may be statically linked or setuid");
  }
  if (const uint64_t dropped = results.lost() - results.total(&ProbeResults::unwritten)) {
    results.warnings.push_back(fmt::format(
        "{} lost: rings were full under --overflow drop, or ptxprobe stood still for over 3 s",
        counted(dropped, "event was", "events were")));
  }
}

}  // namespace ptxprobe::session
