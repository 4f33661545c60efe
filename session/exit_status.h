// What a run's results mean for its exit status.
#pragma once

#include <string>
#include <vector>

#include "results/results.h"
#include "session/run.h"

namespace ptxprobe::session {

struct ExitStatus {
  int status = 0;
  std::vector<std::string> errors;  ///< Why the status is kRunFailure, if ptxprobe chose that.
};

/// A failure to write the results, or under --strict, comes first; then --error-exitcode; then
/// --stop-on-event; then the program's own status. Empty `write_errors` are ignored.
ExitStatus exit_status(const Results& results, const RunOptions& options, int program_status,
                       std::vector<std::string> write_errors = {});

}  // namespace ptxprobe::session
