// Run-time keys, histograms, findings and regions, from the kernel to both formats.
// `fill` stores 0 to 127, one value in each thread of 2 blocks; `clear` stores 128 zeros.
#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kWarpSums = R"(
params: {least: 1000}
probes:
  - name: sums
    at: store
    by: {group: value / 32}
    aggregate: {s: sum(value)}
    report:
      let: {mean: f64(s) / 32}
      having: s > least
      order_by: s
      top: 2
      message: "group {group} has {mean:.1f}"
)";

TEST(RunTables, RunTimeKeysMergeOverLaunchesKernelsAndProcesses) {
  const ProbedRun run = run_json(
      {"-e", "{name: t, at: store, by: {k: value % 64}, aggregate: {n: count(), a: avg(value)}}"},
      {"sh", "-c", R"("$0" fill clear fill; "$0" fill)", LAUNCHER});
  ASSERT_EQ(run.rows("t").size(), 64U) << brief(run.process);
  for (int k = 1; k < 64; ++k) {
    EXPECT_EQ(run.rows("t", {{"k", k}}).at(0).values, (Json{{"n", 6}, {"a", k + 32.0}}));
  }
  EXPECT_EQ(run.value("t", "n", {{"k", 0}}), 6 + kLaunchThreads);
  EXPECT_EQ(run.summary.of("t").overflow, 0U);
  EXPECT_TRUE(run.summary.complete);
}

TEST(RunTables, AFullTableCountsWhatItTurnsAway) {
  const ProbedRun run = run_json(
      {"--strict", "-e", "{name: t, at: load, by: [thread], max_keys: 4, aggregate: {n: count()}}"},
      {SPMV});
  EXPECT_GE(run.rows("t").size(), 4U) << brief(run.process);
  EXPECT_GT(run.summary.of("t").overflow, 0U);
  // 2048 rows of 32 entries, with three loads for each.
  EXPECT_EQ(run.total("t", "n") + run.summary.of("t").overflow, 2048U * 32 * 3);
  EXPECT_THAT(run.process.err, HasSubstr("raise its `max_keys` (now 4)"));
  EXPECT_EQ(run.process.status, 125);
}

TEST(RunTables, HistogramsHaveOpenEndsAndNoEmptyBuckets) {
  const Args options = {"-e",
                        "{name: t, at: store, when: value < 20 || value >= 40, "
                        "aggregate: {h: lhist(value, 10, 50, 10)}}",
                        "-e",
                        "{name: u, at: store, when: value > 999, aggregate: {a: avg(value)}}"};
  const ProbedRun run = run_json(options, {LAUNCHER, "fill"});
  EXPECT_EQ(run.histogram("t", "h"),
            (std::vector<Bucket>{{nullptr, 9, 10}, {10, 19, 10}, {40, 49, 10}, {50, nullptr, 78}}));
  EXPECT_EQ(run.value("u", "a"), nullptr);
  EXPECT_THAT(run_text(options, {LAUNCHER, "fill"}).err, HasSubstr("  h:\n"
                                                                   "      <= 9  10  ######\n"
                                                                   "    10..19  10  ######\n"
                                                                   "       ...\n"
                                                                   "    40..49  10  ######\n"
                                                                   "     >= 50  78  " +
                                                                   std::string(40, '#') + "\n"));
}

TEST(RunTables, TextShowsOnlyTheFullestHistograms) {
  const std::string text =
      run_text({"-e", "{at: store, by: {k: value % 10}, aggregate: {h: hist(value)}}"},
               {LAUNCHER, "fill"})
          .err;
  EXPECT_THAT(text, HasSubstr("h for k=7:\n"));
  EXPECT_THAT(text, Not(HasSubstr("k=8")));  // 8 and 9 have 12 values; the others have 13.
  EXPECT_THAT(text, HasSubstr("... and 2 more histograms"));
}

TEST(RunTables, FindingsAreRankedAndDecideTheStatus) {
  const TempDir dir;
  const Args options = {"--spec", dir.write("s.yaml", kWarpSums), "--error-exitcode", "7"};
  const ProbedRun run = run_json(options, {LAUNCHER, "fill"});
  EXPECT_EQ(run.process.status, 7) << brief(run.process);
  EXPECT_EQ(run.rows("sums").size(), 4U);
  ASSERT_EQ(run.findings.size(), 2U);
  EXPECT_EQ(run.findings[0].message, "group 3 has 111.5");
  EXPECT_EQ(run.findings[1].key, (Json{{"group", 2}}));
  EXPECT_EQ(run.findings[1].values, (Json{{"mean", 79.5}, {"s", 2544}}));

  const RunResult quiet = run_text(options + Args{"-D", "least=9999"}, {LAUNCHER, "fill"});
  EXPECT_EQ(quiet.status, 0);
  EXPECT_THAT(quiet.err,
              HasSubstr("== sums: found nothing in 1 launch\n\nptxprobe: 1 launch probed"));
}

TEST(RunTables, FindingsComeFirstInText) {
  const TempDir dir;
  const RunResult result = run_text({"--spec", dir.write("s.yaml", kWarpSums), "-e", kCountStores},
                                    {LAUNCHER, "fill", "indirect"});
  EXPECT_THAT(
      result.err,
      testing::StartsWith("\n== sums: 3 findings\n"
                          "  1. group 3 has 111.5\n"
                          "  2. group 2 has 79.5\n"
                          "  ... and 1 more finding beyond the report's `top`\n\n"
                          "ptxprobe: 1 launch probed, 1 unprobed; 0 events delivered, 0 lost\n"));
}

TEST(RunTables, ThreadsThatEndInsideARegionAreCounted) {
  const Args options = {"-e",
                        "{name: r, at: region, from: 'mnemonic == \"st\"', "
                        "to: 'mnemonic == \"ld\"', aggregate: {n: count()}}"};
  const ProbedRun run = run_json(options, {LAUNCHER, "fill"});
  EXPECT_EQ(run.summary.of("r").unclosed, kLaunchThreads) << brief(run.process);
  EXPECT_THAT(run_text(options, {LAUNCHER, "fill"}).err,
              HasSubstr("probe 'r': 128 threads ended inside the region"));
}

TEST(RunTables, FindingNothingSaysHowMuchWasLookedAt) {
  const TempDir dir;
  const Args options = {"-e", "{at: store, aggregate: {n: count()}, report: {having: n == 0}}"};
  const char* some = "found nothing in 1 of 3 launches; 2 ran unprobed\n";
  EXPECT_THAT(run_text(options + Args{"--trace", dir.file("trace")},
                       {LAUNCHER, "fill", "indirect", "indirect"})
                  .err,
              HasSubstr(some));
  EXPECT_THAT(run({PTXPROBE, "report", dir.file("trace")}).out, HasSubstr(some));
  EXPECT_THAT(run({PTXPROBE, "report", dir.file("trace"), "--format", "html"}).out,
              HasSubstr("found nothing in 1 of 3 launches"));
  EXPECT_THAT(run_text(options, {LAUNCHER, "indirect"}).err,
              HasSubstr("found nothing in 0 of 1 launch; 1 ran unprobed\n"));
}

}  // namespace
}  // namespace ptxprobe::test
