// Records that neighbouring sites write as one bundle: in line, and by a call.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

using Options = std::vector<std::string>;

/// With 1 KiB, few bundles find room in line, and some must be split.
const std::vector<Options> kRings = {{}, {"--ring-size", "1024"}};

/// A warp of 32 lanes, and one with too few to keep a word each.
constexpr uint32_t kThreads = 34;

/// No lane takes it, but the code after it must allow for any lanes.
constexpr const char* kMayDiverge = "setp.eq.u32 %p, %t, 99; @%p bra met; mov.u32 %u, 0; met:";

/// Its loads are a constant apart, under guards that differ, until their base is overwritten.
std::string shifted_loads(const std::string& pattern) {
  return pattern + R"(
    mad.wide.u32 %a, %i, 4, %in; setp.lt.u32 %p, %lane, 9;
    @%p ld.global.u32 %x0, [%a+64]; ld.global.u32 %x1, [%a+4];
    add.s64 %b, %a, 32; @!%p ld.global.u32 %x2, [%b+-32];
    @%p add.s64 %a, %a, 8; ld.global.u32 %x3, [%a+4];
    add.s64 %a, %a, 12; ld.global.u32 %x3, [%a]; bar.warp.sync -1;
  )";
}

/// Each event's site, thread and captures. Addresses count from the lowest.
Lines events_of(const Observation& observation) {
  uint64_t lowest = UINT64_MAX;
  for (const test::Event& event : observation.events)
    lowest = std::min(lowest, event.fields.value("addr", lowest));
  Lines lines;
  for (test::Event event : observation.events) {
    if (event.fields.contains("addr")) event.fields["addr"] = event.u64("addr") - lowest;
    lines.push_back(fmt::format("{} {} {}", event.site, event.thread(64), event.fields.dump()));
  }
  return lines;
}

void expect_events_as_naive(Workload workload, const std::string& probe, size_t count) {
  const std::string spec = "probes: [{" + probe + "}]";
  for (const char* target : {"sm_75", "sm_80"}) {  // The first has no `redux`.
    workload.ptx.replace(workload.ptx.find("sm_"), 5, target);
    const Experiment experiment(workload);
    const Lines naive = events_of(experiment.run_probed(spec, {"--naive"}));
    EXPECT_EQ(naive.size(), count) << probe;
    for (const Options& options : kRings) {
      const Observation tuned = experiment.run_probed(spec, options);
      EXPECT_TRUE(same_lines(naive, events_of(tuned))) << probe << target;
      EXPECT_EQ(tuned.summary.delivered, count);
      EXPECT_EQ(tuned.summary.lost, 0U);
    }
  }
}

Workload kernel_of_shifted_loads(std::string body, uint32_t threads = kThreads) {
  for (const char* pattern : kPatterns) body += shifted_loads(pattern);
  return kernel_of(body, threads);
}

TEST(Bundles, HaveTheTrueEvents) {
  for (const Options& options : kRings) {
    for (const Workload& workload :
         {kernel_of_shifted_loads(""), kernel_of_shifted_loads(kMayDiverge),
          with_reqntid(kernel_of_shifted_loads("", 64))})
      expect_exact_events(Experiment(workload), {"load"}, options);
  }
}

TEST(Bundles, OfAddressesAloneOrOfNothingAreAsNaiveRecords) {
  const Workload workload = kernel_of_shifted_loads(kMayDiverge);
  const std::string loads = R"(at: load, when: 'space == "global"', )";
  const size_t passes = 2 * kPatterns.size();
  expect_events_as_naive(workload, loads + "capture: [addr]", passes * 4 * kThreads);
  expect_events_as_naive(workload, loads + "capture: [size]", passes * 4 * kThreads);
  // The second warp has no lane for the third load.
  expect_events_as_naive(workload, loads + "level: warp, capture: [addr, lane]", passes * (5 + 4));
}

TEST(Bundles, KeepAllBitsOfWordsThatCrossOrWrapTheirLowHalf) {
  expect_events_as_naive(
      kernel_of(kMayDiverge + std::string("ld.global.u32 %x0, [%in];"), kThreads), R"(
      at: load, when: 'space == "global"', capture: {
        falls: 5 - lane, carries: lane + 0xFFFFFFFD, wraps: '(lane + 0xFFFFFFFD) & 0xFFFFFFFF',
        far: lane << 40, squares: 'lane * lane * 0x100000001', ratio: lane / 3.0, same: ntid.x})",
      2 * kThreads);
}

// PTX allows gaps in %smid, so a slot's number may be past the last ring.
TEST(Bundles, StayInOrderFromASlotPastTheLastRing) {
  constexpr uint32_t kWarps = 4;
  constexpr uint32_t kTrips = 64;
  Experiment experiment(kernel_of(fmt::format(R"(
    mov.u32 %u, 0;
  again:
    mad.wide.u32 %a, %u, 4, %in; ld.global.u32 %x0, [%a];
    add.u32 %u, %u, 1; setp.lt.u32 %p, %u, {}; @%p bra again;)",
                                              kTrips),
                                  kWarps * 32));
  experiment.environment = {"PTXPROBE_STANDIN_MIGRATE=0", "PTXPROBE_STANDIN_SMS=1",
                            "PTXPROBE_STANDIN_WARP_SLOTS=2"};
  const Observation run =
      experiment.run_probed(R"(probes: [{at: load, when: 'space == "global"', capture: [addr]}])",
                            {"--ring-size", "1024"});
  std::map<uint64_t, std::vector<uint64_t>> by_thread;
  for (const test::Event& event : run.events)
    by_thread[event.thread(kWarps * 32)].push_back(event.u64("addr"));
  ASSERT_EQ(by_thread.size(), 2 * kWarps * 32);
  for (const auto& [thread, addresses] : by_thread) {
    ASSERT_EQ(addresses.size(), kTrips) << thread;
    if (on_real_gpu()) continue;  // It may preempt a warp.
    ASSERT_TRUE(std::ranges::is_sorted(addresses)) << thread;
  }
}

TEST(Bundles, TakeMoreAddressesThatAreAConstantApart) {
  const auto bundles = [](const std::string& between) {
    std::string body = "mad.wide.u32 %a, %lane, 4, %in;";
    for (int i = 0; i < 16; ++i)
      body += fmt::format("{} ld.global.u32 %x0, [%a+{}];\n", between, 32 * i);
    return calls_in_twin(kernel_of(body, 32),
                         R"(probes: [{at: load, when: 'space == "global"', capture: [addr]}])",
                         "emit_bundle");
  };
  EXPECT_EQ(bundles(""), 1);
  EXPECT_EQ(bundles("xor.b64 %a, %a, 4;"), 2);
}

}  // namespace
}  // namespace ptxprobe::oracle
