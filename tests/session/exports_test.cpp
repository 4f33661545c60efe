// The formats from the command line, on the stand-in driver. run-launcher's kernel `fill` has 2
// blocks of 64 threads, and each thread stores its index.
#include <gmock/gmock.h>

#include <filesystem>
#include <map>

#include "tests/report/format_fixture.h"
#include "tests/report/perfetto/perfetto_trace.h"
#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;

/// The manual's blocks of code in `language`.
Lines examples(const std::string& language) {
  const std::string page = read_file(PTXPROBE_SOURCE_DIR "/docs/exports.md");
  const std::string fence = "```" + language + '\n';
  Lines blocks;
  for (size_t at = 0; (at = page.find(fence, at)) != page.npos;) {
    at += fence.size();
    blocks.push_back(page.substr(at, page.find("```", at) - at));
  }
  return blocks;
}

class Exports : public testing::Test {
 protected:
  /// Runs `script` in a folder of its own, with `probe` standing for ptxprobe on the stand-in.
  RunResult shell(const std::string& script) const {
    return run(
        {"sh", "-c", R"(cd "$DIR"; probe() { "$PTXPROBE" --assembler driver "$@"; }; )" + script},
        {.environment = {"DIR=" + dir_.path().string(), "TMPDIR=" + scratch_.path().string(),
                         std::string("PTXPROBE=") + PTXPROBE, std::string("APP=") + LAUNCHER,
                         std::string("LD_LIBRARY_PATH=") + STANDIN_DIR}});
  }

  void succeed(const std::string& script) const {
    const RunResult result = shell(script);
    ASSERT_EQ(result.status, 0) << result.err;
  }

  void TearDown() override { EXPECT_TRUE(std::filesystem::is_empty(scratch_.path())); }

  void export_example(const std::string& format, const std::string& file) const {
    dir_.write("probes.yaml", examples("yaml").at(0));
    succeed("probe --spec probes.yaml --format " + format + " -o " + file +
            " $APP fill fill clear");
  }

  TempDir dir_;
  TempDir scratch_;
};

TEST_F(Exports, TheManualsQueriesGiveWhatTheKernelsDid) {
  export_example("sqlite", "run.db");
  const Lines queries = examples("sql");
  ASSERT_EQ(queries.size(), 3U);
  const std::string file = dir_.file("run.db");
  EXPECT_EQ(query(file, queries[0]), (Lines{"'demo::fill'|256|128|512", "'clear'|128|1|4"}));
  EXPECT_EQ(query(file, queries[1]), (Lines{"'clear'|4|7|128", "'demo::fill'|4|7|256"}));
  EXPECT_EQ(query(file, queries[2]), (Lines{"'stores'|384|0|1|1", "'traffic'|0|0|1|1"}));
}

TEST_F(Exports, TheManualsPandasExampleRuns) {
  if (!works({"python3", "-c", "import pandas"})) GTEST_SKIP() << "pandas is not installed";
  export_example("sqlite", "run.db");
  export_example("csv", "run.csv");
  dir_.write("example.py", examples("python").at(0));
  const RunResult result = shell("python3 example.py");
  EXPECT_THAT(result.out, testing::ContainsRegex("clear +0\ndemo::fill +127\n")) << result.err;
  EXPECT_THAT(result.out, testing::ContainsRegex("demo::fill +256 +1024\n"));
}

TEST_F(Exports, TheManualsDuckDbExampleRuns) {
  if (!works({"python3", "-c", "import duckdb"})) GTEST_SKIP() << "duckdb is not installed";
  export_example("csv", "run.csv");
  dir_.write("example.py", examples("python").at(1));
  const RunResult result = shell("python3 example.py");
  EXPECT_EQ(result.out, "[('clear', 1), ('demo::fill', 128)]\n") << result.err;
}

TEST_F(Exports, ADatabaseCanBePipedAndTellsProcessesApart) {
  succeed(R"(probe -e '{name: n, at: store, aggregate: {n: count()}}' --format sqlite -o - \
             sh -c '$APP fill; $APP fill fill' | cat >run.db)");
  EXPECT_EQ(query(dir_.file("run.db"), "SELECT n FROM aggregates_n"), Lines{"384"});
  EXPECT_EQ(query(dir_.file("run.db"), "SELECT n FROM devices_n ORDER BY n"),
            (Lines{"128", "256"}));
}

TEST_F(Exports, WarpTimelineGivesEachWarpInsideItsLaunch) {
  if (!PerfettoTrace::can_be_read()) GTEST_SKIP() << "run scripts/judges.sh";
  succeed("probe -p warp-timeline --format perfetto -o run.pftrace $APP fill clear");
  const PerfettoTrace trace(dir_.file("run.pftrace"));
  std::map<std::string, Slice> launches;
  for (const Slice& slice : trace.slices) {
    if (slice.track.ends_with("/Launches")) launches[slice.name] = slice;
  }
  std::map<std::string, int> warps;
  for (const Slice& slice : trace.slices) {
    if (slice.track.find("/GPU 0/Probes/warp_timeline/SM ") == std::string::npos) continue;
    ++warps[slice.name];
    EXPECT_FALSE(slice.is_instant);
    EXPECT_EQ(std::to_string(slice.begin), slice.arguments.at("start"));
    EXPECT_EQ(std::to_string(slice.end), slice.arguments.at("end"));
    EXPECT_GE(slice.begin, launches.at(slice.name).begin);
    EXPECT_LE(slice.end, launches.at(slice.name).end);
  }
  EXPECT_EQ(warps, (std::map<std::string, int>{{"demo::fill", 4}, {"clear", 4}}));
}

TEST_F(Exports, ATraceCanBeExportedLater) {
  succeed(R"(probe -e '{name: e, at: store, capture: [value]}' --trace t -o text $APP fill &&
             "$PTXPROBE" report t --format sqlite -o run.db)");
  EXPECT_EQ(query(dir_.file("run.db"),
                  "SELECT count(*), sum(value = 64 * block_x + 32 * warp + lane), delivered "
                  "FROM events_e, summary"),
            Lines{"128|128|128"});
}

class EachFormat : public Exports, public testing::WithParamInterface<const char*> {
 protected:
  std::string probe() const {
    return std::string("probe -e '{at: store, capture: [time, addr]}' --format ") + GetParam();
  }
};

TEST_P(EachFormat, ReportsAFullDisk) {
  const RunResult result = shell(probe() + " -o /dev/full $APP fill");
  EXPECT_EQ(result.status, 125);
  EXPECT_THAT(result.err, HasSubstr("No space left on device"));
}

TEST_P(EachFormat, NeedsItsScratchFolderBeforeTheProgramStarts) {
  dir_.write("old", "kept");
  const RunResult result = shell("export TMPDIR=absent; " + probe() + " -o old $APP pid");
  EXPECT_EQ(result.status, 125);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("cannot gather the results in absent"));
  EXPECT_EQ(read_file(dir_.file("old")), "kept");
}

INSTANTIATE_TEST_SUITE_P(Formats, EachFormat, testing::Values("csv", "sqlite", "perfetto"));

}  // namespace
}  // namespace ptxprobe::test
