// `ptxprobe run --stop-on-event`.
#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Both kernels have the site, but `clear` stores only zeros.
Args stop_on_fill() {
  return {"--stop-on-event", "-e", "{name: e, at: store, when: value >= 100}", "-e", kCountStores};
}

TEST(StopOnEvent, EndsTheProgramAfterTheLaunchThatGaveOne) {
  const ProbedRun run = run_json(stop_on_fill() + Args{"--strict"},
                                 {LAUNCHER, "pid", "clear", "clear", "fill", "fill", "clear"});
  EXPECT_EQ(run.process.status, 137) << brief(run.process);
  ASSERT_EQ(run.events.size(), kLaunchThreads - 100);
  EXPECT_EQ(run.events.back().launch, 2U);
  EXPECT_EQ(run.total("n", "n"), 3 * kLaunchThreads);
  EXPECT_EQ(run.summary.launches_probed, 3U);
  EXPECT_TRUE(run.summary.stopped);
  EXPECT_TRUE(run.summary.complete);
  EXPECT_THAT(run.process.out, HasSubstr("pid="));  // It was still in the program's buffer.
  EXPECT_THAT(run.process.err, HasSubstr("the program was stopped"));
}

TEST(StopOnEvent, DoesNotWaitForTheProgramToSynchronise) {
  const ProbedRun run = run_json(stop_on_fill(), {LAUNCHER, "abandon"});
  EXPECT_TRUE(run.summary.stopped) << brief(run.process);
  EXPECT_EQ(run.events.size(), kLaunchThreads - 100);
}

TEST(StopOnEvent, LeavesAProgramWithoutEventsAlone) {
  const ProbedRun run = run_json(stop_on_fill(), {LAUNCHER, "clear", "clear"});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.summary.launches_probed, 2U);
  EXPECT_FALSE(run.summary.stopped);
}

TEST(StopOnEvent, EndsTheScriptsAroundTheProcessToo) {
  const RunResult result =
      run_text(stop_on_fill() + Args{"--error-exitcode", "9"},
               {"sh", "-c", R"(sh -c '"$0" fill; echo later' "$0"; echo later)", LAUNCHER});
  EXPECT_EQ(result.status, 9) << brief(result);
  EXPECT_THAT(result.out, Not(HasSubstr("later")));
  EXPECT_THAT(result.err, testing::StartsWith("\nptxprobe: 1 launch probed"));
  EXPECT_THAT(result.err, testing::EndsWith("(--stop-on-event)\n"));
}

TEST(StopOnEvent, EndsAChildThatHasOutlivedTheProgram) {
  const ProbedRun run = run_json(
      stop_on_fill(),
      {"bash", "-c", R"(cat <(exec "$0" clear detach outlive fill clear); exit 0)", LAUNCHER});
  EXPECT_EQ(run.process.status, 137) << brief(run.process);
  EXPECT_EQ(run.summary.launches_probed, 2U);
}

}  // namespace
}  // namespace ptxprobe::test
