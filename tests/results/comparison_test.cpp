// What `diff` makes of two runs.
#include "results/diff/comparison.h"

#include <gmock/gmock.h>

#include <random>

namespace ptxprobe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using KernelVerdict = KernelChange::Verdict;

struct Launches {
  std::string kernel;
  int count = 1;
  uint64_t microseconds = 0;  ///< 0: not timed.
  uint32_t blocks = 1;
  bool was_probed = false;
};

RunDigest run_of(const std::vector<Launches>& all) {
  RunDigest run;
  for (const Launches& own : all) {
    const abi::HostEvent event{.gpu_end = own.microseconds * 1000,
                               .grid = {own.blocks, 1, 1},
                               .was_probed = own.was_probed};
    for (int i = 0; i < own.count; ++i) run.kernels[own.kernel].add(event);
  }
  return run;
}

TEST(Comparison, FailsOnlyAboveThePercentage) {
  const Comparison change(run_of({{"a", 10, 100}, {"b", 10, 500}, {"c", 10, 50}}),
                          run_of({{"a", 10, 110}, {"b", 10, 250}, {"c", 10, 50}}));
  ASSERT_EQ(change.kernels.size(), 3U);
  EXPECT_EQ(change.kernels[0].verdict, KernelVerdict::Faster);
  EXPECT_EQ(change.kernels[0].growth(), -0.5);
  EXPECT_EQ(change.kernels[1].after.total, 1'100'000);
  EXPECT_EQ(change.kernels[2].verdict, KernelVerdict::Same);
  EXPECT_THAT(change.failures(0.09), ElementsAre("the GPU time of a grew by 10.0%"));
  EXPECT_THAT(change.failures(0.11), IsEmpty());
}

TEST(Comparison, SeesMoreLaunchesAndASlowMinority) {
  const RunDigest before = run_of({{"a", 1000, 100}});
  EXPECT_THAT(Comparison(before, run_of({{"a", 2000, 100}})).failures(0.5),
              ElementsAre(HasSubstr("100.0%")));
  EXPECT_THAT(Comparison(before, run_of({{"a", 900, 100}, {"a", 100, 300}})).failures(0.1),
              ElementsAre(HasSubstr("20.0%")));
}

TEST(Comparison, ALaunchOfAnotherShapeIsNoOutlier) {
  const Comparison change(run_of({{"a", 50, 10}, {"a", 1, 5000, 64}}),
                          run_of({{"a", 50, 10}, {"a", 1, 10500, 64}}));
  EXPECT_THAT(change.failures(0.5), ElementsAre(HasSubstr("100.0%")));
}

TEST(Comparison, NoiseAndOutliersDoNotFail) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto noisy = [&](uint64_t first) {
    std::vector<Launches> all = {{"a", 1, first}};
    for (int i = 0; i < 30; ++i) all.push_back({"a", 1, 160 + random() % 80});
    return run_of(all);
  };
  int failures = 0;
  for (int i = 0; i < 100; ++i)
    failures += Comparison(noisy(200), noisy(90'000)).failures(0).empty() ? 0 : 1;
  EXPECT_LE(failures, 1);
  EXPECT_THAT(Comparison(run_of({{"tiny", 1000, 3}}), run_of({{"tiny", 1000, 4}})).failures(0),
              IsEmpty());
}

TEST(Comparison, LeavesTheTimeOfProbesOut) {
  const RunDigest before = run_of({{"a", 10, 100}});
  const Comparison some(before, run_of({{"a", 4, 100}, {"a", 3, 900, 1, true}, {"a", 3, 0}}));
  EXPECT_EQ(some.kernels.at(0).growth(), 0);
  EXPECT_THAT(Comparison(run_of({{"a", 10, 900, 1, true}}), before).failures(1),
              ElementsAre(HasSubstr("only with probes")));
}

TEST(Comparison, GivesNoAllClearWithoutTheFacts) {
  const RunDigest timed = run_of({{"a", 10, 100}});
  EXPECT_THAT(Comparison(timed, run_of({{"a", 10, 0}})).failures(1),
              ElementsAre(HasSubstr("not timed")));
  EXPECT_THAT(Comparison(timed, {}).failures(1), ElementsAre(HasSubstr("--host-trace")));
  RunDigest cut = run_of({{"a", 5, 100}});
  cut.gaps = {"it is cut short"};
  EXPECT_THAT(Comparison(timed, cut).failures(1), ElementsAre(HasSubstr("gaps")));
}

TEST(Comparison, FollowsRenamedKernels) {
  const Comparison change(
      run_of({{"tile<16>", 5, 100}, {"fused_add_3", 5, 100}, {"conv2", 5, 100}}),
      run_of({{"tile<32>", 5, 400}, {"fused_add_7", 5, 100}, {"conv3", 5, 200}}));
  std::map<std::string, std::string> earlier;
  for (const KernelChange& each : change.kernels) earlier[each.kernel] = each.earlier_name;
  EXPECT_EQ(
      earlier,
      (decltype(earlier){
          {"tile<32>", "tile<16>"}, {"fused_add_7", "fused_add_3"}, {"conv2", ""}, {"conv3", ""}}));
  EXPECT_THAT(change.failures(0.5),
              ElementsAre(HasSubstr("tile<32> grew by 300.0%"), HasSubstr("new kernels take")));
}

TEST(Comparison, SetsANewKernelAgainstTheWholeRun) {
  const Comparison change(run_of({{"a", 10, 100}}), run_of({{"a", 10, 100}, {"b", 10, 20}}));
  EXPECT_THAT(change.failures(0.25), IsEmpty());
  EXPECT_THAT(change.failures(0.15), ElementsAre(HasSubstr("new kernels take")));
}

TEST(Comparison, PairsFindingsThoughTheirLinesMove) {
  using enum FindingChange::Verdict;
  const auto found = [](const char* probe, const char* kernel, uint64_t line) {
    return RunDigest::Found{probe, {.file = "k.cu", .line = line, .kernel = kernel}};
  };
  const RunDigest before{
      .findings = {found("p", "a", 10), found("p", "a", 20), found("p", "moved", 30),
                   found("p", "skipped", 40), found("not run", "a", 50), found("cut", "a", 60)},
      .probes = {"p", "not run", "cut"}};
  const RunDigest after{
      .findings = {found("p", "moved", 33), found("p", "a", 20), found("p", "b", 70)},
      .probes = {"p", "cut"},
      .partial_probes = {"cut"},
      .skipped_kernels = {"skipped"}};
  std::map<uint64_t, FindingChange::Verdict> by_line;
  for (const FindingChange& each : Comparison(before, after).findings)
    by_line[each.finding.location.line] = each.verdict;
  EXPECT_EQ(by_line, (decltype(by_line){{10, Gone},
                                        {20, Remains},
                                        {33, Remains},
                                        {40, Unknown},
                                        {50, Unknown},
                                        {60, Unknown},
                                        {70, New}}));
}

}  // namespace
}  // namespace ptxprobe
