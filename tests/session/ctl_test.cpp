// `ptxprobe ctl` and --interval. The changes themselves are tested in tests/gpu/live_test.cpp.
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/abi/socket.h"
#include "runtime/abi/wire.h"
#include "session/control.h"
#include "tests/session/live_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

using Ctl = LiveFixture;

constexpr uid_t kNobody = 65534;

/// Runs `body` in a child that is another user, and returns what it returns; false if it throws.
bool as_another_user(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    if (setuid(kNobody) != 0) _exit(2);
    try {
      _exit(body() ? 0 : 1);
    } catch (const std::exception&) {
      _exit(1);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_LE(WEXITSTATUS(status), 1) << "cannot change the user";
  return status == 0;
}

TEST_F(Ctl, FindsTheRunByAnyOfItsProcessesAndFilesFromItsOwnFolder) {
  LiveRun live = start({}, {"sh", "-c", R"(sh -c '"$0"; exit' "$0"; exit)", LIVE_SCENARIO});
  const RunResult loaded = run({"env", "-C", dir_.path(), PTXPROBE, "ctl",
                                std::to_string(live.program_pid()), "load", "stores.yaml"});
  EXPECT_EQ(loaded.status, 0) << brief(loaded);
  live.step("launch 1");
  const char* spec =
      "{params: {t: 0}, probes: {name: n, at: load, when: thread < t, aggregate: {n: count()}}}";
  live.ctl({"load", "-e", spec, "-D", "t=10"});
  live.step("launch 1");
  live.finish();
  EXPECT_EQ(live.total(1), kLiveStores);
  EXPECT_EQ(live.total(2), 20U);
}

TEST_F(Ctl, WaitsForARunThatIsStarting) {
  // The run reads its spec from a pipe, which holds it up. Its program lasts until ctl is done.
  const char* script = R"(cd "$1" && mkfifo spec done
    "$0" --spec spec cat done & run=$!
    exec 3> spec
    "$0" ctl $run status 3>&- & ctl=$!
    sleep 0.3; cat stores.yaml >&3; exec 3>&-
    wait $ctl; : > done; wait)";
  const RunResult result = run({"sh", "-c", script, PTXPROBE, dir_.path()}, on_standin());
  EXPECT_THAT(result.out, StartsWith("probing is on")) << brief(result);
}

TEST_F(Ctl, TellsItsCallerWhatIsWrongAndChangesNothing) {
  LiveRun live = start({"--spec", stores_});
  const std::string bad = dir_.write("bad.yaml", "probes:\n  - at: lod\n");
  const std::vector<std::tuple<Args, int, std::string>> cases = {
      {{"load", bad}, 1, bad + ":2:9: error:"},
      {{"load", dir_.write("empty.yaml", "")}, 1, "the spec is empty"},
      {{"load", dir_.file("absent.yaml")}, 1, "can't read the spec"},
      {{"sample", "typo", "4"}, 1, "the loaded spec has: n, e"},
      {{"sample", "n", "0"}, 2, "from 1 to"},
      {{"sample", "n"}, 2, "needs a probe and a rate"},
      {{"load"}, 2, "nothing to load"},
      {{"off", "now"}, 2, "unexpected argument"},
      {{"dance"}, 2, "unknown verb"},
  };
  for (const auto& [words, status, message] : cases) {
    const RunResult result = ctl(live.pid(), words);
    EXPECT_EQ(result.status, status) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  live.step("launch 1");
  EXPECT_EQ(live.errors(), "");
  live.finish();
  EXPECT_EQ(live.total(1), kLiveStores);
  EXPECT_THAT(ctl(live.pid(), {"status"}).err, HasSubstr("there is no process"));
  EXPECT_THAT(ctl(getpid(), {"status"}).err, HasSubstr("neither a ptxprobe"));
}

TEST_F(Ctl, StatusTellsWhereTheRunStands) {
  LiveRun live = start({});
  EXPECT_THAT(live.ctl({"status"}), HasSubstr("no spec is loaded\n"));
  live.ctl({"load", loads_});
  live.step("launch 1");
  live.ctl({"load", stores_});
  live.step("launch 2");
  live.ctl({"sample", "n", "8"});
  live.ctl({"off"});
  live.step("launch 4");
  live.await("all events", [&] { return live.status()["events"]["delivered"] == 4; });
  const std::string text = live.ctl({"status"});
  EXPECT_THAT(text, StartsWith("probing is off"));
  EXPECT_EQ(text.substr(text.find('\n') + 1), "spec 2: " + stores_ +
                                                  "\n"
                                                  "  probe  sample  sites  events  overflow\n"
                                                  "  n           8      1       0         0\n"
                                                  "  e           1      1       2         0\n"
                                                  "replaced specs: 1\n"
                                                  "processes: " +
                                                  std::to_string(live.program_pid()) +
                                                  "\n"
                                                  "3 launches probed, 4 unprobed\n"
                                                  "  not_selected: 4\n"
                                                  "4 events delivered, 0 lost or on their way\n");
  const Json status = live.status();
  EXPECT_EQ(status["on"], false);
  EXPECT_EQ(status["probes"][2]["sample"], 8);
  live.finish();
  EXPECT_FALSE(live.lines({{"type", "aggregate"}, {"spec", 2}}).at(0).contains("sample"))
      << "no launch was probed at that rate";
}

TEST_F(Ctl, ARateReachesLaterProcessesButNotLaterSpecs) {
  // The scenario starts only at the first step.
  LiveRun live = start({"--spec", stores_},
                       {"sh", "-c", R"(echo $$; read -r step; "$0"; exit)", LIVE_SCENARIO});
  live.ctl({"sample", "n", "4294967295"});
  live.step("begin");
  live.step("launch 3");
  live.ctl({"load", stores_});
  live.step("launch 2");
  EXPECT_EQ(live.finish().events.size(), 5U);
  EXPECT_EQ(live.total(1), 0U);
  EXPECT_EQ(live.total(2), 2 * kLiveStores);
  EXPECT_EQ(live.lines({{"type", "aggregate"}, {"spec", 1}}).at(0)["sample"], 4294967295U);
}

TEST_F(Ctl, EachSpecHasLimitsOfItsOwnAndOneThatSawNoLaunchLeavesNothing) {
  const Args load = {"load", "-e", "{at: store, limit: 130}"};
  LiveRun live = start({"--strict"});
  live.ctl(load);
  live.step("launch 3");
  live.ctl({"load", stores_});
  live.ctl(load);
  live.step("launch 3");
  EXPECT_EQ(live.finish().summary.warnings, Args{});
  EXPECT_EQ(live.lines({{"spec", 1}}).size(), 130U);
  EXPECT_EQ(live.lines({{"spec", 2}}).size(), 0U);
  EXPECT_EQ(live.lines({{"spec", 3}}).size(), 130U);
}

TEST_F(Ctl, AFindingOfAReplacedSpecStillSetsTheExitCode) {
  LiveRun live = start({"--error-exitcode", "9", "-e",
                        "{at: store, aggregate: {n: count()}, report: {message: found}}"});
  live.step("launch 1");
  live.ctl({"load", "-e", kCountStores});
  live.step("launch 1");
  EXPECT_EQ(live.end(), 9);
}

TEST_F(Ctl, IntervalsAndReplacedSpecsInText) {
  LiveRun live = start({"--format", "text", "--interval", "0.05", "-e", kCountStores});
  const auto await_text = [&](const std::string& text) {
    live.await(text, [&] { return live.output().find(text) != std::string::npos; });
  };
  live.step("launch 2");
  await_text("2 launches probed, 0 unprobed\n\n== n (spec 1, partial): 1 site\n    n\n  256\n");
  live.ctl({"load", loads_});
  await_text("== n (spec 1): 1 site\n    n\n  256\n");  // Though no launch has followed.
  live.step("launch 3");
  EXPECT_EQ(live.end(), 0);
  await_text("== n (spec 2): 2 sites\n    n\n  768\n");
  await_text("over 2 specs, 5 launches probed, 0 unprobed; 6 events delivered, 0 lost\n");
}

TEST_F(Ctl, ARunWithNoProbesSaysSo) {
  const ProbedRun run = run_json({"--strict"}, {LAUNCHER, "fill"});
  EXPECT_EQ(run.process.status, 0);
  EXPECT_EQ(run.skipped_launches("demo::fill", "not_selected"), 1U);
  EXPECT_THAT(run.process.err, HasSubstr("there were no probes"));
}

TEST_F(Ctl, ACallerThatIsSilentOrMakesNoSenseDoesNoHarm) {
  LiveRun live = start({"--spec", stores_});
  const std::string name = session::find_control_socket(live.pid());
  const Descriptor silent = abi::connect_to(name);
  abi::Socket confused(abi::connect_to(name), [] { return true; });
  confused.send(abi::MessageType::Hello, "nonsense");
  EXPECT_FALSE(
      abi::from_bytes<session::ControlReply>(confused.receive().value().payload).succeeded);
  EXPECT_EQ(live.status()["on"], true);
}

TEST_F(Ctl, AnotherUserReachesNeitherSocketNorTheSharedMemory) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  LiveRun live = start({"--spec", stores_});
  live.step("launch 1");
  const std::string control = session::find_control_socket(live.pid());
  const std::string agents = control.substr(control.find("ptxprobe-"));
  const auto turn_off = [&] {
    return session::ask(control, {.verb = session::ControlRequest::Verb::Off}).succeeded;
  };
  EXPECT_FALSE(as_another_user([&] { return !session::find_control_socket(live.pid()).empty(); }));
  EXPECT_FALSE(as_another_user(turn_off));
  EXPECT_EQ(live.status()["on"], true);
  EXPECT_TRUE(turn_off());

  EXPECT_TRUE(as_another_user([&] {
    return !abi::Socket(abi::connect_to(agents), [] { return false; }).receive();
  })) << "ptxprobe hangs up";
  int memories = 0;
  for (const auto& fd :
       std::filesystem::directory_iterator("/proc/" + std::to_string(live.program_pid()) + "/fd")) {
    if (!std::filesystem::read_symlink(fd).string().starts_with("/memfd:ptxprobe")) continue;
    ++memories;
    EXPECT_FALSE(as_another_user([&] { return access(fd.path().c_str(), R_OK) == 0; }));
  }
  EXPECT_EQ(memories, 1);
  live.finish();
  EXPECT_THAT(live.errors(), HasSubstr("another user (uid 65534)"));
}

TEST_F(Ctl, NeitherCtlNorTheAgentTalksToAnotherUsersListener) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const std::string name = "ptxprobe-test-" + std::to_string(getpid());
  ASSERT_EQ(seteuid(kNobody), 0);
  const Descriptor listener = abi::listen_on(name);
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_THAT([&] { abi::connect_to(name); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("another user's")));
  EXPECT_TRUE(as_another_user([&] { return static_cast<bool>(abi::connect_to(name)); }));
}

}  // namespace
}  // namespace ptxprobe::test
