// Each shortcut of the tuned code, where it applies and where it only seems to.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

constexpr const char* kAccessProbes = R"(
  - {name: sectors, at: memory, when: 'space == "global"', level: warp, by: ptx_line,
     aggregate: {n: count(), used: sum(sectors), needed: sum(sectors_needed)}}
  - {name: banks, at: memory, when: 'space == "shared"', level: warp, by: ptx_line,
     aggregate: {conflicts: sum(bank_conflicts), worst: max(bank_conflicts)}}
)";

// The last warp has 13 lanes, and so lacks some of those that hold counters.
TEST(Tuning, CountsSectorsAndConflictsOfEachPatternAsNaiveCodeDoes) {
  std::string body = "setp.ne.u32 %p, %lane, 5;\n";
  for (const char* pattern : kPatterns) {
    body += fmt::format(R"({}
      mad.wide.u32 %a, %i, 4, %in; ld.global.u32 %x0, [%a];
      mad.wide.u32 %a, %i, 16, %in; @%p ld.global.v4.u32 {{%x0, %x1, %x2, %x3}}, [%a];
      mad.lo.u32 %s, %i, 4, %tile; st.shared.u32 [%s], %i;
      mad.lo.u32 %s, %i, 8, %tile; @%p ld.shared.v2.u32 {{%x0, %x1}}, [%s];
      mad.lo.u32 %s, %i, 16, %tile; ld.shared.v4.u32 {{%x0, %x1, %x2, %x3}}, [%s];
      st.shared.v4.u32 [%s], {{%i, %i, %i, %i}};
    )",
                        pattern);
  }
  expect_as_naive(kernel_of(body, 45), kAccessProbes, 6 * kPatterns.size());
  expect_as_naive(with_reqntid(kernel_of(body, 64)), kAccessProbes, 6 * kPatterns.size());
}

TEST(Tuning, SharesCountersOnlyBetweenAccessesOfOnePattern) {
  const Experiment experiment(kernel_of(R"(
      mad.wide.u32 %a, %lane, 4, %in; add.s64 %b, %a, 36; mad.lo.u32 %s, %lane, 4, %tile;
      ld.global.u32 %x0, [%a];
      ld.global.u32 %x0, [%a+64];
      ld.global.u32 %x0, [%a+4];
      ld.global.u32 %x0, [%b];
      ld.global.u32 %x0, [%b+28];
      mad.wide.u32 %a, %lane, 32, %in;
      ld.global.u32 %x0, [%a];
      ld.shared.u32 %x0, [%s];
      ld.shared.u32 %x0, [%s+20];
      mad.lo.u32 %s, %lane, 16, %tile;
      ld.shared.u32 %x0, [%s];
      setp.ne.u32 %p, %lane, 0; @%p add.u32 %s, %s, 112;
      ld.shared.u32 %x0, [%s];
    )",
                                        32));
  const Observation run = experiment.run_probed(std::string("probes:") + kAccessProbes);
  std::map<uint64_t, uint64_t> by_line;
  for (const test::Row& row : run.aggregates) {
    by_line[row.key.at("ptx_line")] = row.values.at(row.probe == "banks" ? "conflicts" : "used");
  }
  std::vector<uint64_t> per_warp;
  per_warp.reserve(by_line.size());
  for (const auto& [line, total] : by_line) per_warp.push_back(total / 2);
  // In the last, lane 0 joins the four lanes that have moved to bank 0.
  EXPECT_EQ(per_warp, (std::vector<uint64_t>{4, 4, 5, 5, 4, 32, 0, 0, 3, 4}));
}

TEST(Tuning, CountsEachInstructionWhereBlocksDoAndDoNotRunTogether) {
  const Workload workload = kernel_of(R"(
      setp.lt.u32 %p, %lane, 7; @%p bra joined;
      xor.b32 %x0, %t, 1;
    joined:
      bar.sync 0;
      or.b32 %x0, %t, 1;
      setp.eq.u32 %p, %t, 3; @%p bra last;
      mov.u32 %i, 0;
    again:
      setp.lt.u32 %p, %lane, 2; @%p bra latch;
      not.b32 %x0, %t;
    latch:
      add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 3; @%p bra again;
      setp.lt.u32 %p, %t, 10; @%p ret;
      neg.s32 %x0, %t;
    last:
      shl.b32 %x0, %t, 1;
    )",
                                      45);
  const Observation run = Experiment(workload).run_probed(
      "probes: [{name: p, at: instruction, by: mnemonic, aggregate: {n: count()}}]");
  std::map<std::string, uint64_t> per_block;
  for (const test::Row& row : run.aggregates) {
    per_block[row.key.at("mnemonic")] = row.values.at("n").get<uint64_t>() / 2;
  }
  const std::map<std::string, uint64_t> expected = {
      {"xor", 45 - 14}, {"bar", 45}, {"or", 45}, {"not", 3 * (44 - 4)},
      {"add", 3 * 44},  {"neg", 35}, {"shl", 36}};
  for (const auto& [mnemonic, count] : expected) EXPECT_EQ(per_block[mnemonic], count) << mnemonic;
}

// Lanes 0 and 1 leave alone, and so must add more fields than there are lanes.
TEST(Tuning, BitFieldsHoldTheCountsOfAWholeWarp) {
  for (const uint64_t loads : {1, 7, 8, 70}) {
    std::string body = "setp.ne.u32 %p, %t, 999;\n";
    for (uint64_t i = 0; i < loads; ++i) {
      for (const char* type : {"u8", "u16", "u32"})
        body += fmt::format("@%p ld.global.{} %x0, [%in];\n", type);
    }
    body += "setp.eq.u32 %p, %t, 0; @%p ret; setp.eq.u32 %p, %t, 1; @%p ret;";
    body += "setp.lt.u32 %p, %t, 40; @%p ld.global.u64 %a, [%in];";
    const Observation run = Experiment(kernel_of(body, 77)).run_probed(R"(probes:
  - {name: lanes, at: load, when: space == "global", by: size, aggregate: {n: count()}}
  - {name: warps, at: load, when: size == 2, level: warp, aggregate: {n: count()}})");
    for (const int size : {1, 2, 4})
      EXPECT_EQ(run.total("lanes", "n", {{"size", size}}), loads * 2 * 77) << loads;
    EXPECT_EQ(run.total("lanes", "n", {{"size", 8}}), 2U * 38) << loads;
    EXPECT_EQ(run.total("warps", "n"), loads * 2 * 3) << loads;
  }
}

// The first warp is whole and the second is not, so each flush is taken.
TEST(Tuning, FlushesCountsInLoopsAndInBitFieldsTogether) {
  const Observation run = Experiment(kernel_of(R"(
      setp.lt.u32 %p, %t, 40; @%p ld.global.u8 %x0, [%in];
      setp.lt.u32 %p, %t, 7; @%p ld.global.u16 %x0, [%in];
      mov.u32 %i, 0;
    again:
      ld.global.u32 %x0, [%in];
      setp.lt.u32 %p, %t, %i; @%p ld.global.u64 %a, [%in];
      add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 36; @%p bra again;
    )",
                                               45))
                              .run_probed(R"(probes:
  - {name: p, at: load, when: space == "global", by: size, aggregate: {n: count()}})");
  for (const auto& [size, count] : {std::pair{1, 40U}, {2, 7U}, {4, 36U * 45}, {8, 35U * 36 / 2}})
    EXPECT_EQ(run.total("p", "n", {{"size", size}}), 2 * count) << size;
}

TEST(Tuning, KeepsAnOuterLoopsProbeOutOfTheInnerLoop) {
  const Workload workload = kernel_of(R"(
      mov.u32 %i, 0;
    outer:
    inner:
      add.u32 %i, %i, 1; and.b32 %u, %i, 3; setp.ne.u32 %p, %u, 0;
      @%p bra inner;
      setp.lt.u32 %p, %i, 8;
      @%p bra outer;
    )",
                                      1);
  const Observation run =
      Experiment(workload).run_probed("probes: [{at: loop, capture: [iteration]}]");
  EXPECT_EQ(run.events.size(), 2U * (2 + 8));
}

// The stand-in brings odd and even lanes together only at the shuffle.
TEST(Tuning, NeitherCountsNorSinksAcrossAPlaceThatJoinsAWarp) {
  if (on_real_gpu()) GTEST_SKIP() << "a GPU may join them earlier";
  const Experiment experiment(kernel_of(R"(
      and.b32 %u, %t, 1; setp.ne.u32 %p, %u, 0; @%p bra met;
      setp.eq.u32 %p, %t, 9999; @%p bra out;
    met:
      ld.global.u32 %x0, [%in];
      shfl.sync.idx.b32 %x1, %t, 0, 31, -1;
      ld.global.u32 %x2, [%in+64];
    out:
    )",
                                        32));
  const Observation run = experiment.run_probed(R"(probes:
  - {name: loads, at: load, level: warp, by: ptx_line, aggregate: {n: count()}}
  - {name: after, at: instruction, when: mnemonic == "shfl", level: warp, capture: [dst]}
  - {name: before, at: instruction, when: mnemonic == "shfl", level: warp, capture: [active_lanes]}
)");
  ASSERT_EQ(run.aggregates.size(), 2U);
  EXPECT_EQ(run.aggregates[0].values.at("n"), 2 * 2);
  EXPECT_EQ(run.aggregates[1].values.at("n"), 2 * 1);
  EXPECT_EQ(std::ranges::count(run.events, "before", &test::Event::probe), 2 * 2);
}

TEST(Tuning, MakesARowsUpdatesAtOnceAsNaiveCodeDoesInTurn) {
  expect_as_naive(kernel_of("ld.global.u32 %x0, [%in];\nld.global.u32 %x0, [%in+4];", 77), R"(
  - {name: p, at: [load, warp.exit], level: warp, by: {odd: warp % 2},
     aggregate: {n: count(), sum: sum(warp), real: sum(f64(warp) / 2), low: min(0 - warp),
                 high: max(ctaid.x + warp)}}
)",
                  2);
}

// Lanes 5 to 20 take part. Their values differ in either half, and in sign.
TEST(Tuning, FindsTheExtremesOfAWarpsIntegers) {
  const Observation run =
      Experiment(
          kernel_of("sub.u32 %u, %lane, 5; setp.lt.u32 %p, %u, 16; @%p ld.global.u32 %x0, [%in];",
                    32))
          .run_probed(R"(probes:
  - name: p
    at: load
    when: space == "global"
    level: warp
    aggregate:
      least: max(warp_min(u64(lane / 8) << 32 | u64(40 - lane)))
      most: max(warp_max(u64(lane / 8) << 32 | u64(40 - lane)))
      below: max(0 - warp_min(i64(lane) - 12))
      above: max(warp_max(i64(lane) - 12))
)");
  EXPECT_EQ(run.total("p", "least"), 40U - 7);
  EXPECT_EQ(run.total("p", "most"), (uint64_t{2} << 32) + 40 - 16);
  EXPECT_EQ(run.total("p", "below"), 12U - 5);
  EXPECT_EQ(run.total("p", "above"), 20U - 12);
}

uint64_t input_of(const std::vector<Memory>& memory) {
  return std::ranges::find(memory, "in.0", &Memory::name)->address;
}

// They fill the small ring many times over, so records take both ways into it.
TEST(Tuning, WritesDenseRecordsInLineAndInOrder) {
  std::string body = "mov.u32 %u, 0; setp.ne.u32 %p, %lane, 5;\nagain:\n";
  for (const char* pattern : kPatterns) {
    body += fmt::format("{} mad.wide.u32 %a, %i, 4, %in; {} ld.global.u32 %x0, [%a];\n", pattern,
                        body.size() % 2 == 0 ? "@%p" : "");
  }
  body += "add.u32 %u, %u, 1; { .reg .pred %more; setp.lt.u32 %more, %u, 4; @%more bra again; }";
  Experiment experiment(kernel_of(body, 45));
  experiment.environment = {"PTXPROBE_STANDIN_MIGRATE=0"};  // Order holds only within a ring.
  const Truth truth = experiment.truth();
  using Addresses = std::map<std::array<uint64_t, 3>, std::vector<uint64_t>>;  // By thread.
  Addresses expected;
  for (const standin::Event& event : truth.events) {
    if (event.kind != "load") continue;
    expected[{event.block, event.warp, event.lane}].push_back(event.address -
                                                              input_of(truth.memory));
  }
  ASSERT_EQ(expected.size(), 2U * 45);

  for (const char* ring : {"2KiB", "64KiB"}) {
    const Observation run = experiment.run_probed(
        "probes: [{name: p, at: load, capture: {addr: addr, wide: addr << 31}}]",
        {"--strict", "--ring-size", ring});
    Addresses reported;
    for (const test::Event& event : run.events) {
      reported[{event.block[0], event.warp, event.lane}].push_back(event.u64("addr") -
                                                                   input_of(run.memory));
      EXPECT_EQ(event.u64("wide"), event.u64("addr") << 31);
    }
    for (auto& [thread, addresses] : expected) {
      if (!on_real_gpu()) break;  // It may preempt a warp.
      std::ranges::sort(addresses);
      std::ranges::sort(reported[thread]);
    }
    EXPECT_EQ(reported, expected) << ring;
  }
}

TEST(Tuning, TestsABlocksTriggersAtOnceAndKeepsRegistersOverTheEmitter) {
  Experiment experiment(kernel_of(R"(
      mad.wide.u32 %a, %t, 4, %in; mad.lo.u32 %s, %t, 16, %tile; add.u32 %u, %t, 100;
      ld.global.u32 %x0, [%a]; ld.global.u32 %x1, [%a+256]; ld.global.u32 %x2, [%a+512];
      bar.sync 0;
      st.shared.u32 [%s], %x0; st.shared.u32 [%s+4], %x1; ld.shared.u32 %x3, [%s+4];
      add.u32 %x3, %x3, %x2; add.u32 %x3, %x3, %u;
      ld.param.u64 %b, [out]; mad.wide.u32 %b, %t, 4, %b; red.global.add.u32 [%b], %x3;
    )",
                                  45));
  experiment.dump_twin();
  const Truth truth = experiment.truth();
  const Observation run = experiment.run_probed(
      R"(probes: [{name: p, at: load, when: 'space == "global" && addr % 12 == 0', capture: [addr]}])");
  EXPECT_TRUE(same_memory(truth.memory, run.memory));
  EXPECT_EQ(run.events.size(), 2U * 45);  // One of each thread's three.

  std::string twin = experiment.dumped_twin();
  twin = twin.substr(twin.find(".entry"));
  EXPECT_NE(twin.find("vote.sync.any"), std::string::npos);
  EXPECT_EQ(twin.find("vote.sync.any"), twin.rfind("vote.sync.any"));
  EXPECT_NE(twin.find("ld.local.b32 %u,"), std::string::npos);
}

}  // namespace
}  // namespace ptxprobe::oracle
