// --flight-recorder: what a kernel did last before it faulted or got stuck.
#include <csignal>

#include "tests/gpu/fault_test.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;

class FlightRecorder : public FaultTest {
 protected:
  static Words accesses(const Words& options = {}) {
    return inline_spec({"{name: e, at: [load, store], capture: [addr]}"},
                       joined({"--flight-recorder"}, options));
  }
};

/// Block 1's two warps, at the store before their wait, and no other.
void expect_stuck_warps(const std::vector<Json>& last) {
  ASSERT_EQ(last.size(), 2U);
  for (unsigned warp = 0; warp < 2; ++warp) {
    EXPECT_EQ(last[warp].at("kernel"), "spin");
    EXPECT_EQ(last[warp].at("block"), Json({1, 0, 0}));
    EXPECT_EQ(last[warp].at("warp"), warp);
    EXPECT_EQ(last[warp].at("line"), kernels::kSpinLine);
    EXPECT_EQ(last[warp].at("lanes").at(3).at("fields").at("value"),
              kernels::kBlockThreads + 32 * warp + 3);
  }
}

TEST_F(FlightRecorder, HasTheAccessThatFaultedAndAllBeforeIt) {
  // On the stand-in, the later runs have all eight warps write to one ring.
  for (int seed = 1; seed <= (on_standin() ? 4 : 1); ++seed) {
    Words environment = {"PTXPROBE_STANDIN_SEED=" + std::to_string(seed)};
    if (seed > 1) {
      environment =
          joined(environment, {"PTXPROBE_STANDIN_SMS=1", "PTXPROBE_STANDIN_WARP_SLOTS=1"});
    }
    LiveRun run = start(accesses({"--ring-size", "1024"}), environment);
    run.step("stray");
    ASSERT_EQ(run.end(), 0) << run.errors();

    const Json strayed = {{"block", {2, 0, 0}}, {"warp", 1}};
    Json events = strayed;
    events["type"] = "event";
    EXPECT_EQ(run.lines(events).size(), 32 * (kernels::kStrayStores + 1));
    events["type"] = "last_event";
    const std::vector<Json> last = run.lines(events);
    ASSERT_EQ(last.size(), 1U) << "seed " << seed;
    EXPECT_EQ(last[0].at("file"), "faults.cu");
    EXPECT_EQ(last[0].at("line"), kernels::kStrayLine);
    for (unsigned lane = 0; lane < 32; ++lane) {
      EXPECT_EQ(last[0].at("lanes").at(lane),
                Json({{"lane", lane}, {"fields", {{"addr", kernels::kStrayAddress + 16 * lane}}}}));
    }
  }
}

TEST_F(FlightRecorder, ShowsTheStrayAddressesAsText) {
  const RunResult run = run_ptxprobe(joined(with_assembler(accesses()), scenario({"stray"})));
  EXPECT_THAT(run.err, HasSubstr("== Last events of stray, launch 0 of process"));
  EXPECT_THAT(run.err, HasSubstr("at faults.cu:21 (ld.global.u32, probe e)"));
  EXPECT_THAT(run.err, testing::ContainsRegex("2,0,0 +1 +0xffffffff +0xdead0000..0xdead01f0\n"));
}

TEST_F(FlightRecorder, SaysThatAnEventWhichNeedsTheResultComesTooLate) {
  const ProbedRun run =
      run_steps(inline_spec({"{at: load, capture: [value]}"}, {"--flight-recorder"}), {"stray"});
  EXPECT_THAT(run.summary.warnings, testing::Contains(HasSubstr("misses its event")));
}

TEST_F(FlightRecorder, ShowsStuckWarpsInSnapshotsAndAfterCtrlC) {
  LiveRun run = start(stores({"--flight-recorder"}));
  for (const char* step : {"fill", "spin"}) run.step(step);
  // Once every event has come, only the end marks of the other warps can be on their way.
  run.await("the events", [&] {
    return run.lines({{"type", "event"}}).size() == 2 * kernels::kThreads + kernels::kBlockThreads;
  });
  std::vector<Json> running;
  size_t earlier = 0;
  run.await("two running warps", [&] {
    run.ctl({"snapshot"});
    running = run.lines({{"type", "last_event"}, {"partial", true}});
    running.erase(running.begin(), running.begin() + std::exchange(earlier, running.size()));
    return running.size() <= 2;
  });
  expect_stuck_warps(running);

  kill(-run.pid(), SIGINT);
  EXPECT_EQ(run.end(), 128 + SIGINT);
  std::vector<Json> last = run.lines({{"type", "last_event"}});
  std::erase_if(last, [](const Json& line) { return line.contains("partial"); });
  expect_stuck_warps(last);
}

TEST_F(FlightRecorder, AddsNothingToLaunchesThatEnd) {
  LiveRun run = start(
      joined(stores({"--flight-recorder", "--strict", "--ring-size", "1024", "--overflow", "drop"}),
             inline_spec({"{name: x, at: kernel.exit}", "{name: few, at: store, limit: 10}"})));
  for (const char* step : {"spin", "release", "check-fill"}) run.step(step);
  const Results results = run.finish();
  EXPECT_EQ(results.events_of("e").size(), kernels::kThreads + kernels::kBlockThreads);
  EXPECT_EQ(results.events_of("x").size(), kernels::kThreads);
  EXPECT_EQ(results.events_of("few").size(), 10U);
  EXPECT_EQ(results.total("n", "n"), kernels::kThreads + kernels::kBlockThreads);
  EXPECT_THAT(run.lines({{"type", "last_event"}}), testing::IsEmpty());
}

}  // namespace
}  // namespace ptxprobe::test
