// Runs live-scenario under ptxprobe, on the stand-in driver.
#pragma once

#include "tests/session/standin_run.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {

class LiveFixture : public testing::Test {
 protected:
  static LiveRun start(const Args& options, const Args& command = {LIVE_SCENARIO}) {
    return {PTXPROBE, Args{"--assembler", "driver"} + options, command, on_standin().environment};
  }

  static RunResult ctl(pid_t pid, const Args& words) {
    return run(Args{PTXPROBE, "ctl", std::to_string(pid)} + words);
  }

  TempDir dir_;
  const std::string stores_ = dir_.write("stores.yaml", kStoreSpec);
  const std::string loads_ = dir_.write("loads.yaml", kLoadSpec);
};

}  // namespace ptxprobe::test
