#include "session/verdict.h"

#include <algorithm>

namespace ptxprobe::cli {

Verdict judge(const Results& results, const RunOptions& options, int program_status,
              const std::string& output_error) {
  Verdict verdict{program_status};
  if (!output_error.empty()) verdict.errors.push_back(output_error);
  const auto forbid = [&](bool happened, const std::string& what) {
    if (options.strict && happened) verdict.errors.push_back("--strict: " + what);
  };
  const auto any_probe = [&](auto test) {
    return std::ranges::any_of(results.specs, [&](const SpecSummary& spec) {
      return std::ranges::any_of(spec.probes, test);
    });
  };
  forbid(any_probe([](const ProbeSummary& probe) { return probe.sites == 0; }),
         "a probe matched nothing");
  forbid(std::ranges::any_of(results.skipped, &SkippedKernel::was_wanted),
         "a kernel that a probe names ran unprobed");
  forbid(results.lost != 0, "events were lost");
  forbid(any_probe([](const ProbeSummary& probe) { return probe.overflow != 0; }),
         "a table overflowed");
  forbid(!results.gaps.empty(), "results may be missing");

  const bool found_something =
      results.delivered + results.lost != 0 || any_probe([](const ProbeSummary& probe) {
        return probe.findings_written + probe.findings_omitted != 0;
      });
  if (!verdict.errors.empty()) {
    verdict.status = kRunFailure;
  } else if (options.error_exitcode && found_something) {
    verdict.status = *options.error_exitcode;
  } else if (results.stopped) {
    verdict.status = kStopped;
  }
  return verdict;
}

}  // namespace ptxprobe::cli
