// What `ptxprobe run` reports about programs whose kernels are known.
#include <set>

#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::set<uint64_t> launches_of(const Results& results) {
  std::set<uint64_t> launches;
  for (const Event& event : results.events) launches.insert(event.launch);
  return launches;
}

TEST(RunResults, JsonHasEachEventAndTotal) {
  const ProbedRun run = run_json(
      {"-e", kStoreEvents, "-e",
       "{name: t, at: store, by: [kernel], aggregate: {n: count(), s: sum(value), m: max(value)}}"},
      {LAUNCHER, "pid", "fill", "clear", "fill"});
  ASSERT_EQ(run.process.status, 0) << brief(run.process);
  ASSERT_EQ(run.events.size(), 3 * kLaunchThreads);
  EXPECT_THAT(run.process.out, HasSubstr("pid=" + std::to_string(run.events[0].pid) + "\n"));
  std::set<std::pair<uint64_t, uint64_t>> distinct;
  for (const Event& event : run.events) {
    const bool is_clear = event.launch == 1;
    ASSERT_EQ(event.kernel, is_clear ? "clear" : "demo::fill");
    ASSERT_EQ(event.u64("thread"), event.thread(64));
    ASSERT_EQ(event.u64("value"), is_clear ? 0 : event.thread(64));
    distinct.emplace(event.launch, event.thread(64));
  }
  EXPECT_EQ(distinct.size(), 3 * kLaunchThreads);
  EXPECT_EQ(run.rows("t", {{"kernel", "demo::fill"}}).at(0).values,
            (Json{{"n", 256}, {"s", 127 * 128}, {"m", 127}}));
  EXPECT_EQ(run.total("t", "n", {{"kernel", "clear"}}), kLaunchThreads);
  EXPECT_TRUE(run.summary.complete);
  EXPECT_EQ(run.summary.launches_probed, 3U);
  EXPECT_EQ(run.summary.delivered, 3 * kLaunchThreads);
  EXPECT_THAT(run.process.err, Not(HasSubstr("warning")));
}

TEST(RunResults, TextGoesToStderrAndShowsSourceLines) {
  const RunResult result =
      run_text({"-e", "{name: w, at: store, by: [file, line], aggregate: {n: count()}}", "-e",
                "{name: e, at: store, capture: [addr]}"},
               {SPMV});
  ASSERT_EQ(result.status, 0) << brief(result);
  EXPECT_EQ(result.out, run({SPMV}, on_standin()).out);
  EXPECT_THAT(result.err, HasSubstr("  spmv.cu    15  2,048  y[row] = sum;\n"));
  EXPECT_THAT(result.err, HasSubstr("spmv.cu:15: y[row] = sum;\n  ... and 2,038 more events"));
  EXPECT_THAT(result.err, HasSubstr("1 launch probed, 0 unprobed; 2,048 events delivered, 0 lost"));
}

TEST(RunResults, KernelsAreChosenByOptionAndByProbe) {
  for (const Args& options :
       {Args{"--kernel", "demo::f*", "-e", kCountStores},
        Args{"-e", "{name: n, kernel: 'regex:^_ZN4demo', at: store, aggregate: {n: count()}}"}}) {
    const ProbedRun run =
        run_json(options + Args{"--strict"}, {LAUNCHER, "clear", "fill", "clear"});
    EXPECT_EQ(run.process.status, 0) << brief(run.process);
    EXPECT_EQ(run.total("n", "n"), kLaunchThreads);
    EXPECT_EQ(run.skipped_launches("clear", "not_selected"), 2U);
    EXPECT_EQ(run.summary.launches_skipped, 2U);
  }
}

TEST(RunResults, LaunchesAreCountedForEachKernel) {
  const ProbedRun run = run_json(
      {"-e", kStoreEvents, "--launch-skip", "1", "--launch-every", "2", "--launch-count", "2"},
      {LAUNCHER, "clear", "fill", "fill", "fill", "fill", "fill", "fill", "clear"});
  EXPECT_EQ(launches_of(run), (std::set<uint64_t>{2, 4, 7})) << brief(run.process);
  EXPECT_EQ(run.skipped_launches("demo::fill", "launch_filter"), 4U);
  EXPECT_EQ(run.skipped_launches("clear", "launch_filter"), 1U);
}

TEST(RunResults, SmallRingsBlockOrDropExactly) {
  // Two of the three loads for each of the 32 entries, in the first 256 rows.
  constexpr uint64_t kFired = 256 * 32 * 2;
  const Args options = {
      "--ring-size", "1024", "-e",
      "{at: load, when: thread < 256 && line != 13, capture: [addr, value, thread * thread]}"};
  const ProbedRun blocked = run_json(options, {SPMV});
  EXPECT_EQ(blocked.events.size(), kFired) << brief(blocked.process);
  EXPECT_EQ(blocked.summary.lost, 0U);

  const ProbedRun dropped = run_json(options + Args{"--overflow", "drop", "--strict"}, {SPMV});
  EXPECT_EQ(dropped.events.size(), dropped.summary.delivered);
  EXPECT_EQ(dropped.summary.delivered + dropped.summary.lost, kFired);
  EXPECT_EQ(dropped.process.status, dropped.summary.lost == 0 ? 0 : 125);
}

TEST(RunResults, LongRecordsArriveWholeThroughRingsOfAnySize) {
  // 32 lists of 3 words: for a whole warp, more than a record can hold.
  std::string probe = "{at: instruction, when: 'opcode == \"mad.lo.u32\"', capture: {c0: srcs";
  for (int i = 1; i < 32; ++i) probe += ", c" + std::to_string(i) + ": srcs";
  for (const char* size : {"1KiB", "64KiB"}) {
    const ProbedRun run = run_json({"--ring-size", size, "-e", probe + "}}"}, {LAUNCHER, "fill"});
    ASSERT_EQ(run.events.size(), kLaunchThreads) << brief(run.process);
    for (const Event& event : run.events) {
      ASSERT_EQ(event.fields.size(), 32U);
      for (const Json& list : event.fields) {
        ASSERT_EQ(list, (Json{event.block[0], 64, event.warp * 32 + event.lane}));
      }
    }
  }
}

TEST(RunResults, ALimitTakesTheEarliestLaunchesAndLeavesAggregatesWhole) {
  const ProbedRun run = run_json(
      {"-e", "{name: p, at: store, limit: 150, capture: [thread], aggregate: {n: count()}}"},
      {LAUNCHER, "fill", "fill", "fill", "fill"});
  EXPECT_EQ(run.events.size(), 150U) << brief(run.process);
  EXPECT_EQ(launches_of(run), (std::set<uint64_t>{0, 1}));
  EXPECT_EQ(run.summary.lost, 0U);
  EXPECT_EQ(run.total("p", "n"), 4 * kLaunchThreads);
}

TEST(RunResults, ALimitHoldsAcrossProcesses) {
  const ProbedRun run = run_json({"--strict", "-e", "{at: store, limit: 150}"},
                                 {"sh", "-c", "for i in 1 2 3 4; do \"$0\" fill; done", LAUNCHER});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.events.size(), 150U);
  EXPECT_EQ(run.summary.delivered, 150U);
  EXPECT_GE(run.skipped_launches("demo::fill", "limit_reached"), 1U);
}

TEST(RunResults, AKernelLeftWithOnlySilencedSitesHasReachedItsLimit) {
  // The second probe keeps the kernel selected, but has no site in it.
  const ProbedRun run = run_json({"-e", "{at: store, limit: 1}", "-e", "{at: atomic}"},
                                 {"sh", "-c", "for i in 1 2 3; do \"$0\" fill; done", LAUNCHER});
  EXPECT_GE(run.skipped_launches("demo::fill", "limit_reached"), 1U) << brief(run.process);
  EXPECT_EQ(run.skipped_launches("demo::fill", "no_sites"), 0U);
}

TEST(RunResults, SamplingTakesWholeWarpsAndStatesItsRate) {
  const TempDir dir;
  const RunResult result = run_text({"--format", "json", "-o", dir.file("out"), "--sample", "8",
                                     "-e", "{name: n, at: load, aggregate: {n: count()}}"},
                                    {SPMV});
  ASSERT_EQ(result.status, 0) << brief(result);
  const std::string text = read_file(dir.file("out"));
  const uint64_t loads = parse_results(text).total("n", "n");
  EXPECT_EQ(loads % 32, 0U);
  // 64 warps x 96 loads, one in 8: 768, give or take six standard deviations.
  EXPECT_NEAR(static_cast<double>(loads) / 32, 768, 160);
  EXPECT_EQ(Json::parse(text.substr(0, text.find('\n')))["sample"], 8);
}

TEST(RunResults, ChildrenOfAShellAreMerged) {
  const ProbedRun run = run_json({"-e", kCountStores, "-e", kStoreEvents},
                                 {"sh", "-c", R"("$0" fill & "$0" clear fill; wait)", LAUNCHER});
  EXPECT_EQ(run.total("n", "n"), 3 * kLaunchThreads) << brief(run.process);
  std::set<int64_t> pids;
  for (const Event& event : run.events) pids.insert(event.pid);
  EXPECT_EQ(pids.size(), 2U);
}

TEST(RunResults, AKernelThatCannotBeProbedRunsAndIsNamed) {
  const ProbedRun run = run_json({"-e", kCountStores}, {LAUNCHER, "indirect", "fill"});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.total("n", "n"), kLaunchThreads);
  ASSERT_EQ(run.skipped_launches("indirect", "indirect_call"), 1U);
  EXPECT_NE(run.summary.skipped[0].hint, "");
  EXPECT_THAT(run.process.err, HasSubstr("warning: indirect ran unprobed"));
  EXPECT_EQ(
      run_json({"--strict", "-e", kCountStores}, {LAUNCHER, "indirect", "fill"}).process.status,
      125);
}

TEST(RunResults, WarningsSayWhatToChange) {
  const ProbedRun run =
      run_json({"-e", "{name: a, at: atomic, aggregate: {n: count()}}", "-e",
                "{name: b, kernel: typo, at: store}", "-e", "{at: store, capture: [line]}"},
               {LAUNCHER, "fill"});
  EXPECT_EQ(run.process.status, 0);
  EXPECT_EQ(run.value("a", "n"), 0);
  EXPECT_THAT(run.process.err, HasSubstr("warning: probe 'a' matched nothing: no site"));
  EXPECT_THAT(run.process.err, HasSubstr("probe 'b' matched nothing: no launched kernel"));
  EXPECT_THAT(run.process.err, HasSubstr("demo::fill: it has no line information"));
  EXPECT_THAT(run_text({"-e", kCountStores}, {"true"}).err, HasSubstr("no kernel launch was seen"));
}

// spmv has 64 warps.
TEST(RunResults, ADetailProbeMakesEventsOnlyWhereTheyAreRead) {
  const TempDir dir;
  const auto summary = [](const Args& options) {
    return run_text(Args{"-p", "warp-timeline", "-D", "warp_timeline_all=1"} + options, {SPMV}).err;
  };
  EXPECT_THAT(summary({}), testing::AllOf(HasSubstr("achieved occupancy"),
                                          HasSubstr("; 0 events delivered, 0 lost")));
  for (const Args& options : {Args{"-v"}, Args{"--trace", dir.file("trace")},
                              Args{"--error-exitcode", "3"}, Args{"--metrics-port", "0"}}) {
    EXPECT_THAT(summary(options), HasSubstr("; 64 events delivered, 0 lost")) << options[0];
  }
  EXPECT_EQ(run_json({"-p", "warp-timeline"}, {SPMV}).events.size(), 64U);
}

TEST(RunResults, AKilledProgramKeepsWhatWasFlushedAndSaysSo) {
  const ProbedRun run = run_json({"-e", kCountStores}, {LAUNCHER, "fill", "abandon"});
  EXPECT_EQ(run.process.status, 128 + SIGKILL);
  EXPECT_GE(run.total("n", "n"), kLaunchThreads);
  EXPECT_EQ(run.summary.launches_probed, 2U);
  EXPECT_FALSE(run.summary.complete);
  EXPECT_THAT(run.process.err, HasSubstr("results may be missing"));
}

TEST(RunResults, VerboseNamesEachTwin) {
  EXPECT_THAT(run_text({"-v", "-e", kCountStores}, {LAUNCHER, "fill"}).err,
              HasSubstr("ptxprobe: demo::fill: 1 site, assembled by the driver"));
}

}  // namespace
}  // namespace ptxprobe::test
