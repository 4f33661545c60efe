// Counts of a warp's passes: wherever their stripes are kept, and in and near the usual cases.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

constexpr uint64_t kBlocks = 2;

/// A `not` for each of `count` guards, the n-th of which holds in the threads below n % 64.
std::string guarded_instructions(uint64_t count) {
  std::string body;
  for (uint64_t n = 0; n < count; ++n)
    body += fmt::format("setp.lt.u32 %p, %t, {}; @%p not.b32 %x0, %t;\n", n % 64);
  return body;
}

/// By line, how often a block ran the instructions that the probe counts.
std::vector<uint64_t> by_line(const Observation& run, const std::string& probe,
                              const std::string& column) {
  std::map<uint64_t, uint64_t> totals;
  for (const test::Row& row : run.aggregates) {
    if (row.probe == probe) totals[row.key.at("ptx_line")] = row.values.at(column);
  }
  std::vector<uint64_t> each;
  each.reserve(totals.size());
  for (const auto& [line, total] : totals) each.push_back(total / kBlocks);
  return each;
}

// 110 in a loop overflow the registers, and 1,100 outside it the bits. The second warp has 13
// lanes, and so lacks most of those that keep counters.
TEST(Stripes, CountGuardedInstructionsInRegistersBitsAndMemory) {
  constexpr uint64_t kTrips = 3;
  for (const auto& [in_loop, after] :
       {std::pair<uint64_t, uint64_t>{3, 2}, {20, 70}, {110, 1100}}) {
    const std::string body = fmt::format(
        "mov.u32 %i, 0;\nagain:\n{} add.u32 %i, %i, 1; setp.lt.u32 %p, %i, {}; @%p bra again;\n{}",
        guarded_instructions(in_loop), kTrips, guarded_instructions(after));
    const Observation run = Experiment(kernel_of(body, 45)).run_probed(R"(probes:
  - {name: a, at: instruction, when: mnemonic == "not", level: warp, by: ptx_line, aggregate: {n: count()}}
  - {name: b, at: instruction, when: mnemonic == "not", level: warp, by: ptx_line, aggregate: {n: sum(2)}}
  - {name: other, at: instruction, when: mnemonic == "add", level: warp, aggregate: {n: count()}})");
    std::vector<uint64_t> expected;
    for (const auto& [count, trips] : {std::pair{in_loop, kTrips}, {after, 1}}) {
      for (uint64_t n = 0; n < count; ++n) {
        if (n % 64 != 0) expected.push_back(trips * (n % 64 > 32 ? 2 : 1));
      }
    }
    EXPECT_EQ(by_line(run, "a", "n"), expected) << in_loop;
    for (uint64_t& count : expected) count *= 2;
    EXPECT_EQ(by_line(run, "b", "n"), expected) << in_loop;
    EXPECT_EQ(run.total("other", "n"), kBlocks * 2 * kTrips) << in_loop;
  }
}

TEST(Stripes, AreSharedByProbesThatEachKeepTheirOwnRate) {
  const Experiment experiment(kernel_of(guarded_instructions(40), 45));
  const std::array names = {"a", "b", "c"};
  std::string spec = "probes:";
  for (const char* name : names) {
    spec += fmt::format(R"(
  - {{name: {}, at: instruction, when: mnemonic == "not", level: warp, aggregate: {{n: count()}}}})",
                        name);
  }
  for (const std::string rare : names) {
    std::vector<std::string> command = experiment.probed_command(spec, {});
    const std::string ptxprobe = command.front();
    command.insert(
        std::ranges::find(command, "--") + 1,
        {"sh", "-c", R"("$0" ctl $$ sample )" + rare + R"( 1000000 >&2 && exec "$@")", ptxprobe});
    const Observation run = experiment.observe(test::run(command, experiment.subject_options()));
    for (const char* name : names)
      EXPECT_EQ(run.total(name, "n"), name == rare ? 0 : kBlocks * (39 + 7)) << name << rare;
  }
}

// The stand-in lets the sides of a branch go on apart, so several lanes note one counter.
TEST(Stripes, CollectTheCountsOfBranchesAsNaiveCodeDoes) {
  std::string body = "mov.u32 %i, 0;\nagain:\n";
  for (uint32_t n = 0; n < 24; ++n) {
    body += fmt::format(R"(add.u32 %u, %lane, %i; and.b32 %u, %u, {1}; setp.eq.u32 %p, %u, 0;
      @%p bra else{0};
      not.b32 %x0, %t; bra met{0};
    else{0}:
      neg.s32 %x0, %t;
    met{0}:
      {2}
    )",
                        n, (n * 5) % 37, n % 3 == 2 || on_real_gpu() ? "bar.sync 0;" : "");
    if (n == 11) body += "add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 3; @%p bra again;\n";
  }
  expect_as_naive(kernel_of(body, 45), R"(
  - {name: p, at: instruction, when: 'mnemonic in ("not", "neg", "and")', level: warp, by: ptx_line,
     aggregate: {n: count()}}
  - {name: splits, at: branch, level: warp, by: ptx_line,
     aggregate: {n: count(), split: sum(divergent), most: max(divergent)}}
)",
                  3 * 24 - 1 + 25);  // No lane comes to the first `not`.
}

TEST(Stripes, ShareACounterOnlyWhileTheGuardIsTheSame) {
  const Observation run = Experiment(kernel_of(R"(
      setp.lt.u32 %p, %t, 32; @%p not.b32 %x0, %t;
      @%p not.b32 %x0, %t;
      @!%p not.b32 %x0, %t;
      @%p setp.lt.u32 %p, %t, 0; @!%p not.b32 %x0, %t;
      bar.sync 0; @!%p not.b32 %x0, %t;
    )",
                                               96))
                              .run_probed(R"(probes:
  - {name: p, at: instruction, when: mnemonic == "not", level: warp, by: ptx_line, aggregate: {n: count()}})");
  EXPECT_EQ(by_line(run, "p", "n"), (std::vector<uint64_t>{1, 1, 2, 3, 3}));
}

// Each line sets %i to an index of words. Only the first two are usual.
TEST(Stripes, TellCoalescedAccessesFromThoseThatNearlyAre) {
  std::string body;
  for (const char* index : {
           "mov.u32 %i, %lane;",
           "and.b32 %u, %lane, 24; mad.lo.u32 %i, %u, 3, %lane;",
           "add.u32 %i, %lane, 1;",
           "and.b32 %i, %lane, 7;",
           "and.b32 %i, %lane, 15;",
           "setp.eq.u32 %p, %lane, 31; selp.u32 %i, 32, %lane, %p;",
           "setp.eq.u32 %p, %lane, 0; add.u32 %i, %lane, 8; selp.u32 %i, 0, %i, %p;",
           "shr.u32 %u, %lane, 4; add.u32 %i, %lane, %u;",
       })
    body += fmt::format("{} mad.wide.u32 %a, %i, 4, %in; ld.global.u32 %x0, [%a];\n", index);
  body += "setp.lt.u32 %p, %lane, 24; mad.wide.u32 %a, %lane, 4, %in; @%p ld.global.u32 %x0, [%a];";
  const Observation run = Experiment(kernel_of(body, 32)).run_probed(R"(probes:
  - {name: p, at: load, when: space == "global", level: warp, by: ptx_line,
     aggregate: {used: sum(sectors), needed: sum(sectors_needed), mean: avg(sectors), most: max(sectors)}})");
  EXPECT_EQ(by_line(run, "p", "used"), (std::vector<uint64_t>{4, 4, 5, 1, 2, 5, 5, 5, 3}));
  EXPECT_EQ(by_line(run, "p", "needed"), (std::vector<uint64_t>{4, 4, 4, 1, 2, 4, 4, 4, 3}));
}

// Past a few steps, those at one point share a copy of their snippet.
TEST(Stripes, RunEachUnusualStepOfManyWithItsOwnAddressAndGuard) {
  std::string body;
  std::vector<uint64_t> expected;
  for (uint64_t n = 0; n < 60; ++n) {
    const uint64_t stride = 1 + n % 5;  // In words.
    const uint64_t lanes = n % 4 == 0 ? 32 : n % 33;
    body += fmt::format(
        "mad.wide.u32 %a, %lane, {}, %in; setp.lt.u32 %p, %lane, {}; {} ld.global.u32 %x0, [%a];\n",
        4 * stride, lanes, n % 8 == 0 ? "" : "@%p");
    if (lanes != 0) expected.push_back((lanes - 1) * stride / 8 + 1);
  }
  const Observation run = Experiment(kernel_of(body, 32)).run_probed(R"(probes:
  - {name: p, at: load, when: space == "global", level: warp, by: ptx_line, aggregate: {used: sum(sectors)}})");
  EXPECT_EQ(by_line(run, "p", "used"), expected);
}

// Only 1,024 accesses are tested. Those on both sides of that limit have one pattern.
TEST(Stripes, CountAccessesPastTheLastTestedOne) {
  constexpr uint64_t kSites = 1030;
  std::string body = "mad.wide.u32 %a, %lane, 4, %in;\n";
  for (uint64_t n = 0; n < kSites; ++n) body += "ld.global.u32 %x0, [%a];\n";
  const Observation run = Experiment(kernel_of(body, 32)).run_probed(R"(probes:
  - {name: p, at: load, when: space == "global", level: warp, aggregate: {used: sum(sectors)}})");
  EXPECT_EQ(run.total("p", "used"), kBlocks * kSites * 4);
}

// Usual and unusual passes of one site meet in one row.
TEST(Stripes, AddUsualAndUnusualPassesAsNaiveCodeDoes) {
  expect_as_naive(kernel_of(R"(
      mov.u32 %u, 0;
    again:
      mul.lo.u32 %i, %lane, %u;
      mad.wide.u32 %a, %i, 4, %in; ld.global.u32 %x0, [%a];
      mad.wide.u32 %a, %i, 1, %in; ld.global.u8 %x0, [%a];
      mad.lo.u32 %s, %i, 4, %tile; st.shared.u32 [%s], %i; bar.sync 0;
      ld.shared.u32 %x0, [%s]; bar.sync 0;
      mad.lo.u32 %s, %i, 8, %tile; ld.shared.v2.u32 {%x0, %x1}, [%s]; bar.sync 0;
      mad.lo.u32 %s, %i, 16, %tile; ld.shared.v4.u32 {%x0, %x1, %x2, %x3}, [%s]; bar.sync 0;
      mad.lo.u32 %s, %i, 4, %tile; setp.lt.u32 %p, %t, 20; @%p ld.shared.u32 %x0, [%s];
      setp.lt.u32 %p, %i, 40; @%p bra met;
      ld.shared.u32 %x0, [%s];
    met:
      bar.sync 0;
      add.u32 %u, %u, 1; setp.lt.u32 %p, %u, 5; @%p bra again;
    )",
                            77),
                  R"(
  - {name: sectors, at: memory, when: 'space == "global"', level: warp, by: ptx_line,
     aggregate: {n: count(), used: sum(sectors), mean: avg(sectors_needed), least: min(sectors)}}
  - {name: good, at: memory, when: 'space == "global" && sectors <= 4', level: warp, aggregate: {n: count()}}
  - {name: banks, at: memory, when: 'space == "shared"', level: warp, by: ptx_line,
     aggregate: {n: count(), conflicts: sum(bank_conflicts), worst: max(bank_conflicts)}}
  - {name: splits, at: branch, level: warp, by: ptx_line, aggregate: {n: count(), split: sum(divergent)}}
)",
                  2 + 1 + 6 + 2);
}

}  // namespace
}  // namespace ptxprobe::oracle
