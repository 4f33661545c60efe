// What a run's results mean for its exit status.
#pragma once

#include <string>
#include <vector>

#include "report/results.h"
#include "session/run.h"

namespace ptxprobe::cli {

struct Verdict {
  int status = 0;
  std::vector<std::string> errors;  ///< Why the status is kRunFailure, if that is ptxprobe's doing.
};

/// A failure to write the results, or under --strict, comes first; then --error-exitcode; then
/// --stop-on-event; then the program's own status. `output_error` is empty if there was none.
Verdict judge(const Results& results, const RunOptions& options, int program_status,
              const std::string& output_error);

}  // namespace ptxprobe::cli
