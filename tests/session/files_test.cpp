// No command destroys a file that the user still needs.
#include <filesystem>

#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Files : public testing::Test {
 protected:
  /// Expects `command` to fail with `message`, and to leave `path` as it was.
  static void expect_kept(const std::string& path, const Args& command, const char* message) {
    const std::string before = read_file(path);
    const RunResult result = run(command, on_standin());
    EXPECT_NE(result.status, 0) << testing::PrintToString(command);
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_EQ(result.out, "");
    EXPECT_EQ(read_file(path), before) << testing::PrintToString(command);
  }

  std::string record(const std::string& name) const {
    EXPECT_EQ(run_text({"-e", kStoreEvents, "--trace", dir_.file(name)}, fill_).status, 0);
    return dir_.file(name);
  }

  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(dir_.path()), {});
  }

  TempDir dir_;
  const Args fill_ = {LAUNCHER, "fill", "pid"};
  const std::string spec_ = dir_.write("my.yaml", "probes: {at: store}");
};

TEST_F(Files, ASpecIsKeptUnderAnyName) {
  std::filesystem::create_symlink(spec_, dir_.file("link"));
  for (const std::string& name : {spec_, dir_.file("link")}) {
    expect_kept(spec_, ptxprobe_command({"--spec", spec_, "-o", name}, fill_), "overwrite a spec");
    expect_kept(spec_, ptxprobe_command({"--spec", spec_, "--trace", name}, fill_), "overwrite");
    expect_kept(spec_, {PTXPROBE, "rewrite", "--spec", spec_, "-", "-o", name}, "overwrite a spec");
  }
}

TEST_F(Files, WhatTheProgramReadsIsKept) {
  const std::string script = dir_.write("train.sh", "#!/bin/sh\necho trained\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  for (const char* option : {"-o", "--trace"}) {
    const Args options = {"--spec", spec_, option, script};
    for (const Args& program :
         {Args{script}, Args{"sh", script}, Args{"echo", "--config=" + script}}) {
      expect_kept(script, ptxprobe_command(options, program), "would overwrite");
    }
    expect_kept(script,
                Args{"sh", "-c", R"("$@" < "$0")", script} + ptxprobe_command(options, {"sh"}),
                "would overwrite");
  }
  // The name of the trace was left out.
  expect_kept(script, ptxprobe_command({"--trace", script}, fill_), "which is not a trace");
}

TEST_F(Files, AReportKeepsTheFirstTraceOfAGlob) {
  const std::string first = record("rank0.trace");
  expect_kept(first, {PTXPROBE, "report", "-o", first, record("rank1.trace")}, "overwrite a trace");
}

TEST_F(Files, EarlierResultsAndTracesAreReplaced) {
  const std::string before = read_file(record("run.trace"));
  EXPECT_NE(read_file(record("run.trace")), before);
  for (const char* format : {"json", "csv"}) {
    const std::string results = dir_.write("results", "old");
    EXPECT_EQ(run_text({"-e", kCountStores, "--format", format, "-o", results}, fill_).status, 0);
    EXPECT_THAT(read_file(results), HasSubstr("128"));
    EXPECT_THAT(read_file(results), testing::Not(StartsWith("old")));
  }
}

TEST_F(Files, ASecondRunIsRefusedTheFirstOnesFile) {
  for (const char* option : {"-o", "--trace"}) {
    const Args options = {"-e", kStoreEvents, "--format", "json", option, dir_.file(option)};
    // The second run is the first one's child, so they overlap.
    const RunResult result =
        run_text(options,
                 {"sh", "-c", R"("$0" fill; "$1" "$2" "$SHARED" "$0" fill; echo $?)", LAUNCHER,
                  PTXPROBE, option},
                 {"SHARED=" + dir_.file(option)});
    EXPECT_EQ(result.out, "125\n");
    EXPECT_THAT(result.err, HasSubstr("another ptxprobe is writing there; put %p in the name"));
  }
  const RunResult report = run({PTXPROBE, "report", "--format", "json", dir_.file("--trace")});
  EXPECT_EQ(parse_results(report.out).events.size(), kLaunchThreads);
  EXPECT_EQ(parse_results(read_file(dir_.file("-o"))).events.size(), kLaunchThreads);
}

TEST_F(Files, AnExportThatFailsOrIsKilledLeavesTheOldOne) {
  const std::string trace = record("run.trace");
  const std::string old = dir_.write("old", "the earlier export");
  const std::ptrdiff_t files = file_count();
  for (const char* format : {"text", "json", "csv", "sqlite", "html", "perfetto"}) {
    expect_kept(old,
                {"sh", "-c", R"(ulimit -f 0; exec "$@" 2>/dev/null)", "-", PTXPROBE, "report",
                 trace, "--format", format, "-o", old},
                "");
  }
  for (const char* format : {"csv", "sqlite", "html", "perfetto"}) {
    expect_kept(old,
                ptxprobe_command({"-e", kStoreEvents, "--format", format, "-o", old},
                                 {"sh", "-c", R"("$0" fill; kill -KILL $PPID)", LAUNCHER}),
                "");
  }
  EXPECT_EQ(file_count(), files);
}

}  // namespace
}  // namespace ptxprobe::test
