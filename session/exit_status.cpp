#include "session/exit_status.h"

#include <algorithm>

namespace ptxprobe::session {

ExitStatus exit_status(const Results& results, const RunOptions& options, int program_status,
                       std::vector<std::string> write_errors) {
  std::vector<std::string> errors = std::move(write_errors);
  std::erase(errors, "");
  const auto forbid = [&](bool happened, const std::string& what) {
    if (options.strict && happened) errors.push_back("--strict: " + what);
  };
  const auto has_unmatched = [](const SpecResults& spec) {
    return std::ranges::any_of(spec.probes, [](const ProbeResults& probe) {
      return probe.sites == 0 && !probe.is_evidence;
    });
  };
  forbid(std::ranges::any_of(results.specs, has_unmatched), "a probe matched nothing");
  forbid(std::ranges::any_of(results.skipped, &SkippedKernel::was_wanted),
         "a kernel that a probe names ran unprobed");
  forbid(results.lost() != 0, "events were lost");
  forbid(results.total(&ProbeResults::overflow) != 0, "a table overflowed");
  forbid(!results.gaps.empty(), "results may be missing");
  if (!errors.empty()) return {kRunFailure, std::move(errors)};

  const uint64_t found = results.delivered() + results.lost() +
                         results.total(&ProbeResults::findings_written) +
                         results.total(&ProbeResults::findings_omitted) +
                         (results.verdict ? results.verdict->findings.size() : 0);
  if (options.error_exitcode && found != 0) return {*options.error_exitcode};
  return {results.stopped ? kStopped : program_status};
}

}  // namespace ptxprobe::session
