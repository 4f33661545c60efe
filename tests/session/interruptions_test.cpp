// ptxprobe is stopped, interrupted or hurried, and still says what is true.
#include <csignal>
#include <filesystem>

#include "tests/session/live_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Interruptions : public LiveFixture {
 protected:
  /// A ptxas that makes the file `started`, and then takes a minute.
  std::string slow_ptxas() const {
    const std::string path =
        dir_.write("ptxas", "#!/bin/sh\n[ \"$1\" = --version ] && exec " PTXPROBE_CUDA_BIN_DIR
                            "/ptxas --version\necho $$ > " +
                                dir_.file("started") + "\nexec sleep 60\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  /// Continues ptxprobe, and launches until a launch is probed. Returns the program's launches.
  static uint64_t resume(LiveRun& live) {
    kill(live.pid(), SIGCONT);
    const auto probed = [&] { return live.status().at("launches").at("probed"); };
    const Json before = probed();
    uint64_t launches = 0;
    live.await("a launch is probed", [&] {
      launches = live.step("launch 1");
      return probed() != before;
    });
    return launches;
  }

  /// Runs ptxprobe, and sends it `signal` once it has said that it is still at work.
  RunResult signal_after_progress(const char* signal, const Args& arguments) const {
    const std::string script = R"(log=$1 signal=$2; shift 2
      (until grep -q still "$log"; do sleep 0.1; done; kill -s "$signal" $$) >/dev/null 2>&1 &
      exec "$@" 2> "$log")";
    const std::string log = dir_.write("log", "");
    RunResult result =
        run(Args{"sh", "-c", script, "-", log, signal, PTXPROBE} + arguments, on_standin());
    result.err = read_file(log);
    return result;
  }
};

TEST_F(Interruptions, EventsFlowAgainAfterAStop) {
  constexpr uint64_t kLaunches = 600;  // Enough to fill the rings.
  const std::string flood = "launch " + std::to_string(kLaunches);
  LiveRun live =
      start({"-e", "{name: e, at: load, capture: [value, clock]}", "--ring-size", "1024"});
  live.step("launch 1");
  kill(live.pid(), SIGSTOP);
  uint64_t launches = live.step(flood);
  kill(live.pid(), SIGCONT);
  const uint64_t first_after = launches;
  live.await("a later launch has all its events", [&] {
    launches = live.step("launch 1");
    return launches - 2 >= first_after &&
           live.lines({{"launch", launches - 2}}).size() == kLiveLoads;
  });
  live.step(flood);
  EXPECT_EQ(live.end(), 0);

  const Results results = parse_results(live.output());
  EXPECT_GT(results.summary.lost, 0U);
  EXPECT_EQ(results.summary.delivered + results.summary.lost, (launches + kLaunches) * kLiveLoads);
  const auto is_late = [&](const Event& event) { return event.launch >= launches; };
  EXPECT_EQ(std::ranges::count_if(results.events, is_late), kLaunches * kLiveLoads);
}

TEST_F(Interruptions, AKernelThatWaitedInVainForItsTwinIsProbedAfterAStop) {
  LiveRun live = start({"--spec", loads_});
  live.step("launch 1");
  live.ctl({"load", stores_});
  kill(live.pid(), SIGSTOP);
  live.step("launch 2");
  const uint64_t launches = resume(live);
  live.step("launch 3");
  EXPECT_EQ(live.end(), 0);
  EXPECT_EQ(live.total(2), 4 * kLiveStores);
  EXPECT_EQ(parse_results(live.output()).summary.launches_skipped, launches - 2);
}

TEST_F(Interruptions, AProcessThatBeganDuringAStopGetsTheRunsSettingsAfterIt) {
  LiveRun live = start({"--spec", stores_, "--launch-every", "2"});
  kill(live.pid(), SIGSTOP);
  live.step("launch 2");
  resume(live);
  live.step("launch 10");
  EXPECT_EQ(live.end(), 0);
  EXPECT_EQ(live.total(1), (1 + 10 / 2) * kLiveStores);
}

TEST_F(Interruptions, QuickLoadsLeaveStrictContent) {
  LiveRun live = start({"--strict", "--spec", stores_});
  live.step("start");
  for (int load = 0; load < 200; ++load) live.ctl({"load", load % 2 == 0 ? loads_ : stores_});
  live.step("stop");
  live.step("launch 1");
  EXPECT_EQ(live.end(), 0) << live.errors();
  EXPECT_THAT(live.errors(), Not(HasSubstr("unprobed")));
}

TEST_F(Interruptions, ALongAssemblyShowsProgressAndItsEndBlamesNothing) {
  const RunResult result =
      signal_after_progress("TERM", {"--assembler", slow_ptxas(), "--spec", stores_, VECTOR_ADD});
  EXPECT_THAT(result.err, HasSubstr("ptxprobe: still assembling"));
  EXPECT_THAT(result.err, HasSubstr("the run ended while its kernel was being assembled"));
  EXPECT_THAT(result.err, Not(HasSubstr("ptxas")));
  EXPECT_THAT(result.err, Not(HasSubstr("statically")));
}

TEST_F(Interruptions, RewriteShowsProgressAndTakesItsAssemblerAlong) {
  const RunResult result =
      signal_after_progress("TERM", {"rewrite", "--assembler", slow_ptxas(), "--spec", stores_,
                                     VECTOR_ADD_PTX, "-o", dir_.file("out.ptx")});
  EXPECT_EQ(result.status, 128 + SIGTERM);
  EXPECT_THAT(result.err, HasSubstr("ptxprobe: still rewriting"));
  EXPECT_FALSE(std::filesystem::exists(dir_.file("out.ptx")));
  // It is gone, or has died and waits to be reaped.
  const std::string gone = R"(while grep -qs '^State:.[^Z]' /proc/$(cat "$0")/status; do :; done)";
  EXPECT_EQ(run({"sh", "-c", gone, dir_.file("started")}, {.timeout_seconds = 20}).status, 0);
}

}  // namespace
}  // namespace ptxprobe::test
