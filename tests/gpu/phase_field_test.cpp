// The field `phase`, with the programs of scenarios/host_main.cpp. Each launch has four stores.
#include <gmock/gmock.h>

#include <fstream>
#include <set>

#include "tests/gpu/host_run.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {
namespace {

using PhaseField = HostTest;
using LaunchSet = std::set<uint64_t>;
using testing::HasSubstr;

const Json kPaths = Json::parse(R"([
    "epoch 0/f\u00e9\u20ac\ud83d\ude00", "epoch 0/backward", "epoch 0/backward/step", "worker",
    "epoch 1/f\u00e9\u20ac\ud83d\ude00", "epoch 1/backward", "epoch 1/backward/step", "worker",
    "save/worker", null])");

const std::string kEvents = R"({name: e, at: store, capture: {phase: phase,
                                mixed: 'thread == 2 ? phase : "other"'}})";
const std::string kRowsSpec = "{name: r, at: store, by: [phase], aggregate: {n: count()}}";

/// Of kEvents and kRowsSpec in the scenario `phases`.
void expect_every_path(const Results& results) {
  ASSERT_EQ(results.events.size(), 4 * kPaths.size());
  for (const Event& event : results.events) {
    const Json& path = kPaths.at(event.launch);
    EXPECT_EQ(event.fields, (Json{{"phase", path}, {"mixed", event.lane == 2 ? path : "other"}}));
  }
  EXPECT_EQ(results.rows("r").size(), kPaths.size() - 1);
  for (const Json& path : kPaths) {
    EXPECT_EQ(results.value("r", "n", {{"phase", path}}), path == "worker" ? 8 : 4) << path;
  }
}

TEST_F(PhaseField, IsThePathOfTheLaunchingThread) {
  const HostRun run = run_json(inline_spec({kEvents, kRowsSpec}), {"phases"});
  expect_every_path(run);
  EXPECT_EQ(run.summary.warnings, Words{});
}

TEST_F(PhaseField, CanBeTested) {
  const std::vector<std::pair<std::string, LaunchSet>> cases = {
      {R"(phase == "worker")", {3, 7}},
      {R"(phase != "worker")", {0, 1, 2, 4, 5, 6, 8}},
      {R"(!(phase == "worker"))", {0, 1, 2, 4, 5, 6, 8, 9}},
      {R"(phase ~ "*/backward*")", {1, 2, 5, 6}},
      {R"(phase ~ "*")", {0, 1, 2, 3, 4, 5, 6, 7, 8}},
      {R"(phase in ("save/worker", "epoch 1/backward", "backward"))", {5, 8}},
      {R"("worker" ~ phase)", {3, 7}},
      {R"(!has(phase))", {9}},
      {R"(phase != phase || phase == kernel)", {}},
      {R"((launch < 5 ? "worker" : phase) == "worker")", {0, 1, 2, 3, 4, 7}},
      {R"((launch < 8 ? "a" : phase) != "a")", {8}},
      {R"((has(phase) ? phase : "none") == "none")", {9}}};
  Words probes;
  probes.reserve(cases.size());
  for (const auto& [when, launches] : cases) {
    probes.push_back("{name: p" + std::to_string(probes.size()) +
                     ", at: store, level: warp, when: '" + when + "'}");
  }
  const HostRun run = run_json(inline_spec(probes), {"phases"});
  for (size_t i = 0; i < cases.size(); ++i) {
    LaunchSet fired;
    for (const Event& event : run.events_of('p' + std::to_string(i))) fired.insert(event.launch);
    EXPECT_EQ(fired, cases[i].second) << cases[i].first;
  }
}

TEST_F(PhaseField, AGraphHasThatOfEachReplay) {
  const HostRun run = run_json(inline_spec({kRowsSpec}), {"graph"});
  EXPECT_EQ(run.rows("r").size(), 3U);
  for (const auto& [path, replays] : {std::pair("warm", 1), {"measure", 2}, {"cool", 1}}) {
    EXPECT_EQ(run.value("r", "n", {{"phase", path}}), replays * 2 * 4);
  }
}

TEST_F(PhaseField, ProcessesMergeByTextAndNotByNumber) {
  const HostRun run = run_json(inline_spec({kRowsSpec}), {"forks"});
  EXPECT_EQ(run.value("r", "n", {{"phase", "parent/child"}}), 4);
  EXPECT_EQ(run.value("r", "n", {{"phase", "parent/self"}}), 4);
}

TEST_F(PhaseField, IsInTracesAndInEachFormat) {
  const TempDir dir;
  const std::string trace = dir.file("run.trace");
  run_json(inline_spec({kEvents, kRowsSpec}, {"--trace", trace}), {"phases"});
  expect_every_path(parse_results(run_ptxprobe({"report", trace, "--format", "json"}).out));

  // With no rows and no host events, only the records can supply the path.
  for (const char* format : {"text", "csv", "sqlite", "perfetto"}) {
    const std::string file = dir.file(format);
    const std::string probe = "{name: e, at: store, level: warp, capture: [phase, time]}";
    EXPECT_EQ(run_text(inline_spec({probe}, {"--format", format, "-o", file}), {"phases"}).status,
              0);
    EXPECT_THAT(read_file(file), HasSubstr("epoch 1/backward/step")) << format;
  }
}

TEST_F(PhaseField, WorksInRewrittenCode) {
  const TempDir dir;
  const std::string rewritten = dir.file("rewritten.ptx");
  const Words probes = inline_spec(
      {"{name: r, at: store, when: phase ~ 'b*', by: [phase], aggregate: {n: count()}}"},
      {sample_spec("vector_add.ptx").back(), "-o", rewritten});
  Words command = {"rewrite"};
  command.insert(command.end(), probes.begin(), probes.end());
  ASSERT_EQ(run_ptxprobe(command).status, 0);
  LiveRun live(ptxprobe_path(), {}, {program("live-scenario"), rewritten}, {});
  for (const char* step : {"launch 1", "push before", "replay 2", "push it", "launch 1"}) {
    live.step(step);
  }
  const Results results = live.finish();
  EXPECT_EQ(results.rows("r").size(), 2U);
  EXPECT_EQ(results.value("r", "n", {{"phase", "before"}}), 2 * kLiveStores);
  EXPECT_EQ(results.value("r", "n", {{"phase", "before/it"}}), kLiveStores);
}

TEST_F(PhaseField, ASpecThatComesLaterHasItAndSaysIfNvtxIsOff) {
  const TempDir dir;
  std::ofstream(dir.file("rows.yaml")) << "probes: [" << kRowsSpec << "]";
  LiveRun live(ptxprobe_path(),
               inline_spec({"{at: load, aggregate: {n: count()}}"}, {"--assembler", "driver"}),
               {program("live-scenario")}, {});
  live.step("push early");
  live.step("replay 1");
  live.ctl({"load", dir.file("rows.yaml")});
  live.step("replay 2");
  const Results results = live.finish();
  EXPECT_EQ(results.value("r", "n", {{"phase", "early"}}), 2 * kLiveStores);
  EXPECT_THAT(results.summary.warnings, testing::Contains(HasSubstr("lacks NVTX ranges")));
}

TEST_F(PhaseField, IsNoStaticField) {
  const RunResult result =
      run_ptxprobe({"check", "-e", "{at: region, from: has(phase), to: line == 2}"});
  EXPECT_THAT(result.err, HasSubstr("'phase' is known only at run time"));
}

}  // namespace
}  // namespace ptxprobe::test
