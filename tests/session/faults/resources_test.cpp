// Something that ptxprobe needs runs out or breaks: the program goes on, and the cause is named.
#include <csignal>

#include "tests/gpu/fault_test.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

const Words kFill = {"fill", "check-fill"};

class Resources : public FaultTest {
 protected:
  /// The options for an assembler that passes for a ptxas, and then runs `command`.
  Words assembler(const std::string& command) const {
    const std::string path = dir_.write(
        "ptxas", "#!/bin/sh\n[ $1 = --version ] && exec echo assembler, release 13.0\n" + command);
    fs::permissions(path, fs::perms::owner_all);
    return stores({"--assembler", path});
  }

  TempDir dir_;
};

TEST_F(Resources, AFullCacheAndTemporaryFolderCostNoResults) {
  const std::string folder = fs::canonical(dir_.path());
  const ProbedRun run =
      run_steps(stores(), kFill,
                {std::string("LD_PRELOAD=") + FULL_DISK, "ASAN_OPTIONS=verify_asan_link_order=0",
                 "FULL_FOLDER=" + folder, "TMPDIR=" + folder, "PTXPROBE_CACHE_DIR=" + folder,
                 "PTXPROBE_CACHE_SIZE=50M"});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  expect_one_fill(run);
  EXPECT_THAT(run.summary.warnings, Contains(HasSubstr(folder + ": No space left on device")));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(Resources, ALimitOnFileSizeDoesNotEndTheProgram) {
  // The first leaves no room for the shared memory's header, and the second none for the rings.
  for (const char* bytes : {"100000", "1100000"}) {
    const RunResult result =
        run(joined({"prlimit", std::string("--fsize=") + bytes, ptxprobe_path()},
                   joined(with_assembler(stores()), scenario(kFill))));
    EXPECT_EQ(result.status, 0) << brief(result);
    EXPECT_THAT(result.err, HasSubstr("ulimit -f"));
  }
}

TEST_F(Resources, WithTooLittlePinnedMemoryKernelsRunUnprobed) {
  // Enough for the program; then also for the flush's status; then for all but the rings.
  for (const char* kilobytes : {"1", "5", "100"}) {
    LiveRun run = start(stores(), {std::string("PTXPROBE_STANDIN_PINNED_KB=") + kilobytes});
    for (const char* step : {"fill", "check-fill", "fill", "check-fill"}) run.step(step);
    EXPECT_EQ(run.finish().skipped_launches("fill", "driver_error"), 2U);
    EXPECT_THAT(run.output(), testing::ContainsRegex("cuMemHostRegister[^\"]*out of memory"));
  }
}

TEST_F(Resources, TheDriverStandsInForAPtxasThatFailsOrHangs) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"exit 3", "exited with status 3"},
      {"kill -KILL $$", "was killed by signal 9"},
      {"exec sleep 100", "did not finish within 0.4 s"}};
  for (const auto& [command, cause] : cases) {
    const std::string timeout = command.ends_with("100") ? "0.4" : "60";
    const ProbedRun run = run_probed(ptxprobe_path(), assembler(command), scenario(kFill),
                                     {.environment = {"PTXPROBE_PTXAS_TIMEOUT=" + timeout}});
    EXPECT_EQ(run.process.status, 0) << brief(run.process);
    expect_one_fill(run);
    EXPECT_THAT(run.summary.warnings, Contains(HasSubstr(cause)));
  }
}

TEST_F(Resources, ABadTimeoutIsRefused) {
  for (const char* text : {"soon", "0", "-1", "nan", "1e99"}) {
    const ProbedRun run =
        run_probed(ptxprobe_path(), assembler("exit 0"), scenario(kFill),
                   {.environment = {std::string("PTXPROBE_PTXAS_TIMEOUT=") + text}});
    EXPECT_EQ(run.process.status, 125) << text;
    EXPECT_THAT(run.process.err, HasSubstr("not a number of seconds"));
  }
}

TEST_F(Resources, APtxasThatHangsEndsWithTheProgram) {
  const std::string pid_file = dir_.file("pid");
  const ProbedRun run = run_probed(
      ptxprobe_path(), assembler("echo $$ >> " + pid_file + "; kill -TERM $PPID; exec sleep 100"),
      scenario(kFill), {.timeout_seconds = 60});
  EXPECT_EQ(run.process.status, 128 + SIGTERM) << brief(run.process);
  EXPECT_TRUE(run.summary.present);
  EXPECT_NE(kill(std::stoi(read_file(pid_file)), 0), 0);
}

TEST_F(Resources, ATwinGetsItsKernelsCachePreference) {
  const ProbedRun run = run_steps(stores(), {"fill", "prefer-l1", "fill", "fill"});
  const std::string line = "stand-in: fill prefers cache configuration 2\n";
  EXPECT_EQ(run.process.err, line + line);
}

}  // namespace
}  // namespace ptxprobe::test
