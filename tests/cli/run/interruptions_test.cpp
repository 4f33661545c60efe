// ptxprobe is stopped, interrupted or hurried, and still says what is true.
#include <csignal>
#include <filesystem>

#include "tests/cli/run/live_fixture.h"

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
  constexpr uint64_t kLaunches = 600;
  LiveRun live =
      start({"-e", "{name: e, at: load, capture: [value, clock]}", "--ring-size", "1024"});
  live.step("launch 1");
  kill(live.pid(), SIGSTOP);
  const uint64_t stopped_until = live.step("launch " + std::to_string(kLaunches));
  kill(live.pid(), SIGCONT);
  live.status();
  live.step("launch " + std::to_string(kLaunches));
  EXPECT_EQ(live.end(), 0);

  const Results results = parse_results(live.output());
  EXPECT_GT(results.summary.lost, 0U);
  EXPECT_EQ(results.summary.delivered + results.summary.lost, (2 * kLaunches + 1) * kLiveLoads);
  EXPECT_EQ(std::ranges::count_if(
                results.events, [&](const Event& event) { return event.launch >= stopped_until; }),
            kLaunches * kLiveLoads);
}

TEST_F(Interruptions, AKernelThatWaitedInVainForItsTwinIsProbedAfterAStop) {
  LiveRun live = start({"--spec", loads_});
  live.step("launch 1");
  live.ctl({"load", stores_});
  kill(live.pid(), SIGSTOP);
  live.step("launch 2");
  kill(live.pid(), SIGCONT);
  live.status();
  live.step("launch 3");
  EXPECT_EQ(live.end(), 0);
  const Results results = parse_results(live.output());
  EXPECT_EQ(live.total(2), 3 * kLiveStores);
  EXPECT_EQ(results.summary.launches_skipped, 2U);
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
