// Contexts, modules, GPUs and processes all feed one result. These also run on the stand-in.
#include <set>
#include <sstream>

#include "tests/gpu/gpu_test.h"
#include "tests/gpu/scenarios/compatibility.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

using Contexts = GpuTest;

Words command(const std::string& scenario) { return {program("process-scenarios"), scenario}; }

Words stamp_spec() {
  return inline_spec({"{name: stores, at: store, capture: [thread, value]}",
                      "{name: threads, at: kernel.exit, by: [pid], aggregate: {n: count()}}"},
                     {"--ring-size", "1024"});
}

void add_stamps(Table& rows, unsigned version, unsigned ticket) {
  for (unsigned t = 0; t < kThreads; ++t) rows.push_back({t, stamp_value(version, ticket, t)});
}

TEST_F(Contexts, EachHasItsOwnVariablesAndLosesNothingWhenDestroyed) {
  const Probed run = probe(stamp_spec(), command("contexts"));
  Table stores;
  for (unsigned ticket = 0; ticket < kContexts * kStampsEach; ++ticket) {
    for (const unsigned version : {0, 1}) add_stamps(stores, version, ticket);
  }
  EXPECT_TRUE(has_events(run, "stores", {"thread", "value"}, stores));
  EXPECT_EQ(run.total("threads", "n"), stores.size());
}

TEST_F(Contexts, AModuleThatIsLoadedAgainRunsItsNewCodeWithFreshVariables) {
  const Probed run = probe(stamp_spec(), command("reloaded"));
  Table stores;
  for (unsigned load = 0; load < 2 * kVersions; ++load) {
    for (const unsigned ticket : {0, 1}) add_stamps(stores, load % kVersions, ticket);
  }
  EXPECT_TRUE(has_events(run, "stores", {"thread", "value"}, stores));
  EXPECT_EQ(run.total("threads", "n"), stores.size());
}

TEST_F(Contexts, GreenOnesLoseNothingWhenDestroyed) {
  const Probed run = probe(stamp_spec(), command("green_contexts"));
  Table stores;
  for (unsigned ticket = 0; ticket < kGreenContexts; ++ticket) {
    for (const unsigned version : {0, 1, 2}) add_stamps(stores, version, ticket);
  }
  EXPECT_TRUE(has_events(run, "stores", {"thread", "value"}, stores));
  EXPECT_EQ(run.total("threads", "n"), stores.size());
}

TEST_F(Contexts, OneThatIsDetachedLosesNothing) {
  const Probed run = probe(stamp_spec(), command("detached"));
  Table stores;
  for (const unsigned ticket : {0, 1}) add_stamps(stores, 0, ticket);
  EXPECT_TRUE(has_events(run, "stores", {"thread", "value"}, stores));
  EXPECT_EQ(run.total("threads", "n"), stores.size());
}

class Children : public GpuTest {
 protected:
  /// Runs `words`, whose processes print a line for each launch of `stamp`. Expects `launches` of
  /// them from `processes` processes, and each one's results under its own id.
  Probed expect_stamps(const Words& words, std::size_t launches, std::size_t processes) {
    Probed run = probe_only(stamp_spec(), words);
    std::multiset<std::int64_t> pids;
    std::istringstream lines(run.process.out);
    for (std::string line; std::getline(lines, line);) {
      constexpr std::string_view kLead = "stamped by ";
      if (line.starts_with(kLead)) pids.insert(std::stoll(line.substr(kLead.size())));
    }
    EXPECT_EQ(pids.size(), launches);
    EXPECT_EQ(run.events.size(), launches * kThreads);
    EXPECT_EQ(run.rows("threads").size(), processes);
    EXPECT_TRUE(run.summary.complete);
    for (const std::int64_t pid : std::set(pids.begin(), pids.end())) {
      Table stores;
      for (std::size_t i = 0; i < pids.count(pid); ++i) add_stamps(stores, 0, pid % 1000);
      Results own{.events = run.events};
      std::erase_if(own.events, [&](const Event& event) { return event.pid != pid; });
      EXPECT_TRUE(has_events(own, "stores", {"thread", "value"}, stores));
      EXPECT_EQ(run.total("threads", "n", {{"pid", pid}}), stores.size());
    }
    return run;
  }
};

TEST_F(Children, ThroughForkAndExec) { expect_stamps(command("family"), 6, 4); }

TEST_F(Children, OfAShellAtOnceAndInItsPlace) {
  expect_stamps({"sh", "-c", R"("$0" stamp & "$0" stamp; wait; exec "$0" stamp)",
                 program("process-scenarios")},
                3, 3);
}

TEST_F(Children, OfTorchrun) {
  if (run({"sh", "-c", "command -v torchrun"}).status != 0) GTEST_SKIP() << "needs torchrun";
  expect_stamps({"torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2",
                 "--no-python", program("process-scenarios"), "stamp"},
                2, 2);
}

/// Sets LD_PRELOAD for the programs that a test starts.
class AnotherPreload : public Children {
 protected:
  AnotherPreload() {
    if (const char* value = std::getenv("LD_PRELOAD")) before_ = value;
    setenv("LD_PRELOAD", program("liblaunch-logger.so").c_str(), 1);
  }
  ~AnotherPreload() override { setenv("LD_PRELOAD", before_.c_str(), 1); }

 private:
  std::string before_;
};

TEST_F(AnotherPreload, SeesTheProgramsLaunchAndNoOther) {
  const std::string out = expect_stamps(command("stamp"), 1, 1).process.out;
  EXPECT_EQ(out.substr(0, out.find("stamped by")),
            "launch of " + std::to_string(kThreads) + " threads\n");
}

class TwoGpus : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && gpu().count < 2) GTEST_SKIP() << "needs two GPUs";
  }

  /// A turn's values alone take 8 KiB, and a ring and its mirror hold 2 KiB. So a turn ends only
  /// once its ring has been drained several times. On the stand-in the warp keeps to one ring.
  Probed probe_turns(const std::string& scenario) {
    return probe_only(
        inline_spec(
            {"{name: stores, at: store, when: size == 8, capture: [device, value]}",
             "{name: n, at: store, when: size == 8, by: [device], aggregate: {n: count()}}"},
            {"--ring-size", "1024", "--overflow", "block"}),
        {"env", "PTXPROBE_STANDIN_MIGRATE=0", program("process-scenarios"), scenario});
  }

  static void expect_whole(const Probed& run, const std::vector<unsigned>& devices) {
    Table stores;
    for (const unsigned device : devices) {
      for (unsigned i = 0; i < kTurnWords; ++i) {
        stores.push_back({device, flood_value(device * kTurnWords + i)});
      }
      EXPECT_EQ(run.total("n", "n", {{"device", device}}), kTurnWords);
    }
    EXPECT_TRUE(has_events(run, "stores", {"device", "value"}, stores));
    EXPECT_EQ(run.summary.launches_probed, 2U);
    EXPECT_EQ(run.summary.lost, 0U);
  }
};

// Neither kernel can start a turn before the other has ended its last one. Had either launch, or
// either GPU's drain, waited for the other, the kernels would give up and the program would fail.
TEST_F(TwoGpus, AreDrainedAtTheSameTime) {
  const Probed run = probe_turns("devices_take_turns");
  expect_whole(run, {0, 1});
  EXPECT_TRUE(run.summary.complete);
}

TEST_F(TwoGpus, AFaultOnOneLeavesTheOthersResultsWhole) {
  Probed run = probe_turns("one_device_faults");
  // The events of the store that faults may or may not get out.
  std::erase_if(run.events, [](const Event& event) { return event.u64("device") == 0; });
  expect_whole(run, {1});
  EXPECT_FALSE(run.summary.complete) << "what the first GPU counted is gone";
}

}  // namespace
}  // namespace ptxprobe::test
