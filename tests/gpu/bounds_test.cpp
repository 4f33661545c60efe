// The field `bounds` and the built-in `out-of-bounds`, with the programs of
// scenarios/bounds_main.cpp.
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "tests/gpu/builtins_test.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

const std::string kVerdicts =
    "{name: v, at: memory, when: space == 'global', by: [launch, bounds], aggregate: {n: count()}}";

const std::string kOutside =
    "{name: e, at: memory, when: bounds == 'outside', capture: [addr, size]}";

class Bounds : public BuiltinTest {
 public:
  Bounds() { setenv("PTXPROBE_STANDIN_PADDING", "256", 1); }
  ~Bounds() override { unsetenv("PTXPROBE_STANDIN_PADDING"); }

 protected:
  Probed run(const Words& options, const char* scenario, int status = 0) {
    return probe_only(options, {program("bounds-scenario"), scenario}, status);
  }
};

/// The accesses of the probe `v`, by "LAUNCH VERDICT".
Json verdicts(const Results& results) {
  Json counts = Json::object();
  for (const Row& row : results.rows("v")) {
    counts[row.key.at("launch").dump() + ' ' + row.key.at("bounds").get<std::string>()] =
        row.values.at("n");
  }
  return counts;
}

TEST_F(Bounds, TheBuiltinFindsThePlantedRead) {
  const Probed planted = find_planted("out-of-bounds");
  EXPECT_EQ(planted.value("out_of_bounds", "accesses"), 1);
  EXPECT_THAT(planted.findings.at(0).message, HasSubstr("block 7, thread 103;"));  // Thread 999.
  EXPECT_EQ(planted.value("out_of_bounds", "lowest"), planted.notes.at("in") + 4000);
  run_fixed("out-of-bounds", planted);
}

TEST_F(Bounds, TheBuiltinAllowsTheWordAroundANarrowAtomicButNoOther) {
  EXPECT_THAT(
      messages(run({"-p", "out-of-bounds"}, "halves")),
      testing::ElementsAre(HasSubstr("in words: this 4-byte load goes 2 bytes past the end")));
}

TEST_F(Bounds, AnAccessThatEndsOutsideCounts) {
  EXPECT_EQ(verdicts(run(inline_spec({kVerdicts}), "edges")),
            (Json{{"0 inside", 10}, {"0 outside", 6}, {"1 inside", 1}, {"2 outside", 1}}));
}

TEST_F(Bounds, AllocationIsWhereTheBufferBegins) {
  const std::string by_allocation =
      "{name: a, at: load, by: [allocation], aggregate: {n: count(), last: max(addr - "
      "allocation)}}";
  const Probed edges = run(inline_spec({by_allocation}), "edges");
  EXPECT_EQ(edges.rows("a", {{"allocation", edges.notes.at("base")}}).at(0).values,
            (Json{{"n", 12}, {"last", 36}}));
  EXPECT_EQ(edges.value("a", "n", {{"allocation", 0}}), 6);

  // Each launch reads an allocation's last word, and the one after it.
  const Probed many = run(
      inline_spec(
          {"{name: e, at: load, capture: {offset: addr - allocation, allocation: allocation}}"}),
      "many");
  ASSERT_EQ(many.events.size(), 1200U);
  for (const Event& event : many.events) {
    const uint64_t i = event.launch;
    if (event.lane == 0) {
      EXPECT_EQ(event.u64("offset"), i * 7919 % (i + 1) / (1 + i % 3) % 50 * 4);
    } else {
      EXPECT_EQ(event.u64("allocation"), 0U);
    }
  }
}

TEST_F(Bounds, ACopyHasTheSizeThatItReads) {
  if (on_standin() || gpu().major_version < 8) GTEST_SKIP() << "needs cp.async";
  EXPECT_EQ(verdicts(run(inline_spec({kVerdicts}), "copies")),
            (Json{{"0 inside", 1}, {"1 outside", 1}, {"2 inside", 1}}));
}

TEST_F(Bounds, EveryKindOfMemoryIsInside) {
  const Probed probed =
      run(inline_spec({"{name: v, at: memory, by: [bounds], aggregate: {n: count()}}"},
                      {"-p", "out-of-bounds"}),
          "kinds");
  EXPECT_EQ(probed.total("v", "n", {{"bounds", "inside"}}), 7 * 5 + 2U);
  EXPECT_EQ(probed.total("v", "n", {{"bounds", "unknown"}}), 2U);  // Constant and shared.
  EXPECT_EQ(messages(probed), Words());
}

TEST_F(Bounds, EachLaunchHasTheAllocationsOfItsTime) {
  const Probed probed = run(
      inline_spec({"{name: v, at: load, by: [thread, bounds], aggregate: {n: count()}}"}), "many");
  EXPECT_EQ(probed.total("v", "n", {{"thread", 0}, {"bounds", "inside"}}), 600U);
  EXPECT_EQ(probed.total("v", "n", {{"thread", 1}, {"bounds", "outside"}}), 600U);
}

TEST_F(Bounds, AParameterIsNoFindingAndTheSummarySaysWhatIsUnchecked) {
  if (gpu().major_version < 8) GTEST_SKIP() << "its module is for sm_80";
  const Probed probed = run(inline_spec({kOutside}), "parameter");
  ASSERT_EQ(probed.events.size(), 1U);
  EXPECT_EQ(probed.events[0].u64("size"), 4U);
  EXPECT_THAT(probed.summary.warnings, Contains(HasSubstr("takes a parameter's address")));
}

TEST_F(Bounds, TheFlightRecorderHasTheAccessThatFaults) {
  const Probed null = run(inline_spec({kOutside}, {"--flight-recorder"}), "null", 1);
  EXPECT_TRUE(has_events(null, "e", {"addr"}, {{8}}));

  // Where the GPU can use host memory, what is far from all allocations is "unknown".
  const Probed freed =
      run(inline_spec({"{name: e, at: load, when: bounds != 'inside', capture: [launch]}"},
                      {"--flight-recorder"}),
          "freed", 1);
  EXPECT_TRUE(has_events(freed, "e", {"launch"}, {{2}}));
}

TEST_F(Bounds, ASpecThatComesLaterNeedsTheAllocationsWatched) {
  const TempDir dir;
  const std::string spec = dir.file("v.yaml");
  std::ofstream(spec) << "probes: [" << kVerdicts << "]";
  for (const bool is_watched : {true, false}) {
    Words options = {"--assembler", "driver"};
    if (is_watched) options.emplace_back("--host-trace");
    LiveRun live(ptxprobe_path(), options, {program("live-scenario")}, {});
    live.ctl({"load", spec});
    live.step("launch 1");
    live.step("replay 1");
    const Results results = live.finish();
    const std::string verdict = is_watched ? " inside" : " unknown";
    EXPECT_EQ(verdicts(results), (Json{{'0' + verdict, kLiveLoads + kLiveStores},
                                       {'1' + verdict, kLiveLoads + kLiveStores}}));
    EXPECT_THAT(results.summary.warnings,
                Contains(HasSubstr("allocations were not watched")).Times(is_watched ? 0 : 1));
  }
}

TEST_F(Bounds, RewriteRefusesIt) {
  const RunResult result =
      run_ptxprobe({"rewrite", "-e", kOutside, sample_spec("vector_add.ptx").back(), "-o", "-"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("`bounds` cannot be embedded"));
}

}  // namespace
}  // namespace ptxprobe::test
