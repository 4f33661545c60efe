// The checks at Ctrl-C, in traces, and together.
#include <gmock/gmock.h>

#include "tests/gpu/builtins_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

using Checks = GpuTest;

TEST_F(Checks, CtrlCReportsALaunchBeforeItsTimeIsUp) {
  if (gpu().major_version != 9) GTEST_SKIP() << "needs compute capability 9.0";
  const auto interrupted = [](const char* version) {
    // The kernel takes 3 s from when the program has noted its last buffer.
    const TempDir dir;
    return run({"bash", "-c",
                R"(set -m; "$@" 2>"$0" >/dev/null &
                   until grep -qs '^note out' "$0"; do sleep 0.1; done; sleep 2; kill -INT %1; wait; cat "$0")",
                dir.file("log"), ptxprobe_path(), "--assembler", "driver", "-p", "hang",
                program("planted-faults"), "hang", "never_converges", version},
               {.environment = {"SAMPLE_NOTES=1", "PTXPROBE_STANDIN_MIGRATE=0"},
                .timeout_seconds = 40})
        .out;
  };
  EXPECT_THAT(interrupted("--faulty"), ContainsRegex("1\\. hang.cu:.* has made no progress for"));
  EXPECT_THAT(interrupted("--fixed"), HasSubstr("hang: found nothing"));
}

TEST_F(Checks, ATraceKeepsTheFinding) {
  const TempDir dir;
  const Probed live = probe({"-p", "nan", "--trace", dir.file("t")}, problem_command("nan"));
  ASSERT_EQ(live.findings.size(), 1U);
  EXPECT_EQ(
      messages(parse_results(run_ptxprobe({"report", "--format", "json", dir.file("t")}).out)),
      messages(live));
}

TEST_F(Checks, AllFourInOneTwinLeaveResultsAlone) {
  const Probed all = probe({"-p", "nan", "-p", "out-of-bounds", "-p", "races", "-p", "hang"},
                           problem_command("bank-conflicts"));
  EXPECT_NE(all.summary.launches_probed, 0U);
  EXPECT_EQ(messages(all), Words());
}

}  // namespace
}  // namespace ptxprobe::test
