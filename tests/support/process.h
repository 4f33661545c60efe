// Running other programs from tests.
#pragma once

#include <string>
#include <vector>

namespace ptxprobe::test {

struct RunOptions {
  std::vector<std::string> environment;  ///< NAME=value, added to this process's.
  std::string input;                     ///< The program's stdin.
  int timeout_seconds = 300;             ///< After this its process group is killed.
};

struct RunResult {
  int status = 0;  ///< As a shell gives it: 128+signal if killed, 124 after the timeout.
  std::string out;
  std::string err;       ///< Without `progress`.
  std::string progress;  ///< The lines that ptxprobe prints only if a step takes long.
};

/// Runs `command` (looked up on PATH) to its end.
RunResult run(const std::vector<std::string>& command, const RunOptions& options = {});

}  // namespace ptxprobe::test
