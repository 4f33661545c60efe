#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <set>

#include "tests/report/format_fixture.h"
#include "tests/report/perfetto/perfetto_trace.h"

namespace ptxprobe::test {
namespace {

using abi::HostKind;
using testing::HasSubstr;

constexpr const char* kWarps = R"(vars: {t: u64}
probes:
  - {name: start, at: kernel.entry, set: {t: time}}
  - {name: w, at: warp.exit, capture: {a: t, b: time, s: sm}}
)";

class Perfetto : public testing::Test {
 protected:
  void SetUp() override {
    if (!PerfettoTrace::can_be_read()) GTEST_SKIP() << "run scripts/judges.sh";
  }

  void host(const abi::HostEvent& event, const collector::Origin& origin = {.pid = 7}) {
    out_.gatherer().add_host_event(origin, event);
  }

  void phase(const std::string& path, uint64_t begin, uint64_t end) {
    host({.kind = HostKind::Phase,
          .thread = 9,
          .begin = begin,
          .end = end,
          .name = path.substr(path.rfind('/') + 1),
          .phase = path});
  }

  static Export::Event warp(uint64_t begin, uint64_t end, uint64_t sm, uint64_t launch = 0) {
    return {.probe = 1, .captures = {begin, end, sm}, .launch = launch};
  }

  Export out_{report::ReportFormat::Perfetto};
};

TEST_F(Perfetto, CallsNestInPhasesInWhateverOrderTheyComeEvenWithEqualTimes) {
  phase("epoch/step", 100, 200);
  phase("epoch/next", 200, 300);
  phase("epoch", 100, 300);
  phase("epoch/next/same", 200, 300);
  host({.kind = HostKind::Wait, .thread = 9, .begin = 100, .end = 200, .name = "sync"});
  phase("across", 250, 400);
  EXPECT_EQ(PerfettoTrace(out_.finish()).shown_on("Process 7/Thread 9"),
            (Lines{"epoch 100..300", "step 100..200 in epoch", "sync 100..200 in step",
                   "next 200..300 in epoch", "same 200..300 in next", "across 250..400"}));
}

TEST_F(Perfetto, AKernelIsOnItsStreamAndLinkedToItsCall) {
  host({.thread = 9,
        .device = 1,
        .stream = 2,
        .begin = 10,
        .end = 20,
        .gpu_begin = 30,
        .gpu_end = 90,
        .name = "a\"b\xff",
        .launch = 4,
        .grid = {8, 1, 1}},
       {.pid = 7, .host = "node1"});
  host({.thread = 9, .begin = 11, .end = 12, .name = "untimed"}, {.pid = 7, .host = "node2"});
  const PerfettoTrace trace(out_.finish());
  EXPECT_EQ(trace.shown_on("Process 7 on node1/GPU 1/Stream 2"), Lines{"a\"b\uFFFD 30..90"});
  EXPECT_EQ(trace.shown_on("Process 7 on node2"), Lines{"untimed 11..12"});
  const Slice call = trace.on("Process 7 on node1/Thread 9").at(0);
  EXPECT_NE(call.flow, 0U);
  EXPECT_EQ(call.flow, trace.on("Process 7 on node1/GPU 1").at(0).flow);
  EXPECT_EQ(call.arguments.at("grid"), "8 x 1 x 1");
  EXPECT_EQ(call.arguments.at("launch"), "4");
}

TEST_F(Perfetto, WarpsGetTheLastAlignmentOfTheirOwnDevice) {
  auto& spec = out_.load(kWarps);
  out_.gatherer().add_clock({.pid = 7}, {.offset = 5});
  Export::feed(spec, warp(1000, 1500, 3));
  Export::feed(spec, warp(1100, 1200, 3));
  Export::Event elsewhere = warp(1000, 1001, 0);
  elsewhere.origin.device = 1;
  Export::feed(spec, elsewhere);
  out_.gatherer().add_clock({.pid = 7}, {.offset = -900, .error = 32});
  const PerfettoTrace trace(out_.finish());
  EXPECT_EQ(trace.shown_on("Process 7/GPU 0/Probes/w/SM 3"), (Lines{"k 100..600", "k 200..300"}));
  EXPECT_EQ(trace.shown_on("Process 7/GPU 0/Probes/Launches"), Lines{"k 100..600"});
  EXPECT_EQ(trace.shown_on("Process 7/GPU 1/Probes/w/SM 0"), Lines{"k 1000..1001"});
  EXPECT_THAT(trace.shown_on("Results/Clocks"),
              testing::UnorderedElementsAre(HasSubstr("within 32 ns"), HasSubstr("own clock")));
}

TEST_F(Perfetto, ShuffledWarpsNeedOnlyAsManyRowsAsRanAtOnce) {
  // Launches of 3 warps that overlap, more of them than are kept in memory.
  constexpr uint64_t kLaunches = 4500;
  std::vector<Export::Event> warps;
  warps.reserve(3 * kLaunches);
  for (uint64_t i = 0; i < 3 * kLaunches; ++i) {
    warps.push_back(warp(100 + 10 * i, 130 + 10 * i, 0, i / 3));
  }
  std::ranges::shuffle(warps, std::mt19937(1));
  auto& spec = out_.load(kWarps);
  for (const Export::Event& event : warps) Export::feed(spec, event);
  const PerfettoTrace trace(out_.finish());
  std::set<uint64_t> rows;
  uint64_t next = 100;
  for (const Slice& slice : trace.on("Process 7/GPU 0/Probes/w")) {
    ASSERT_EQ(slice.begin, std::exchange(next, next + 10));
    ASSERT_EQ(slice.end, slice.begin + 30);
    rows.insert(slice.row);
  }
  EXPECT_EQ(next, 100 + 30 * kLaunches);
  EXPECT_EQ(rows.size(), 3U);
  const std::vector<Slice> launches = trace.on("Process 7/GPU 0/Probes/Launches");
  ASSERT_EQ(launches.size(), kLaunches);
  for (const Slice& launch : launches) ASSERT_EQ(launch.end - launch.begin, 50U);
}

TEST_F(Perfetto, AnyNumberOfSlicesMayOverlap) {
  auto& spec = out_.load(kWarps);
  for (uint64_t i = 1; i <= 300; ++i) Export::feed(spec, warp(i, 1000 + i, 0));
  const std::vector<Slice> slices = PerfettoTrace(out_.finish()).on("Process 7/GPU 0/Probes/w");
  ASSERT_EQ(slices.size(), 300U);
  for (const Slice& slice : slices) ASSERT_EQ(slice.end, slice.begin + 1000);
}

TEST_F(Perfetto, EventsWithATimeAreInstantsAndTheOthersAreCounted) {
  auto& spec = out_.load(R"(probes:
  - {name: timed, at: store, capture: {time: time, addr: addr, lane: value}}
  - {name: untimed, at: store, capture: [addr]})");
  Export::feed(spec, {.captures = {uint64_t{50}, UINT64_MAX, -1.5}});
  Export::feed(spec, {.probe = 1}, {{.words = {abi::WordType::Unsigned}}}, {{.lanes = 0b1011}});
  const PerfettoTrace trace(out_.finish());
  EXPECT_EQ(trace.shown_on("Process 7/GPU 0/Probes/timed"), Lines{"timed at 50"});
  const Slice event = trace.on("Process 7/GPU 0/Probes/timed").at(0);
  EXPECT_EQ(event.arguments.at("addr"), "18446744073709551615");
  EXPECT_EQ(event.arguments.at("lane_2"), "-1.5");
  EXPECT_EQ(trace.on("Results/Warnings").at(0).arguments.at("unplaced"), "3");
}

TEST_F(Perfetto, SaysWhatWasSkippedLostSampledAndFound) {
  auto& spec = out_.load("probes: [{name: p, at: store, aggregate: {n: count()}, report: {}}]");
  spec.results.probes[0].rates_used = {64};
  spec.results.probes[0].findings = {{.message = "early"}};
  spec.results.is_partial = true;
  out_.gatherer().write_snapshot({.specs = {spec.results}});
  spec.results.probes[0].lost = 6;
  spec.results.probes[0].findings = {{.message = "last"}};
  const PerfettoTrace trace(
      out_.finish({.skipped = {{abi::Outcome::NoPtx, "gemm", "", 2}}, .gaps = {"a crash"}}));
  EXPECT_EQ(trace.on("Results/Summary").at(0).arguments.at("lost"), "6");
  EXPECT_EQ(trace.on("Results/Summary").at(0).arguments.at("complete"), "false");
  EXPECT_THAT(trace.on("Results/Probes").at(0).name, HasSubstr("sampled 1 in 64"));
  EXPECT_EQ(trace.on("Results/Skipped").at(0).arguments.at("reason"), "no_ptx");
  EXPECT_EQ(trace.on("Results/Gaps").at(0).name, "a crash");
  EXPECT_EQ(trace.shown_on("Results/Findings"), Lines{"last 0..1"});
}

}  // namespace
}  // namespace ptxprobe::test
