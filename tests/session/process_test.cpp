// How `ptxprobe run` treats the program, the output file and the exit status.
#include <dlfcn.h>
#include <sys/utsname.h>

#include <csignal>
#include <filesystem>

#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;
using testing::EndsWith;
using testing::HasSubstr;

int status_of(const Args& options, const Args& command) {
  return run_text(options, command).status;
}

/// Runs the launcher's `fill` and then exits with `status`.
Args fill_and_exit(int status) {
  return {"sh", "-c", "\"$0\" fill; exit " + std::to_string(status), LAUNCHER};
}

TEST(RunStatus, IsTheProgramsOwn) {
  EXPECT_EQ(status_of({"-e", kCountStores}, fill_and_exit(0)), 0);
  EXPECT_EQ(status_of({"-e", kCountStores}, fill_and_exit(42)), 42);
  EXPECT_EQ(status_of({"-e", kCountStores}, {"sh", "-c", "kill -USR1 $$"}), 128 + SIGUSR1);
}

TEST(RunStatus, ErrorExitcodeNeedsAnEvent) {
  const Args option = {"--error-exitcode", "9", "-e"};
  EXPECT_EQ(status_of(option + Args{kStoreEvents}, fill_and_exit(3)), 9);
  EXPECT_EQ(status_of(option + Args{"{at: store, when: value > 127}"}, fill_and_exit(3)), 3);
  EXPECT_EQ(status_of(option + Args{kCountStores}, fill_and_exit(0)), 0);
}

TEST(RunStatus, StrictFailsAProbeThatMatchedNothing) {
  const RunResult result =
      run_text({"--strict", "--error-exitcode", "9", "-e", kStoreEvents, "-e", "{at: atomic}"},
               fill_and_exit(0));
  EXPECT_EQ(result.status, 125);
  EXPECT_THAT(result.err, HasSubstr("--strict: a probe matched nothing"));
}

TEST(RunStatus, ABadProgramIsJudgedAsByAShellAndLeavesTheOutputAlone) {
  const TempDir dir;
  const std::string no_interpreter = dir.write("script", "#!/no/such/interpreter\n");
  fs::permissions(no_interpreter, fs::perms::owner_all);
  const std::vector<std::pair<std::string, int>> cases = {{"no-such-program", 127},
                                                          {dir.file("missing"), 127},
                                                          {no_interpreter, 127},
                                                          {dir.write("plain", ""), 126},
                                                          {dir.path(), 126}};
  const std::string old = dir.write("old", "kept");
  for (const auto& [program, status] : cases) {
    const RunResult result = run_text({"-e", kCountStores, "-o", old}, {program});
    EXPECT_EQ(result.status, status) << program;
    EXPECT_THAT(result.err, HasSubstr("cannot run '" + program + "'"));
    EXPECT_EQ(status_of({"-e", kCountStores, "-o", dir.file("new")}, {program}), status);
  }
  EXPECT_EQ(read_file(old), "kept");
  EXPECT_FALSE(fs::exists(dir.file("new")));
}

TEST(RunStatus, ABadRequestStartsNothingAndLeavesTheOutputAlone) {
  const TempDir dir;
  const std::string old = dir.write("old", "kept");
  const std::vector<std::pair<Args, std::string>> cases = {
      {{"-o", old, "--spec", dir.write("bad.yaml", "probes:\n  - at: lod\n")},
       "bad.yaml:2:9: error"},
      {{"-o", dir.file("no/folder"), "-e", kCountStores}, "cannot write the results to"},
      {{"-o", dir.file("%z"), "-e", kCountStores}, "% must start"},
      {{"-o", dir.file("%q{PTXPROBE_UNSET}"), "-e", kCountStores}, "'PTXPROBE_UNSET' is not set"},
  };
  for (const auto& [options, message] : cases) {
    const RunResult result = run_text(options, {"touch", dir.file("started")});
    EXPECT_EQ(result.status, 125) << message;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_EQ(read_file(old), "kept");
  EXPECT_FALSE(fs::exists(dir.file("started")));
}

TEST(RunStatus, NoDriverIsSaidPlainly) {
  const TempDir dir;
  Args environment = {"LD_LIBRARY_PATH=" + dir.path().string()};
  // A real driver is hidden behind a file that can't be loaded.
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) dir.write("libcuda.so.1", "");
  const RunResult result = run_text({"-e", kCountStores}, {"echo", "started"}, environment);
  EXPECT_EQ(result.status, 125);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("no NVIDIA driver was found"));
  EXPECT_EQ(run_text({"-e", kCountStores}, {"no-such-program"}, environment).status, 127);
}

TEST(RunOutput, NamesAreExpandedAndOldContentsReplaced) {
  const TempDir dir;
  const RunResult result = run_text({"-e", kCountStores, "-o", dir.file("%p-%h-%q{RANK}-%%")},
                                    {"sh", "-c", "printf $$"}, {"RANK=3"});
  utsname host{};
  uname(&host);
  EXPECT_TRUE(fs::exists(dir.file(result.out + '-' + host.nodename + "-3-%"))) << brief(result);

  const std::string old = dir.write("old", std::string(100000, 'x'));
  run_text({"-e", kCountStores, "-o", old}, {"true"});
  EXPECT_THAT(read_file(old), EndsWith("statically linked or setuid\n"));
}

TEST(RunOutput, StdoutIsSharedWithTheProgram) {
  for (const char* name : {"-", "/dev/stdout"}) {
    const RunResult result = run_text({"-e", kCountStores, "-o", name}, {"echo", "first"});
    EXPECT_THAT(result.out, testing::StartsWith("first\nptxprobe: 0 launches probed")) << name;
  }
}

TEST(RunOutput, AFullDiskIsNamedAndDoesNotHarmTheProgram) {
  const RunResult result = run_text({"--format", "json", "-o", "/dev/full", "-e", kStoreEvents},
                                    {LAUNCHER, "fill", "fill", "pid"});
  EXPECT_EQ(result.status, 125);
  EXPECT_THAT(result.out, HasSubstr("pid="));
  EXPECT_THAT(result.err, HasSubstr("/dev/full: No space left on device"));
}

TEST(RunOutput, AClosedPipeIsNamedAndDoesNotHarmTheProgram) {
  // More events than a pipe holds, for a reader that takes none.
  const Args command = ptxprobe_command({"--format", "json", "-o", "-", "-e", kStoreEvents},
                                        {"sh", "-c", "\"$0\" >&2 && echo finished >&2", SPMV});
  const RunResult result =
      run(Args{"bash", "-o", "pipefail", "-c", "\"$@\" | true", "bash"} + command, on_standin());
  EXPECT_EQ(result.status, 125);
  EXPECT_THAT(result.err, HasSubstr("finished"));
  EXPECT_THAT(result.err, HasSubstr("stdout: Broken pipe"));
}

TEST(RunProgram, KeepsItsStdinSignalStateAndDescriptors) {
  RunOptions options = on_standin();
  options.input = "hello\n";
  const Args signal_state = {"env", "--ignore-signal=CHLD,HUP", "--block-signal=USR2"};
  for (const Args& program :
       {Args{"cat"}, Args{"grep", "^Sig[BI]", "/proc/self/status"}, Args{"ls", "/proc/self/fd"}}) {
    const RunResult probed =
        run(signal_state + ptxprobe_command({"-e", kCountStores}, program), options);
    EXPECT_EQ(probed.status, 0) << brief(probed);
    EXPECT_EQ(probed.out, run(signal_state + program, options).out);
  }
}

TEST(RunProgram, ClosedStreamsStayClosedAndNoMessageGoesAstray) {
  const TempDir dir;
  const Args command = ptxprobe_command(
      {"-v", "--format", "json", "-o", dir.file("out"), "-e", kCountStores, "-e", "{at: atomic}"},
      {"sh", "-c", "test ! -e /proc/$$/fd/2 && \"$0\" fill </dev/null >/dev/null 2>&1", LAUNCHER});
  EXPECT_EQ(run(Args{"sh", "-c", "exec \"$@\" <&- >&- 2>&-", "sh"} + command, on_standin()).status,
            0);
  EXPECT_EQ(parse_results(read_file(dir.file("out"))).total("n", "n"), kLaunchThreads);
}

TEST(RunProgram, WithClosedStreamsItIsProbedAndItsOutputGoesNowhere) {
  const ProbedRun run =
      run_json({"-e", kCountStores},
               {"sh", "-c", "exec \"$0\" fill write-closed clear <&- >&- 2>&-", LAUNCHER});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.total("n", "n"), 2 * kLaunchThreads);
  EXPECT_TRUE(run.summary.complete);
}

TEST(RunProgram, TheAgentComesAfterOtherPreloads) {
  const RunResult result =
      run_text({"-e", kCountStores}, {"printenv", "LD_PRELOAD"}, {"LD_PRELOAD=libm.so.6"});
  EXPECT_EQ(result.out, "libm.so.6:" + fs::canonical(AGENT).string() + "-before-libasan.so\n");
}

TEST(RunProgram, WorksFromAFolderThatLdPreloadCannotName) {
  const TempDir dir;
  const fs::path prefix = dir.path() / "my tools:1";
  fs::create_directories(prefix / "bin");
  fs::create_directories(prefix / "lib/ptxprobe");
  fs::copy(PTXPROBE, prefix / "bin/ptxprobe");
  const auto probe = [&] {
    return run_probed(prefix / "bin/ptxprobe", {"--assembler", "driver", "-e", kCountStores},
                      fill_and_exit(0), on_standin());
  };
  EXPECT_THAT(probe().process.err, HasSubstr("the installation is incomplete"));
  fs::copy(fs::path(AGENT).parent_path(), prefix / "lib/ptxprobe");
  EXPECT_EQ(probe().total("n", "n"), kLaunchThreads);
}

TEST(RunProgram, GetsEachSignalOnceAndResultsFollow) {
  const std::string interrupt = std::to_string(SIGINT);
  const std::string terminate = std::to_string(SIGTERM);
  const RunResult result =
      run(Args{"setsid", "--wait"} +
              ptxprobe_command({"-e", kCountStores},
                               {LAUNCHER, "fill", "signal-group", interrupt, "signal-parent",
                                interrupt, "signal-parent", terminate, "signal-group", terminate}),
          on_standin());
  EXPECT_EQ(result.status, 0) << brief(result);
  EXPECT_THAT(result.out, EndsWith("arrivals=1\narrivals=1\narrivals=1\narrivals=1\n"));
  EXPECT_THAT(result.err, HasSubstr("1 launch probed"));
}

/// A shell that ends as soon as the launcher, its child, has launched once.
Args leave_behind(const std::string& steps) {
  return {"bash", "-c",
          "export PTXPROBE_PID=$PPID; cat <(exec \"$0\" fill detach outlive " + steps + "); exit 4",
          LAUNCHER};
}

TEST(RunProgram, AChildThatOutlivesItIsWaitedFor) {
  const ProbedRun run = run_json({"-e", kCountStores}, leave_behind("fill clear"));
  EXPECT_EQ(run.process.status, 4) << brief(run.process);
  EXPECT_EQ(run.total("n", "n"), 3 * kLaunchThreads);
  EXPECT_TRUE(run.summary.complete);
}

TEST(RunProgram, ASignalEndsTheWaitForChildren) {
  const ProbedRun run = run_json({"-e", kCountStores}, leave_behind("stop-ptxprobe"));
  EXPECT_EQ(run.process.status, 4) << brief(run.process);
  EXPECT_EQ(run.total("n", "n"), kLaunchThreads);
  EXPECT_FALSE(run.summary.complete);
  EXPECT_THAT(run.process.err, HasSubstr("still running"));
}

}  // namespace
}  // namespace ptxprobe::test
