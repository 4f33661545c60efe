// `--trace`, and `ptxprobe report` on one trace.
#include <csignal>
#include <filesystem>
#include <set>

#include "tests/recording/trace_fixture.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Trace : public TraceFixture {
 protected:
  LiveRun start(const Args& options) {
    return {PTXPROBE,
            Args{"--assembler", "driver", "--trace", path_} + options,
            {LIVE_SCENARIO},
            on_standin().environment};
  }

  const std::string path_ = dir_.file("run.trace");
};

/// All lines but the events, and the summary's word of where they went.
std::vector<Json> all_but_events(const std::string& text) {
  std::vector<Json> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    Json object = Json::parse(line);
    object.erase("trace");
    if (object.at("type") != "event") lines.push_back(std::move(object));
  }
  return lines;
}

std::multiset<std::string> events_of_any_process(const std::string& text) {
  std::multiset<std::string> events;
  for (Json& event : lines_of(text, "event")) {
    event.erase("pid");
    events.insert(event.dump());
  }
  return events;
}

TEST_F(Trace, GivesWhatALiveRunDoes) {
  const Args spec = {"--spec", kFillSpec};
  const Args command = {DEVICES, "64", "32"};
  const std::string reported = json_report({record("run.trace", spec, command)});
  EXPECT_EQ(all_but_events(reported), all_but_events(live_));
  EXPECT_TRUE(lines_of(live_, "event").empty());
  EXPECT_EQ(lines_of(live_, "summary").at(0).at("trace"), path_);

  const RunResult direct = run_text(spec + Args{"--format", "json", "-o", dir_.file("d")}, command);
  ASSERT_EQ(direct.status, 0) << brief(direct);
  EXPECT_EQ(events_of_any_process(reported), events_of_any_process(read_file(dir_.file("d"))));
  const Results results = parse_results(reported);
  EXPECT_EQ(results.events.size(), 40U + 32U);
  EXPECT_EQ(results.total("t", "n"), 64U + 32U);
  EXPECT_TRUE(results.summary.complete);
}

TEST_F(Trace, GivesTheSameTextWithSkippedKernelsAndLimits) {
  const Args spec = {"-e", "{name: e, at: store, capture: [thread, value]}",
                     "-e", "{name: none, at: atomic, limit: 3}",
                     "-e", kCountStores};
  const Args command = {LAUNCHER, "fill", "indirect", "clear"};
  run_text(spec + Args{"-o", dir_.file("direct")}, command);
  const RunResult traced = run_text(spec + Args{"--trace", path_}, command);
  EXPECT_THAT(traced.err, HasSubstr("ptxprobe report " + path_));
  EXPECT_THAT(traced.err, Not(HasSubstr("thread")));
  const RunResult reported = report({path_});
  EXPECT_EQ(reported.out, read_file(dir_.file("direct")));
  EXPECT_THAT(reported.out, HasSubstr("(indirect_call)"));
  EXPECT_THAT(reported.out, HasSubstr("256 events delivered, 0 lost"));
}

TEST_F(Trace, HoldsOnlyTheEventsWithinALimit) {
  record("run.trace", {"-e", "{at: store, limit: 45, capture: [thread, thread * thread]}"},
         {DEVICES, "32", "32"});
  const Results results = parse_results(json_report({path_}));
  EXPECT_EQ(results.events.size(), 45U);
  for (const Event& event : results.events) {
    EXPECT_EQ(event.u64("thread * thread"), event.lane * event.lane);
  }
}

TEST_F(Trace, KeepsSnapshotsAndReplacedSpecsInTheirOrder) {
  const std::string stores = dir_.write("stores.yaml", kStoreSpec);
  const std::string loads = dir_.write("loads.yaml", kLoadSpec);
  LiveRun live = start({"--spec", stores});
  live.step("launch 2");
  live.ctl({"snapshot"});
  live.ctl({"load", stores});  // Replaced before any launch.
  live.ctl({"load", loads});
  live.step("launch 3");
  ASSERT_EQ(live.end(), 0);
  const std::string reported = json_report({path_});
  EXPECT_EQ(all_but_events(reported), all_but_events(live.output()));
  EXPECT_EQ(lines_of(reported, "snapshot").size(), 1U);
  EXPECT_EQ(parse_results(reported).events.size(), 2 * 1U + 3 * 2U);
  EXPECT_EQ(parse_results(reported).total("n", "n"), 2 * kLiveStores + 3 * kLiveLoads);
}

TEST_F(Trace, OfAKilledRunHasItsAggregatesAsPartial) {
  LiveRun live = start({"--spec", dir_.write("stores.yaml", kStoreSpec)});
  live.step("launch 3");
  const auto has_all = [&] {
    const std::string text = report({path_, "--format", "json"}).out;
    const std::vector<Json> rows = lines_of(text, "aggregate");
    return !rows.empty() && rows[0].at("values").at("n") == 3 * kLiveStores &&
           lines_of(text, "event").size() == 3 && parse_results(text).summary.launches_probed == 3;
  };
  live.await("a checkpoint with all three launches", has_all);
  kill(live.pid(), SIGKILL);
  EXPECT_EQ(live.end(), 128 + SIGKILL);

  EXPECT_TRUE(has_all());
  const RunResult result = report({path_, "--format", "json"});
  EXPECT_EQ(lines_of(result.out, "aggregate").at(0).at("partial"), true);
  EXPECT_FALSE(parse_results(result.out).summary.complete);
  EXPECT_THAT(result.err, HasSubstr("stops before the end of its run"));
}

TEST_F(Trace, OnAFullDiskLosesEventsAndLeavesTheProgramAlone) {
  const ProbedRun full = run_json({"--trace", "/dev/full", "--spec", kFillSpec}, {DEVICES, "64"});
  EXPECT_EQ(full.process.out, "done\n");
  EXPECT_EQ(full.process.status, 125);
  EXPECT_THAT(full.process.err,
              HasSubstr("error: cannot write the trace to /dev/full: No space left on device"));
  EXPECT_EQ(full.summary.delivered, 0U);
  EXPECT_EQ(full.summary.lost, 40U);
  EXPECT_EQ(full.total("t", "n"), 64U);
  EXPECT_THAT(full.summary.warnings, testing::Contains(HasSubstr("40 events were lost: cannot")));
  EXPECT_THAT(full.summary.warnings, Not(testing::Contains(HasSubstr("rings were full"))));
}

TEST_F(Trace, NeedsNoCompilerForUsersCode) {
  const std::string spec = dir_.write("code.yaml", R"(probes:
  - name: n
    at: store
    code: "__device__ unsigned third(unsigned x) { return x % 3; }"
    by: {rest: third(thread)}
    aggregate: {n: count()}
    report: {having: rest == 0, message: "{n} are whole"}
)");
  const std::string a = record("a", {"--spec", spec}, {DEVICES, "10"});
  const std::string b = record("b", {"--spec", spec}, {DEVICES, "20"});
  const RunResult result = run({PTXPROBE, "report", a, b}, {.environment = {"LD_DEBUG=files"}});
  EXPECT_THAT(result.out, HasSubstr("1. 11 are whole")) << brief(result);
  EXPECT_THAT(result.err, HasSubstr("libc.so"));
  EXPECT_THAT(result.err, Not(testing::ContainsRegex("libnvrtc|libcuda")));
}

TEST_F(Trace, IsReadFromAPipe) {
  record("run.trace", {"--spec", kFillSpec}, {DEVICES, "64"});
  const RunResult piped =
      run({"sh", "-c", R"(cat "$1" | "$0" report - --format json)", PTXPROBE, path_});
  EXPECT_EQ(piped.out, json_report({path_}));
  EXPECT_EQ(piped.err, "");
}

TEST_F(Trace, AnEndlessPipeOfRubbishIsGivenUp) {
  record("run.trace", {"--spec", kFillSpec}, {DEVICES, "64"});
  const char* script = R"(cat "$1" /dev/zero | "$0" report - --format json)";
  const RunResult after_trace = run({"sh", "-c", script, PTXPROBE, path_});
  EXPECT_EQ(after_trace.status, 0);
  EXPECT_EQ(parse_results(after_trace.out).events.size(), 40U);
  EXPECT_THAT(after_trace.err, HasSubstr("stdin was read no further after 256 MiB"));
  const RunResult alone = run({"sh", "-c", script, PTXPROBE, "/dev/null"});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, HasSubstr("stdin is not a trace"));
}

TEST_F(Trace, IsNeverOverwritten) {
  record("run.trace", {"-e", kCountStores}, {DEVICES, "1"});
  const std::string before = read_file(path_);
  std::filesystem::create_hard_link(path_, dir_.file("link"));
  for (const std::string& output : {path_, dir_.file("link")}) {
    const RunResult result = report({path_, "-o", output});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("would overwrite its trace"));
  }
  const RunResult both = run_text({"--trace", path_, "-o", dir_.file("link")}, {DEVICES, "1"});
  EXPECT_EQ(both.status, 125);
  EXPECT_THAT(both.err, HasSubstr("would overwrite a trace"));
  const std::string fresh = dir_.file("fresh");
  EXPECT_THAT(run_text({"--trace", fresh, "-o", fresh}, {DEVICES, "1"}).err,
              HasSubstr("would overwrite the trace"));
  EXPECT_EQ(run_text({"--trace", path_}, {dir_.file("absent")}).status, 127);
  EXPECT_EQ(read_file(path_), before);
}

TEST_F(Trace, BadInputGetsAMessageAndLeavesTheOutputAlone) {
  const std::string output = dir_.write("out", "old");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {dir_.file("absent"), "No such file"},
      {dir_.path(), "Is a directory"},
      {"/dev/zero", "is a device"},
      {dir_.write("empty", ""), "is empty"},
      {kFillSpec, "is not a trace"}};
  for (const auto& [input, message] : cases) {
    const RunResult result = report({input, "-o", output});
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr(message));
    EXPECT_EQ(read_file(output), "old");
  }
  EXPECT_EQ(report({}).status, 2);
}

TEST_F(Trace, BinaryFormatsAreNotWrittenToStderr) {
  for (const std::string format : {"sqlite", "perfetto", "html"}) {
    const RunResult result = run_text({"--format", format, "-e", kCountStores}, {DEVICES, "1"});
    EXPECT_EQ(result.status, 125);
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr(format + " is not written to stderr: give -o FILE"));
  }
  EXPECT_THAT(run_text({"--trace", "/dev/stderr"}, {DEVICES, "1"}).err,
              HasSubstr("give --trace a file"));
}

}  // namespace
}  // namespace ptxprobe::test
