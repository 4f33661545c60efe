// The program, a kernel or ptxprobe goes wrong: the others go on, and the results tell the truth.
#include <chrono>
#include <csignal>
#include <fstream>
#include <thread>

#include "tests/gpu/fault_test.h"

namespace ptxprobe::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;

constexpr int kLacksFunction = 77;

class Faults : public FaultTest {};

struct Ending {
  const char* wait;
  const char* death;
  int status;
};

class AfterWaiting : public FaultTest, public testing::WithParamInterface<Ending> {};

TEST_P(AfterWaiting, AProgramThatDiesLosesNothing) {
  const Words steps = {"fill", GetParam().wait, GetParam().death};
  for (const Words& variant : {Words{}, Words{"per-thread"}}) {
    const ProbedRun run = run_steps(stores(), joined(variant, steps));
    if (run.process.status == kLacksFunction) GTEST_SKIP() << "the driver lacks this call";
    EXPECT_EQ(run.process.status, GetParam().status) << brief(run.process);
    expect_one_fill(run);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Faults, AfterWaiting,
    testing::Values(Ending{"sync", "abort", 128 + SIGABRT}, Ending{"stream-sync", "_exit", 3},
                    Ending{"stream-query", "kill", 128 + SIGKILL},
                    Ending{"event-sync", "crash", 128 + SIGSEGV},
                    Ending{"event-query", "kill", 128 + SIGKILL}, Ending{"copy-out", "_exit", 3},
                    Ending{"copy-in", "abort", 128 + SIGABRT},
                    Ending{"copy-any", "crash", 128 + SIGSEGV}, Ending{"copy-2d", "_exit", 3},
                    Ending{"copy-async", "kill", 128 + SIGKILL}),
    [](const testing::TestParamInfo<Ending>& ending) {
      std::string name = ending.param.wait;
      std::ranges::replace(name, '-', '_');
      return name;
    });

TEST_F(Faults, ACopyInTheLegacyStreamIsAWaitForBlockingStreams) {
  for (const char* copy : {"copy-out", "copy-in", "copy-any", "copy-async"}) {
    SCOPED_TRACE(copy);
    expect_one_fill(run_steps(stores(), {"fill-in-blocking-stream", copy, "_exit"}));
  }
}

TEST_F(Faults, AKernelThatFaultsSparesEarlierLaunchesAndNoZeroLossIsClaimed) {
  const Words options = inline_spec({"{name: e, kernel: fill, at: store, capture: [thread, value]}",
                                     "{name: n, kernel: fill, at: store, aggregate: {n: count()}}",
                                     "{name: loads, at: load}"});
  const Words steps = {"fill", "sync", "stray"};
  const ProbedRun run = run_steps(options, steps);
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  expect_one_fill(run);
  EXPECT_FALSE(run.summary.complete);
  EXPECT_TRUE(run.summary.is_loss_unknown || run.summary.lost != 0);
  EXPECT_THAT(run.summary.gaps, Contains(HasSubstr("still in GPU memory")));

  const RunResult text = run_ptxprobe(joined(with_assembler(options), scenario(steps)));
  EXPECT_THAT(text.err, HasSubstr("results may be missing"));
  EXPECT_THAT(text.err,
              testing::ContainsRegex("delivered, (an unknown number|at least [0-9]+) lost"));
}

TEST_F(Faults, SignalsEndAProgramWhoseKernelSpinsAndLeaveNothingBehind) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const TempDir temporary;
    LiveRun run = start(stores({"--kernel", "fill"}), {"TMPDIR=" + temporary.path().string()});
    for (const char* step : {"fill", "sync", "spin"}) run.step(step);
    kill(signal == SIGINT ? -run.pid() : run.pid(), signal);  // As a terminal does, and `kill`.
    run.await("the program's end", [&] { return kill(run.program_pid(), 0) != 0; });
    EXPECT_EQ(run.end(), 128 + signal);
    expect_one_fill(parse_results(run.output()));

    EXPECT_NE(kill(-run.pid(), 0), 0) << "a process is left";
    EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
    for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
      EXPECT_THAT(entry.path().string(), testing::Not(HasSubstr("ptxprobe")));
    }
  }
}

class FullRing : public FaultTest {
 protected:
  /// Leaves ptxprobe stopped, and a kernel that has far more to write than its rings hold.
  void SetUp() override {
    FaultTest::SetUp();
    if (IsSkipped()) return;
    run_.emplace(ptxprobe_path(), with_assembler(stores({"--ring-size", "1024"})), scenario(),
                 Words{"PTXPROBE_STANDIN_PAUSE_US=0"});
    for (const char* step : {"flood", "check-flood"}) run_->step(step);
    kill(run_->pid(), SIGSTOP);
    run_->await("the stop", [&] {
      return read_file("/proc/" + std::to_string(run_->pid()) + "/stat").find(") T ") !=
             std::string::npos;
    });
    run_->step("flood");
  }

  void expect_right_results_soon() {
    const auto before = std::chrono::steady_clock::now();
    run_->step("check-flood");
    EXPECT_TRUE(on_standin() || std::chrono::steady_clock::now() - before < 5s);
  }

  std::optional<LiveRun> run_;
};

TEST_F(FullRing, IsGivenUpOnWhilePtxprobeIsStopped) {
  expect_right_results_soon();
  kill(run_->pid(), SIGCONT);
  EXPECT_EQ(run_->end(), 0);
  const Summary summary = parse_results(run_->output()).summary;
  EXPECT_GT(summary.lost, 0U);
  EXPECT_EQ(summary.delivered + summary.lost, 2 * kernels::kBlockThreads * kernels::kFloodStores);
}

TEST_F(FullRing, IsGivenUpOnWhenPtxprobeIsKilled) {
  std::this_thread::sleep_for(300ms);
  kill(run_->pid(), SIGKILL);
  expect_right_results_soon();
  for (const char* step : {"fill", "check-fill"}) run_->step(step);  // A kernel that is new.
}

TEST_F(Faults, WithNoGpuMemoryLeftKernelsRunUnprobedAndTheCauseIsNamed) {
  // The first launch is unprobed, and has the driver load the kernel while there is room.
  LiveRun run = start(stores({"--launch-skip", "1"}), {"PTXPROBE_STANDIN_MEMORY_KB=2048"});
  for (const char* step : {"fill", "check-fill", "exhaust", "fill", "check-fill"}) run.step(step);
  EXPECT_EQ(run.finish().summary.launches_skipped, 2U);
  EXPECT_THAT(run.output(), HasSubstr("out of memory"));
}

class Scribbling : public FaultTest {
 protected:
  static void expect_damage_but_no_harm(const Words& steps) {
    const Words options = inline_spec({"{at: kernel.entry}"}, {"--ring-size", "1024"});
    const ProbedRun run = run_steps(options, joined(steps, {"fill", "check-fill"}));
    EXPECT_EQ(run.process.status, 0) << brief(run.process);
    EXPECT_FALSE(run.summary.complete);
    EXPECT_THAT(run.summary.gaps, Contains(HasSubstr("damaged")));
  }
};

// A flush on the timer may take a record out just before it would be overwritten.
TEST_F(Scribbling, OverRecords) { expect_damage_but_no_harm(Words(5, "smear-records")); }
TEST_F(Scribbling, OverPositionsInHostMemory) { expect_damage_but_no_harm({"smear-positions"}); }
TEST_F(Scribbling, OverLocksAndPositionsInGpuMemory) {
  expect_damage_but_no_harm({"smear-states"});
}

std::int64_t own_kilobytes(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  std::int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "RssAnon:" && status >> kilobytes) return kilobytes;
  }
  throw std::runtime_error("the process's memory is not known");
}

TEST_F(Faults, MemoryStaysFlatOverManyLaunches) {
  const int thousands = on_standin() ? 10 : 1000;
  LiveRun run = start(stores(), {"PTXPROBE_STANDIN_PAUSE_US=0"});
  for (int i = 0; i < 2; ++i) run.step("thousand");
  const std::int64_t ptxprobe = own_kilobytes(run.pid());
  const std::int64_t program = own_kilobytes(run.program_pid());
  for (int i = 0; i < thousands; ++i) run.step("thousand");
  // One of the allocator's smallest blocks for each launch would be 32 KB for a thousand.
  const int allowed = on_standin() ? 30 * thousands : 4096;
  EXPECT_LT(own_kilobytes(run.pid()) - ptxprobe, allowed);
  EXPECT_LT(own_kilobytes(run.program_pid()) - program, allowed);
  EXPECT_EQ(run.end(), 0);
  EXPECT_EQ(run.total(1), (thousands + 2) * 1000U);
}

}  // namespace
}  // namespace ptxprobe::test
