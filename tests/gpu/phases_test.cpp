// Phases, with the programs of scenarios/host_main.cpp.
#include <set>

#include "tests/gpu/host_run.h"

namespace ptxprobe::test {
namespace {

using Phases = HostTest;

const std::string kStores = "{name: s, at: store, level: warp, capture: [thread]}";

std::set<uint64_t> probed_launches(const HostRun& run) {
  std::set<uint64_t> launches;
  for (const Event& event : run.events) launches.insert(event.launch);
  return launches;
}

bool warns(const HostRun& run, const std::string& text) {
  return std::ranges::any_of(run.summary.warnings, [&](const std::string& warning) {
    return warning.find(text) != std::string::npos;
  });
}

TEST_F(Phases, EachCallHasThePathOfItsThread) {
  const HostRun run = run_json({"--host-trace"}, {"phases"});
  EXPECT_EQ(pick(run.calls("launch"), {"phase"}), Json::parse(R"([
      "epoch 0/f\u00e9\u20ac\ud83d\ude00", "epoch 0/backward", "epoch 0/backward/step", "worker",
      "epoch 1/f\u00e9\u20ac\ud83d\ude00", "epoch 1/backward", "epoch 1/backward/step", "worker",
      "save/worker", null])"));
  EXPECT_EQ(run.calls("allocate").at(0).at("phase"), "set-up");
  EXPECT_EQ(run.calls("phase").at(0).at("name"), "before CUDA");
  EXPECT_EQ(run.calls("phase").size(), 14U);
  EXPECT_EQ(run.summary.warnings, Words{});
}

TEST_F(Phases, TheSummaryIncludesWhatIsNested) {
  const Json phases = run_json({"--host-trace"}, {"phases"}).totals().at("phases");
  const Json rows = pick(phases, {"phase", "ranges", "launches", "allocations"});
  EXPECT_EQ(rows.at(1), Json::parse(R"(["set-up", 1, 0, 1])"));
  EXPECT_EQ(rows.at(2), Json::parse(R"(["epoch 0", 1, 3, 0])"));
  EXPECT_EQ(rows.at(4), Json::parse(R"(["epoch 0/backward", 1, 2, 0])"));
  EXPECT_EQ(rows.at(6), Json::parse(R"(["worker", 2, 2, 0])"));
  EXPECT_EQ(phases.at(2).at("slowest").at(0).at("kernel"), "fill");
}

TEST_F(Phases, AGlobNarrowsProbingToItsPhasesAndThoseInside) {
  const std::vector<std::pair<Words, std::set<uint64_t>>> cases = {
      {{"--phase", "backward"}, {1, 2, 5, 6}},
      {{"--phase", "epoch 1"}, {4, 5, 6}},
      {{"--phase", "epoch ?/backward/step", "--phase", "save"}, {2, 6, 8}},
      {{"--phase", "backward", "--launch-skip", "1", "--launch-count", "2"}, {2, 5}},
      {{"--phase", "back"}, {}}};
  for (const auto& [options, launches] : cases) {
    const HostRun run = run_json(inline_spec({kStores}, options), {"phases"});
    EXPECT_EQ(probed_launches(run), launches) << options[1];
    EXPECT_EQ(run.skipped_launches("fill", "phase_filter") +
                  run.skipped_launches("fill", "launch_filter"),
              10 - launches.size());
    EXPECT_TRUE(run.calls("launch").empty());
  }
}

TEST_F(Phases, AGraphIsInThePhaseOfItsReplay) {
  const HostRun run =
      run_json(inline_spec({kStores}, {"--phase", "measure", "--host-trace"}), {"graph"});
  EXPECT_EQ(probed_launches(run), (std::set<uint64_t>{2, 3, 4, 5}));
  EXPECT_EQ(run.skipped_launches("fill", "phase_filter"), 4U);
  EXPECT_EQ(pick(run.calls("graph_launch"), {"phase", "launch", "probed"}),
            Json::parse(R"([["warm", 0, false], ["measure", 2, true], ["measure", 4, true],
                            ["cool", 6, false]])"));
  EXPECT_TRUE(run.calls("launch").empty());
  EXPECT_EQ(run.totals().at("kernels").at(0).at("timed"), 4);
}

TEST_F(Phases, UnbalancedOnesAreReported) {
  const HostRun run = run_json({"--host-trace"}, {"unbalanced"});
  EXPECT_TRUE(warns(run, "3 pops had no phase to end"));
  EXPECT_TRUE(warns(run, "2 phases were never popped"));
  EXPECT_TRUE(warns(run, "6 ranges were ignored"));
  EXPECT_EQ(run.calls("launch").at(0).at("phase"), "deep");
  EXPECT_EQ(run.calls("phase").at(0).at("name"), "left \"open\"\x1b");
  const std::string text = run_text({"--host-trace"}, {"unbalanced"}).err;
  EXPECT_NE(text.find("left \"open\"\\x1b"), std::string::npos);
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
}

TEST_F(Phases, AForkedChildStaysInItsParentsPhase) {
  const HostRun run = run_json({"--host-trace"}, {"forks"});
  const auto set_of = [&](const char* kind) {
    return pick(run.calls(kind), {"phase"}).get<std::multiset<std::string>>();
  };
  EXPECT_EQ(set_of("launch"), (std::multiset<std::string>{"parent/child", "parent/self"}));
  EXPECT_EQ(set_of("phase"), (std::multiset<std::string>{"parent", "parent/child", "parent/self"}));
  for (const Json& launch : run.calls("launch")) EXPECT_EQ(launch.at("thread"), launch.at("pid"));
  EXPECT_EQ(run.summary.warnings, Words{});
}

TEST_F(Phases, NvtxIsLeftAloneUnlessItIsNeededAndFree) {
  const auto setting = [](const std::string& option, const std::string& own) {
    return run({ptxprobe_path(), "-e", kStores, option, "--", "printenv", "NVTX_INJECTION64_PATH"},
               {.environment = {"NVTX_INJECTION64_PATH=" + own}});
  };
  EXPECT_EQ(setting("--verbose", "").out, "\n");
  EXPECT_TRUE(
      setting("--host-trace", "").out.ends_with("libptxprobe-agent.so-before-libasan.so\n"));
  const RunResult kept = setting("--host-trace", "/opt/tool.so");
  EXPECT_EQ(kept.out, "/opt/tool.so\n");
  EXPECT_NE(kept.err.find("NVTX_INJECTION64_PATH=/opt/tool.so is kept"), std::string::npos);
}

TEST_F(Phases, DoNothingOutsidePtxprobe) {
  const RunResult alone = run({program("host-scenarios"), "unbalanced"});
  EXPECT_EQ(alone.status, 0);
  EXPECT_EQ(alone.out + alone.err, "");
}

}  // namespace
}  // namespace ptxprobe::test
