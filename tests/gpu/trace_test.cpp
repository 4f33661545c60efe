// Traces of runs on a GPU.
#include "tests/gpu/gpu_test.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {
namespace {

using Traces = GpuTest;

TEST_F(Traces, HoldEveryEventOfARun) {
  constexpr std::uint64_t kLaunches = 50;
  const TempDir dir;
  const std::string trace = dir.file("run.trace");
  Words options = inline_spec({"{name: e, at: store, capture: [thread, value, thread * thread]}",
                               "{name: n, at: load, aggregate: {n: count()}}"},
                              {"--trace", trace});
  if (on_standin()) options.insert(options.begin(), {"--assembler", "driver"});
  LiveRun live(ptxprobe_path(), options, {program("live-scenario")}, {});
  live.step("launch " + std::to_string(kLaunches));
  ASSERT_EQ(live.end(), 0);

  const Results results = parse_results(run_ptxprobe({"report", trace, "--format", "json"}).out);
  Table expected;
  expected.reserve(kLaunches * kLiveStores);
  for (std::uint64_t i = 0; i < kLaunches * kLiveStores; ++i) {
    const std::uint64_t thread = i % kLiveStores;
    expected.push_back({thread, 2 * (thread + 1), thread * thread});
  }
  EXPECT_TRUE(has_events(results, "e", {"thread", "value", "thread * thread"}, expected));
  EXPECT_EQ(results.total("n", "n"), kLaunches * kLiveLoads);
  EXPECT_TRUE(results.summary.complete);
}

}  // namespace
}  // namespace ptxprobe::test
