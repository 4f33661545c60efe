// The ring protocol under stress, from the device runtime to the results.
#include <csignal>
#include <future>
#include <thread>

#include "tests/oracle/compare.h"

namespace ptxprobe::oracle {
namespace {

using namespace std::chrono_literals;
using Options = std::vector<std::string>;

const Kinds kLoads = {"load"};
const Options kSmallRings = {"--ring-size", "1024"};
const Options kSmallRingsThatDrop = {"--ring-size", "1024", "--overflow", "drop"};

/// Each warp writes some 20 KiB of records a launch.
Workload flood(uint32_t blocks, const Options& runner_options = {}) {
  Workload workload = compiled_workload("flood", {blocks, 1, 1}, {80, 1, 1});
  workload.runner_options = runner_options;
  return workload;
}

/// What was delivered is true, and what wasn't is counted.
void expect_exact_losses(const Truth& truth, const Observation& observation,
                         const Workload& workload) {
  const Lines fired = true_events(truth, kLoads);
  EXPECT_TRUE(same_memory(truth.memory, observation.memory));
  EXPECT_TRUE(only_lines_of(fired, reported_events(observation, workload)));
  EXPECT_EQ(observation.summary.delivered, observation.events.size());
  EXPECT_EQ(observation.summary.delivered + observation.summary.lost, fired.size())
      << "complete: " << observation.summary.complete << "\n"
      << observation.process.err;
}

TEST(Rings, WrapAroundManyTimes) {
  expect_exact_events(Experiment(flood(12)), kLoads, kSmallRings);
}

TEST(Rings, HoldRecordsOverSeveralLaunches) {
  expect_exact_events(Experiment(flood(2, {"--rounds=3"})), kLoads, {"--ring-size", "65536"});
}

TEST(Rings, CountWhatTheyDrop) {
  const Experiment experiment(flood(12));
  const Truth truth = experiment.truth();
  expect_exact_losses(truth, experiment.run_probed(capture_spec(kLoads), kSmallRingsThatDrop),
                      experiment.workload());
}

TEST(Rings, TakeConcurrentStreams) {
  expect_exact_events(Experiment(flood(2, {"--streams=3", "--rounds=2"})), kLoads, kSmallRings);
}

TEST(Rings, TakeKernelsLaunchedByLibraryHandle) {
  Workload workload = compiled_workload("every_space", {2, 1, 1}, {40, 1, 1});
  workload.runner_options = {"--library", "--rounds=2"};
  expect_exact_events(Experiment(workload), every_kind());
}

/// Tests that turn the stand-in's own knobs.
class StandInRings : public testing::Test {
 protected:
  void SetUp() override {
    if (on_real_gpu()) GTEST_SKIP() << "needs the stand-in";
  }
};

TEST_F(StandInRings, SurviveWarpsThatChangeSlotsAllTheTime) {
  Experiment experiment(flood(6));
  experiment.environment = {"PTXPROBE_STANDIN_MIGRATE=1"};
  expect_exact_events(experiment, kLoads, kSmallRings);
}

TEST_F(StandInRings, ServeManyWritersWithOneRing) {
  Experiment experiment(flood(1, {"--streams=3"}));
  experiment.environment = {"PTXPROBE_STANDIN_SMS=1", "PTXPROBE_STANDIN_WARP_SLOTS=1"};
  expect_exact_events(experiment, kLoads, kSmallRings);
}

TEST_F(StandInRings, PublishOnlyWhatIsWritten) {
  Experiment experiment(flood(4));
  experiment.environment = {"PTXPROBE_STANDIN_PAUSE_US=25000"};
  expect_exact_events(experiment, kLoads, kSmallRings);
}

TEST_F(StandInRings, KeepTwoDevicesApart) {
  for (const Options& loading : {Options{"--devices=2"}, Options{"--devices=2", "--library"}}) {
    Workload workload = compiled_workload("block_sum", {3, 1, 1}, {64, 1, 1});
    workload.runner_options = loading;
    workload.runner_options.emplace_back("--rounds=2");
    expect_exact_events(Experiment(workload), every_kind(), kSmallRings);
  }
}

/// Two launches under a ptxprobe that the test can signal between them.
class Collector : public testing::Test {
 protected:
  /// Returns with the first launch done and the program waiting at its gate.
  void start(const Options& options) {
    const test::TempDir& dir = experiment_.dir();
    // The shell notes its own process id, which ptxprobe then takes over.
    Options command = {"sh", "-c", R"(echo $$ > "$0"; exec "$@")", dir.file("pid")};
    for (const std::string& word : experiment_.probed_command(capture_spec(kLoads), options))
      command.push_back(word);
    command.push_back("--gate=" + dir.path().string());
    run_ = std::async(std::launch::async, test::run, command, experiment_.subject_options());
    while (!std::filesystem::exists(dir.file("ready"))) {
      if (is_over(2ms)) throw std::runtime_error("the run ended early: " + test::brief(run_.get()));
    }
    pid_ = std::stoi(test::read_file(dir.file("pid")));
  }

  void TearDown() override {
    if (run_.valid()) send(SIGCONT);
  }

  bool is_over(std::chrono::milliseconds wait) const {
    return run_.wait_for(wait) == std::future_status::ready;
  }
  void send(int signal) const {
    if (pid_ > 0 && !is_over(0ms)) kill(pid_, signal);
  }
  void open_gate() const { experiment_.dir().write("go", ""); }

  bool program_finishes() const {
    const auto deadline = std::chrono::steady_clock::now() + 90s;
    while (!std::filesystem::exists(experiment_.dump_path())) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(5ms);
    }
    return true;
  }

  void expect_losses_while_stopped(const Options& options) {
    start(options);
    send(SIGSTOP);
    open_gate();
    ASSERT_TRUE(program_finishes());
    send(SIGCONT);
    const Observation observation = experiment_.observe(run_.get());
    EXPECT_GT(observation.summary.lost, 0);
    expect_exact_losses(truth_, observation, experiment_.workload());
  }

  const Experiment experiment_{flood(4, {"--rounds=2"})};
  const Truth truth_ = experiment_.truth();
  std::future<test::RunResult> run_;
  pid_t pid_ = 0;
};

TEST_F(Collector, ThatIsSlowLosesNothing) {
  start(kSmallRings);
  send(SIGSTOP);
  open_gate();
  for (int stall = 0; stall < 5; ++stall) {
    send(SIGSTOP);
    std::this_thread::sleep_for(200ms);
    send(SIGCONT);
    std::this_thread::sleep_for(20ms);
  }
  expect_exact_events(truth_, experiment_.observe(run_.get()), experiment_.workload(), kLoads);
}

TEST_F(Collector, ThatIsSlowHasItsDropsCounted) {
  start(kSmallRingsThatDrop);
  send(SIGSTOP);
  open_gate();
  std::this_thread::sleep_for(1500ms);  // Half of what the program waits for a silent collector.
  send(SIGCONT);
  const Observation observation = experiment_.observe(run_.get());
  EXPECT_GT(observation.summary.lost, 0);
  expect_exact_losses(truth_, observation, experiment_.workload());
}

TEST_F(Collector, ThatIsStoppedMakesABlockedKernelDrop) {
  expect_losses_while_stopped(kSmallRings);
}

TEST_F(Collector, ThatIsStoppedHasItsDropsCounted) {
  expect_losses_while_stopped(kSmallRingsThatDrop);
}

TEST_F(Collector, ThatIsKilledLetsTheProgramFinish) {
  start(kSmallRings);
  send(SIGKILL);
  open_gate();
  ASSERT_TRUE(program_finishes());
  EXPECT_TRUE(same_memory(truth_.memory, experiment_.read_dump()));
}

}  // namespace
}  // namespace ptxprobe::oracle
