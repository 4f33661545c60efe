// Runs the built ptxprobe on the stand-in driver.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/support/probed_run.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

using Args = std::vector<std::string>;

inline Args operator+(Args a, const Args& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// The threads, and so the stores, of each of run-launcher's kernels.
inline constexpr uint64_t kLaunchThreads = 128;
inline constexpr const char* kCountStores = "{name: n, at: store, aggregate: {n: count()}}";
inline constexpr const char* kStoreEvents = "{name: e, at: store, capture: [thread, value]}";

inline RunOptions on_standin(const Args& environment = {}) {
  return {.environment = Args{"LD_LIBRARY_PATH=" STANDIN_DIR} + environment};
}

/// `ptxprobe OPTIONS -- COMMAND`, as a command.
inline Args ptxprobe_command(const Args& options, const Args& command) {
  return Args{PTXPROBE, "--assembler", "driver"} + options + Args{"--"} + command;
}

inline RunResult run_text(const Args& options, const Args& command, const Args& environment = {}) {
  return run(ptxprobe_command(options, command), on_standin(environment));
}

inline ProbedRun run_json(const Args& options, const Args& command) {
  return run_probed(PTXPROBE, Args{"--assembler", "driver"} + options, command, on_standin());
}

}  // namespace ptxprobe::test
