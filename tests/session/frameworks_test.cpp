// What the agent does to Python frameworks, on mocks of them. tests/gpu has the real ones.
#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ProbedRun run_case(const char* name, const Args& options = {}, const Args& wrapper = {}) {
  const TempDir dir;
  ProbedRun run =
      run_json(Args{"-e", kCountStores} + options,
               wrapper + Args{"python3", PTXPROBE_SOURCE_DIR "/tests/session/mock_frameworks.py",
                              dir.path(), name});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  return run;
}

TEST(MockFrameworks, FindNoSettingOfPtxprobesInTheEnvironment) {
  const Args listing = {"sh", "-c", "env | grep -v '^LD_PRELOAD=\\|^PTXPROBE_\\|^_=' | sort"};
  EXPECT_EQ(run_text({"-e", kCountStores}, listing).out, run(listing, on_standin()).out);
}

TEST(MockFrameworks, TimeUnprobedKernels) {
  const ProbedRun run = run_case("tuning", {"--strict"});
  EXPECT_EQ(run.skipped_launches("k", "autotuning"), 3U);
  EXPECT_EQ(run.total("n", "n"), 2U);
}

TEST(MockFrameworks, TrialsUseUpNoLaunchCount) {
  EXPECT_EQ(run_case("tuning", {"--launch-count", "2"}).total("n", "n"), 2U);
}

TEST(MockFrameworks, XlaGetsLineInformationIfItKnowsOfItAndTheUserHasNoChoice) {
  EXPECT_EQ(run_case("xla", {}, {"env", "-u", "XLA_FLAGS"}).process.out,
            "--own True False [('own', 1)]\n");
  EXPECT_EQ(
      run_case("xla", {}, {"env", "XLA_FLAGS=--xla_gpu_generate_line_info=false"}).process.out,
      "--xla_gpu_generate_line_info=false False False [('own', 1)]\n");
}

TEST(MockFrameworks, AVersionThatLacksAFunctionRunsWithAWarning) {
  const ProbedRun run = run_case("unknown_version");
  EXPECT_EQ(run.total("n", "n"), 1U);
  EXPECT_THAT(run.summary.warnings, ElementsAre(HasSubstr("torch._inductor.utils is not known")));
}

}  // namespace
}  // namespace ptxprobe::test
