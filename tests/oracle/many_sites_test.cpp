// Kernels with too many sites for a copy of the probe's code at each.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>

#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

/// Each load has its own addresses, and 5 in a row of each 16 have a guard. Lanes part and meet
/// between them.
Workload kernel_of_many_sites(size_t loads) {
  std::string body = "setp.ne.u32 %p, %lane, 5;\n";
  for (size_t i = 0; i < loads; ++i) {
    body += fmt::format("{} mad.wide.u32 %a, %i, 4, %in; {} ld.global.u32 %x0, [%a];\n",
                        kPatterns[i % kPatterns.size()], i % 16 < 5 ? "@%p" : "");
    if (i == loads - 30) body += "@!%p bra met;\n";
    if (i == loads - 15) body += "met: bar.warp.sync -1;\n";
  }
  return kernel_of(body, 45);
}

// A variable keeps each step at its site, so none shares a loop.
TEST(ManySites, CallOnlyTheSnippetsThatCountSectors) {
  const std::string spec = R"(probes:
  - {name: sectors, at: load, when: 'space == "global"', level: warp, aggregate: {n: sum(sectors + one)}}
  - {name: counted, at: load, level: warp, by: ptx_line, aggregate: {n: count()}}
  - {name: keyed, at: load, by: lane, aggregate: {n: count()}}
  - {name: recorded, at: load, when: thread == 3, capture: [addr]}
vars: {one: u32})";
  EXPECT_EQ(calls_in_twin(kernel_of_many_sites(330), spec, "snippet"), 330 - 32);
}

// With counters in memory and in registers, and with a variable. On a GPU, the counts by warp also
// show that lanes meet again after a branch around calls.
TEST(ManySites, CalledSnippetsCountAsNaiveCodeDoes) {
  const std::string probes = R"(
  - {name: sectors, at: load, level: warp, by: ptx_line, aggregate: {used: sum(sectors)}}
  - {name: totals, at: load, level: warp,
     aggregate: {n: count(), used: sum(sectors), needed: sum(sectors_needed), most: max(sectors)}}
  - {name: spread, at: load, set: {seen: seen + sectors}, aggregate: {n: 'lhist(seen, 0, 1024, 256)'}}
  - {name: keyed, at: load, by: {part: lane % 4}, max_keys: 8, aggregate: {n: count()}}
  - {name: ends, at: kernel.exit, aggregate: {seen: sum(seen)}}
vars: {seen: u32}
)";
  expect_as_naive(kernel_of_many_sites(130), probes, 130 + 7);
}

// At the least, a loop ends wherever the guards begin or end.
TEST(ManySites, NeighboursShareACallOfTheEmitter) {
  const std::string spec =
      R"(probes: [{at: load, when: 'space == "global" && thread < 40', capture: [addr]}])";
  EXPECT_EQ(calls_in_twin(kernel_of_many_sites(256), spec, "emit"), 256);
  EXPECT_THAT(calls_in_twin(kernel_of_many_sites(32 + 320), spec, "emit"),
              testing::AllOf(testing::Ge(32 + 320 / 16 * 2), testing::Lt(32 + 320 * 2 / 3)));
}

TEST(ManySites, LoopsCountAsNaiveCodeDoes) {
  const std::string probes = R"(
  - {name: reach, at: load, level: warp, by: ptx_line,
     aggregate: {n: count(), bytes: sum(warp_max(addr) - warp_min(addr)), used: sum(sectors)}}
  - {name: keyed, at: load, when: 'space == "global"', by: {part: addr / 4 % 4, third: ptx_line % 3},
     max_keys: 16, aggregate: {n: count(), last: max(ptx_line)}}
  - {name: spread, at: load, when: 'space == "global"', by: {half: ptx_line % 2},
     aggregate: {n: 'lhist(addr % 256, 0, 256, 64)'}}
)";
  expect_as_naive(kernel_of_many_sites(100), probes, 100 + 12 + 2);
}

TEST(ManySites, LoopsReportTheTrueEvents) {
  expect_exact_events(Experiment(kernel_of_many_sites(270)), {"load"});
}

TEST(ManySites, LoopsKeepAWarpsEventsInOrder) {
  Experiment experiment(kernel_of_many_sites(270));
  experiment.environment = {"PTXPROBE_STANDIN_MIGRATE=0"};  // Order holds only within a ring.
  const Observation run = experiment.run_probed(R"(probes:
  - {name: p, at: load, when: 'space == "global" && thread == 0', capture: [ptx_line]})");
  std::vector<uint64_t> lines;
  for (const test::Event& event : run.events) {
    if (event.block[0] == 0) lines.push_back(event.u64("ptx_line"));
  }
  EXPECT_EQ(lines.size(), 270U);
  if (on_real_gpu()) return;  // It may preempt a warp.
  EXPECT_EQ(std::ranges::adjacent_find(lines, std::greater_equal()), lines.end());
}

}  // namespace
}  // namespace ptxprobe::oracle
