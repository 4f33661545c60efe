// The totals of host events, and the map of allocations.
#include "results/host/host_summary.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <tuple>

namespace ptxprobe {
namespace {

using abi::HostEvent;
using abi::HostKind;

const collector::Origin kProcess{.pid = 7};

HostEvent memory(HostKind kind, uint64_t address, uint64_t bytes, uint64_t launch) {
  return {.kind = kind,
          .launch = launch,
          .bytes = bytes,
          .address = address,
          .memory = abi::MemoryKind::Device};
}

TEST(IntervalUnion, IsTheSizeOfTheUnion) {
  std::mt19937 random(1);
  std::vector<bool> covered(100'000);
  IntervalUnion time;
  for (int i = 0; i < 5000; ++i) {
    const uint64_t begin = random() % (covered.size() - 50);
    const uint64_t end = begin + random() % 50;
    std::fill(covered.begin() + begin, covered.begin() + end, true);
    time.add(begin, end);
  }
  EXPECT_EQ(time.total(), std::ranges::count(covered, true));
  EXPECT_TRUE(time.is_exact());
}

TEST(IntervalUnion, SaysWhenItHasHadToEstimate) {
  constexpr uint64_t kCount = 4 * IntervalUnion::kMostIntervals;
  IntervalUnion time;
  for (uint64_t i = 1; i <= kCount; ++i) time.add(10 * i, 10 * i + 3);
  EXPECT_EQ(time.total(), 3 * kCount);
  IntervalUnion late = time;
  time.add(0, 10 * kCount + 10);
  EXPECT_EQ(time.total(), 10 * kCount + 10);
  EXPECT_TRUE(time.is_exact());
  late.add(14, 16);
  EXPECT_FALSE(late.is_exact());
}

TEST(HostSummary, GivesEachMomentToOnePart) {
  HostSummary summary;
  summary.add(kProcess, {.begin = 100, .end = 110, .gpu_begin = 115, .gpu_end = 150, .name = "a"});
  summary.add(kProcess, {.begin = 112, .end = 120, .gpu_begin = 130, .gpu_end = 160, .name = "b"});
  summary.add(kProcess, {.kind = HostKind::Copy,
                         .begin = 140,
                         .end = 141,
                         .gpu_begin = 155,
                         .gpu_end = 175,
                         .bytes = 40});
  summary.add(kProcess, {.kind = HostKind::Wait, .begin = 141, .end = 200});
  const HostTotals totals = summary.totals();
  const TimeSpent& spent = totals.devices.at(0);
  EXPECT_EQ(std::tie(spent.span, spent.kernels, spent.transfers, spent.launch_overhead, spent.idle),
            std::make_tuple(100U, 45U, 15U, 13U, 27U));
  EXPECT_EQ(totals.kernels.at(0).kernel, "a");
  EXPECT_DOUBLE_EQ(totals.transfers.at(0).rate(), 2e9);
  EXPECT_EQ(totals.waits.host_time, 59U);
}

TEST(HostSummary, GivesTheKernelTimeThatWasProbed) {
  HostSummary summary;
  summary.add(kProcess, {.begin = 1, .end = 2, .name = "untimed"});
  EXPECT_FALSE(summary.totals().kernel_time());
  summary.add(kProcess, {.gpu_begin = 10, .gpu_end = 40, .name = "a", .was_probed = true});
  summary.add(kProcess, {.gpu_begin = 40, .gpu_end = 45, .name = "a"});
  summary.add(kProcess, {.gpu_begin = 50, .gpu_end = 57, .name = "b"});
  summary.add(kProcess, {.kind = HostKind::Copy, .gpu_begin = 60, .gpu_end = 90});
  const HostTotals::KernelTime time = summary.totals().kernel_time().value();
  EXPECT_EQ(std::tie(time.probed, time.total), std::make_tuple(30U, 42U));
}

TEST(HostSummary, KeepsOuterPhasesWhenThereAreTooManyPaths) {
  constexpr uint64_t kSteps = HostSummary::kMostPhases + 99;
  HostSummary summary;
  for (uint64_t i = 0; i < kSteps; ++i) {
    const std::string path = "train/step " + std::to_string(i);
    summary.add(kProcess, {.begin = i, .end = i + 1, .name = "k", .phase = path});
    summary.add(kProcess, {.kind = HostKind::Phase, .begin = i, .end = i + 1, .phase = path});
  }
  summary.add(kProcess, {.kind = HostKind::Phase, .end = kSteps, .phase = "train"});
  const HostTotals totals = summary.totals();
  EXPECT_EQ(totals.phases.size(), HostSummary::kMostPhases);
  EXPECT_EQ(totals.ranges_left_out, 100U);
  EXPECT_EQ(totals.phases[0].launches, kSteps);
  EXPECT_EQ(totals.phases[0].share, 1.0);
  EXPECT_EQ(totals.phases[3].path, "train/step 2");
}

TEST(HostSummary, MakesNoPhaseOfWhatPrecedesASlash) {
  HostSummary summary;
  summary.add(kProcess, {.kind = HostKind::Phase, .end = 5, .phase = "read /data/a"});
  ASSERT_EQ(summary.totals().phases.size(), 1U);
  EXPECT_EQ(summary.totals().phases[0].path, "read /data/a");
}

TEST(Allocations, AnAddressMeansWhatItDidAtTheLaunch) {
  Allocations allocations;
  allocations.apply(kProcess, memory(HostKind::Allocate, 1000, 500, 0));
  allocations.apply(kProcess, memory(HostKind::Free, 1000, 500, 2));
  allocations.apply(kProcess, memory(HostKind::Allocate, 1100, 300, 3));
  allocations.apply(kProcess, memory(HostKind::Allocate, 1000, 200, 5));  // Its free was not seen.
  const auto number_at = [&](uint64_t address, uint64_t launch) {
    return allocations.find(kProcess, address, launch).value_or(Allocation{}).number;
  };
  EXPECT_EQ(number_at(1150, 1), 1U);
  EXPECT_EQ(number_at(1150, 2), 0U);
  EXPECT_EQ(number_at(1150, 4), 2U);
  EXPECT_EQ(number_at(1150, 5), 3U);
  EXPECT_EQ(number_at(1499, 0), 1U);
  EXPECT_EQ(number_at(1500, 0), 0U);
  EXPECT_EQ(number_at(999, 0), 0U);
  EXPECT_EQ(number_at(1300, 5), 0U);
  EXPECT_FALSE(allocations.find({.pid = 8}, 1150, 1));
}

}  // namespace
}  // namespace ptxprobe
