// What probes keep on the GPU: tables, histograms, variables, and which lanes are still running.
#include <set>

#include "tests/gpu/gpu_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

class State : public GpuTest {
 protected:
  static constexpr unsigned kRounds = 3;

  /// Enough to fill every SM twice.
  unsigned flood_threads() const {
    return 2 * 32 * gpu().multiprocessors * gpu().warps_per_multiprocessor;
  }
  Words flood() const {
    return {program("gpu-scenarios"), "flood", std::to_string(flood_threads() / kFloodBlock),
            std::to_string(kRounds)};
  }
};

TEST_F(State, AFullGridFillsTablesAndOverflowIsCounted) {
  const Probed run = probe(
      inline_spec(
          {R"({name: fits, at: store, by: {rest: thread % 1000, round: u32(value) / (ntid.x * nctaid.x)},
                       aggregate: {n: count(), first: min(thread)}})",
           "{name: spills, at: store, by: [thread], max_keys: 1000, aggregate: {n: count()}}"}),
      flood());
  const std::uint64_t threads = flood_threads();
  std::set<std::pair<std::uint64_t, std::uint64_t>> keys;
  for (const Row& row : run.rows("fits")) {
    const std::uint64_t rest = row.key.at("rest");
    ASSERT_TRUE(keys.emplace(rest, row.key.at("round")).second) << "twice: " << row.key;
    ASSERT_EQ(row.values, Json({{"n", (threads - rest + 999) / 1000}, {"first", rest}})) << row.key;
  }
  EXPECT_EQ(keys.size(), 1000 * kRounds);
  EXPECT_EQ(run.summary.of("fits").overflow, 0U);

  const std::vector<Row> kept = run.rows("spills");
  EXPECT_GE(kept.size(), 1000U);
  for (const Row& row : kept) {
    ASSERT_LT(row.key.at("thread"), threads);
    ASSERT_EQ(row.values.at("n"), kRounds) << row.key;
  }
  EXPECT_GT(run.summary.of("spills").overflow, 0U);
  EXPECT_EQ(run.total("spills", "n") + run.summary.of("spills").overflow, threads * kRounds);
}

// A warp sums only the low 27 bits of its threads' counts in one instruction.
TEST_F(State, AThreadCountsPastWhatItsWarpCanSumIn32Bits) {
  constexpr std::uint64_t kMany = (1U << 27) + 5;
  const Probed run = probe_only(inline_spec({"{name: all, at: store, aggregate: {n: count()}}"}),
                                {program("gpu-scenarios"), "flood", "1", std::to_string(kMany)});
  EXPECT_EQ(run.total("all", "n"), kMany * scenario::kFloodBlock);
}

TEST_F(State, HistogramsAndAveragesOfAFullGrid) {
  const Probed run = probe(inline_spec({R"({name: all, at: store, aggregate: {mean: avg(thread),
                                            powers: hist(thread), lanes: lhist(lane, 4, 28, 8)}})"}),
                           flood());
  const std::uint64_t threads = flood_threads();
  EXPECT_EQ(run.value("all", "mean"), static_cast<double>(threads - 1) / 2);

  std::vector<Bucket> powers = {{0, 0, kRounds}};
  for (std::uint64_t low = 1; low < threads; low *= 2) {
    powers.push_back({low, 2 * low - 1, kRounds * (std::min(2 * low, threads) - low)});
  }
  EXPECT_TRUE(run.histogram("all", "powers") == powers) << run.value("all", "powers");

  const std::uint64_t each = threads / 32 * kRounds;
  const std::vector<Bucket> lanes = {{nullptr, 3, 4 * each},
                                     {4, 11, 8 * each},
                                     {12, 19, 8 * each},
                                     {20, 27, 8 * each},
                                     {28, nullptr, 4 * each}};
  EXPECT_TRUE(run.histogram("all", "lanes") == lanes) << run.value("all", "lanes");
}

TEST_F(State, AWarpExitsOnceAfterLanesLeaveBetweenBarriers) {
  const TempDir dir;
  const std::string spec = dir.write("exits.yaml", R"(
vars: {stored: u32}
probes:
  - {name: counting, at: store, set: {stored: stored + 1}}
  - {name: stores, at: store, by: {warp: thread / 32}, aggregate: {last: max(clock)}}
  - {name: threads, at: kernel.exit, capture: [thread, stored]}
  - {name: warps, at: warp.exit, capture: [thread, stored, clock]}
)");
  const Probed run = probe({"--spec", spec}, scenario_command("staggered_exits"));
  Table threads;
  for (unsigned t = 0; t < kStaggeredBlocks * kThreads; ++t) {
    threads.push_back({t, stores_before_exit(t)});
  }
  EXPECT_TRUE(has_events(run, "threads", {"thread", "stored"}, threads));

  std::set<std::uint64_t> warps;
  for (const Event& event : run.events_of("warps")) {
    SCOPED_TRACE(event.fields.dump());
    const std::uint64_t warp = event.u64("thread") / 32;
    ASSERT_TRUE(warps.insert(warp).second) << "a warp exits twice";
    ASSERT_EQ(event.u64("stored"), stores_before_exit(event.u64("thread")));
    ASSERT_GT(event.u64("clock"), run.total("stores", "last", {{"warp", warp}}));
  }
  EXPECT_EQ(warps.size(), threads.size() / 32);
}

}  // namespace
}  // namespace ptxprobe::test
