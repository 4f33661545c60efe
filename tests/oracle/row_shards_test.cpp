// Rows whose run-time key is the same throughout a launch, which get shards.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

using test::Json;

constexpr const char* kLoad = "mad.wide.u32 %a, %t, 4, %in; ld.global.u32 %x0, [%a];";

/// Two blocks of 48 threads, so that half of the warps are short.
Experiment launches(int rounds, int streams, const std::string& body = kLoad) {
  Workload workload = kernel_of(body, 48);
  workload.runner_options = {fmt::format("--rounds={}", rounds),
                             fmt::format("--streams={}", streams)};
  return Experiment(workload);
}

void expect_rows(const Observation& run, size_t count, const Json& values) {
  EXPECT_EQ(run.rows("p").size(), count);
  for (const test::Row& row : run.rows("p")) ASSERT_EQ(row.values, values) << row.key;
}

// A stream's shards serve 128 small launches, and are then lent again.
TEST(RowShards, GiveEachLaunchItsOwnRow) {
  const Observation run = launches(140, 2).run_probed(R"(vars: {mark: u32}
probes:
  - {at: kernel.entry, set: {mark: ntid.x}}
  - {name: p, at: warp.exit, by: {launch: launch, mark: mark, zero: device},
     aggregate: {most: max(thread), half: sum(0.5 * thread), n: count(), least: min(thread - 5), sum: sum(thread)}})",
                                                      {"--strict"});
  expect_rows(run, 280,
              {{"n", 4}, {"sum", 32 + 48 + 80}, {"half", 80}, {"least", -5}, {"most", 80}});
  EXPECT_EQ(run.rows("p", {{"mark", 48}, {"zero", 0}}).size(), 280U);
}

// A launch of 4,096 warps or more gets several runs of shards. Each needs the key, also where the
// first warp never fires.
TEST(RowShards, HaveTheKeyInEveryRun) {
  Workload workload = kernel_of(kLoad, 32);
  workload.grid = {65, 32, 2};
  const Observation run = Experiment(workload).run_probed(R"(vars: {began: u64}
probes:
  - {at: kernel.entry, set: {began: ctaid.y}}
  - {name: p, at: warp.exit, when: ctaid.x > 0, by: {launch: launch, phase: phase, has_input: param(0) != 0},
     aggregate: {n: count(), rows: sum(began), last: max(ctaid.x), first: min(thread)}})",
                                                          {"--strict"});
  expect_rows(run, 1,
              {{"n", 64 * 32 * 2}, {"rows", 64 * (31 * 32 / 2) * 2}, {"last", 64}, {"first", 32}});
}

// Four streams have shards, and the others update the rows themselves.
TEST(RowShards, CountLanesAndHistogramsInAnyStream) {
  const Observation run = launches(3, 6).run_probed(R"(probes:
  - {name: p, at: load, when: 'space == "global" && lane != 0', by: launch,
     aggregate: {n: count(), last: max(thread), spread: 'lhist(tid.x, 0, 64, 32)', sum: sum(tid.x)}})",
                                                    {"--strict"});
  EXPECT_EQ(run.rows("p").size(), 18U);
  for (const test::Row& row : run.rows("p")) {
    EXPECT_EQ(row.values["n"], 92);
    EXPECT_EQ(row.values["last"], 95);
    EXPECT_EQ(row.values["sum"], 2 * (47 * 48 / 2 - 32));
    EXPECT_THAT(test::buckets_of(row.values["spread"]),
                testing::ElementsAre(testing::Field(&test::Bucket::count, 62),
                                     testing::Field(&test::Bucket::count, 30)));
  }
}

// The table has 16 slots. Each key comes with shards and without, and has to take just one.
TEST(RowShards, FindTheSlotThatTheTwinFinds) {
  const Observation run = launches(16, 6).run_probed(R"(probes:
  - {name: p, at: kernel.exit, by: {round: launch / 6}, max_keys: 8, aggregate: {n: count()}})");
  expect_rows(run, 16, {{"n", 6 * 96}});
}

TEST(RowShards, CountTheFiringsThatFindNoRoom) {
  const Observation run = launches(20, 1).run_probed(R"(probes:
  - {name: p, at: kernel.exit, by: launch, max_keys: 4, aggregate: {n: count(), last: max(thread)}})");
  expect_rows(run, 8, {{"n", 96}, {"last", 95}});
  EXPECT_EQ(run.summary.of("p").overflow, 12 * 96U);
}

TEST(RowShards, AreNotForKeysThatDifferWithinALaunch) {
  const Workload workload = kernel_of(std::string(kLoad) + "\nld.global.u32 %x1, [%a+4];", 48);
  const std::string count = "aggregate: {n: count()}}\nvars: {v: u32}";
  for (const char* probes : {
           "- {at: kernel.entry, set: {v: warp}}\n- {at: load, by: {v: v}, ",
           "- {at: kernel.entry, when: warp == 1, set: {v: 1}}\n- {at: load, by: {v: v}, ",
           "- {at: kernel.entry, set: {v: 1}}\n- {at: load, set: {v: v + 1}, by: {v: v}, ",
           R"(- {at: [kernel.entry, kernel.exit], by: {v: v}, aggregate: {n: count()}}
- {at: kernel.entry, set: {v: 1}, )",
           "- {at: load, by: {v: launch + ptx_line}, ",
           "- {at: load, by: {v: warp_sum(launch + 1)}, ",
       }) {
    SCOPED_TRACE(probes);
    expect_as_naive(workload, probes + count, 2);
  }
}

// Rings of 1 KiB soon fill, so some records are written in line and the others by the emitter.
TEST(RowShards, CountEachWarpThatWritesARecord) {
  const std::string spec = R"(probes:
  - {name: p, at: warp.exit, capture: [thread], by: launch, aggregate: {n: count(), sum: sum(thread)}})";
  const Observation run = launches(200, 1).run_probed(spec, {"--strict", "--ring-size", "1KiB"});
  expect_rows(run, 200, {{"n", 4}, {"sum", 32 + 48 + 80}});
  std::set<std::pair<uint64_t, uint64_t>> warps;
  for (const test::Event& event : run.events) warps.emplace(event.launch, event.u64("thread"));
  EXPECT_EQ(run.events.size(), 800U);
  EXPECT_EQ(warps.size(), 800U);
}

// The kernel waits for two seconds between its two global loads.
TEST(RowShards, ReachSnapshotsWhileTheLaunchRuns) {
  const Experiment experiment = launches(1, 1, std::string(kLoad) + R"(
    mov.u64 %b, %globaltimer; add.u64 %b, %b, 2000000000;
    wait: mov.u64 %a, %globaltimer; setp.lt.u64 %p, %a, %b; @%p bra wait;
    ld.global.u32 %x1, [%in];)");
  const std::string spec =
      R"(probes: [{name: p, at: load, when: 'space == "global"', by: launch, aggregate: {n: count()}}])";
  const test::RunResult process = test::run(experiment.probed_command(spec, {"--interval", "0.1"}),
                                            experiment.subject_options());
  expect_rows(experiment.observe(process), 1, {{"n", 2 * 96}});
  std::vector<int> counts;
  std::istringstream lines(test::read_file(experiment.results_path()));
  for (std::string line; std::getline(lines, line);) {
    const Json row = Json::parse(line);
    if (row["type"] == "aggregate" && row.contains("partial")) counts.push_back(row["values"]["n"]);
  }
  EXPECT_THAT(counts, testing::Contains(96));
}

}  // namespace
}  // namespace ptxprobe::oracle
