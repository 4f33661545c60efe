// Kernels that are easy to break compute the same bits with a probe at every site. Each scenario
// checks its own results; the tests here add what the probes must have seen.
#include <set>

#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using scenario::kThreads;
using scenario::word;

using Variables = GpuTest;
using Hazards = GpuTest;
using Control = GpuTest;
using Resources = GpuTest;

testing::AssertionResult has_accesses(const Results& results, const std::string& probe,
                                      const Table& expected) {
  return has_events(results, probe, {"thread", "addr", "value"}, expected);
}

/// Thread t reading in[t], for each t below `threads`.
Table own_words(const Probed& run, unsigned threads = kThreads) {
  Table rows;
  for (unsigned t = 0; t < threads; ++t) rows.push_back({t, run.notes.at("in") + 4 * t, word(t)});
  return rows;
}

TEST_F(Variables, AreSharedWithTheHostAcrossLaunches) {
  const Probed run = probe_every_site("variables", 3 * kThreads);
  Table loads;
  Table atomics;
  for (unsigned round = 1; round <= 3; ++round) {
    for (unsigned t = 0; t < kThreads; ++t) {
      loads.push_back({t, run.notes.at("scale"), round});
      loads.push_back({t, run.notes.at("table") + 4 * (t % 16), 100 * round + t % 16});
      loads.push_back({t, run.notes.at("offset"), 7 * round});
      loads.push_back({t, run.notes.at("totals") + 4 * t, 1000 * round + t});
      atomics.push_back({t, run.notes.at("counter"), round});
    }
  }
  EXPECT_TRUE(has_accesses(run, "loads", loads));
  EXPECT_TRUE(has_accesses(run, "atomics", atomics));
  const auto is_const = [](const Event& event) { return event.fields.at("space") == "const"; };
  EXPECT_EQ(std::ranges::count_if(run.events, is_const), 2 * 3 * kThreads);
}

TEST_F(Variables, ConstantsAreReadThroughGenericPointers) {
  const Probed run = probe_every_site("generic_constant", 2 * kThreads);
  Table loads;
  for (unsigned round = 1; round <= 2; ++round) {
    for (unsigned t = 0; t < kThreads; ++t) {
      loads.push_back({t, t % 2 == 0 ? 100 * round + t % 16 : word(t)});
    }
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "value"}, loads));
}

TEST_F(Variables, PrintfStillPrints) {
  const Probed run = probe_every_site("device_printf");
  EXPECT_EQ(run.process.out, "thread 33 read " + std::to_string(word(33)) + ", done\n");
  EXPECT_TRUE(has_accesses(run, "loads", {{33, run.notes.at("in") + 4 * 33, word(33)}}));
}

TEST_F(Variables, SinfFindsItsTable) {
  const Probed run = probe_every_site("large_sines", kThreads, kGlobal);
  EXPECT_EQ(run.events_of("stores").size(), kThreads);
  EXPECT_GT(run.events_of("loads").size(), kThreads) << "the slow path reads a table";
}

TEST_F(Hazards, FusedPairsStayFusedUnderCaptures) {
  const Probed run = probe_every_site("fused_pairs", 3 * kThreads);
  EXPECT_EQ(run.events_of("loads").size(), 3 * 2 * kThreads);
}

TEST_F(Hazards, FusedPairsStayFusedUnderAggregates) {
  const Probed run =
      probe(inline_spec({"{name: all, at: load, aggregate: {bytes: sum(size)}}",
                         "{name: negative, at: load, when: value < 0, aggregate: {n: count()}}"}),
            scenario_command("fused_pairs"));
  EXPECT_EQ(run.value("all", "bytes"), 2 * (4 + 4 + 8) * kThreads);
  EXPECT_EQ(run.value("negative", "n"), 2 * kThreads);
}

TEST_F(Hazards, CarrySurvivesAProbedLoad) {
  const Probed run = probe_every_site("carry_chain");
  EXPECT_TRUE(has_accesses(run, "loads", own_words(run)));
}

TEST_F(Hazards, LoadThatOverwritesItsAddress) {
  const Probed run = probe_every_site("overwritten_address");
  Table loads;
  for (unsigned t = 0; t < kThreads; ++t) {
    loads.push_back({t, run.notes.at("in") + 8 * (t + 1), word(t + 1)});
  }
  EXPECT_TRUE(has_accesses(run, "loads", loads));
}

TEST_F(Hazards, LanesThatAreGuardedOffDoNotFire) {
  const Probed run = probe_every_site("guarded_accesses");
  Table loads;
  Table stores;
  for (unsigned t = 0; t < kThreads; ++t) {
    const bool loaded = t % 3 == 0;
    if (loaded) loads.push_back({t, run.notes.at("in") + 4 * t, word(t)});
    if (!loaded) stores.push_back({t, run.notes.at("out") + 4 * t, t});
    stores.push_back({t, run.notes.at("out") + 4 * (kThreads + t), loaded ? word(t) : t});
  }
  EXPECT_TRUE(has_accesses(run, "loads", loads));
  EXPECT_TRUE(has_accesses(run, "stores", stores));
}

// The driver is the judge of which options stop fusion: the program prints the sum's bits.
TEST_F(Hazards, JitOptionsGiveTheSameRounding) {
  for (const char* option : {"none", "unoptimised", "no_fma", "debug", "no_l1"}) {
    for (const char* assembler : {"auto", "driver"}) {
      SCOPED_TRACE(std::string(option) + ", assembled by " + assembler);
      const Probed run =
          probe(inline_spec({"{name: s, at: store, capture: [value]}"}, {"--assembler", assembler}),
                {program("jit-scenario"), option});
      EXPECT_EQ(run.summary.launches_probed, 1U);
    }
  }
}

TEST_F(Control, DeviceFunctionsAndRecursion) {
  const Probed run = probe_every_site("device_functions");
  Table loads = own_words(run);
  for (unsigned t = 0; t < kThreads; ++t) {
    for (unsigned depth = 1; depth <= t % 4; ++depth) {
      loads.push_back({t, run.notes.at("in") + 4 * depth, word(depth)});
    }
  }
  EXPECT_TRUE(has_accesses(run, "loads", loads));
}

TEST_F(Control, RecursionThatNearlyFillsTheStack) {
  for (const char* assembler : {"auto", "driver"}) {
    SCOPED_TRACE(assembler);
    Words options = every_site();
    options.insert(options.end(), {"--assembler", assembler});
    const Probed run = probe(options, scenario_command("deep_recursion"));
    Table loads;
    for (unsigned t = 0; t < kThreads; ++t) {
      for (unsigned depth = 1; depth <= scenario::kRecursionDepth - t % 2; ++depth) {
        loads.push_back({t, run.notes.at("in") + 4 * depth, word(depth)});
      }
    }
    EXPECT_TRUE(has_accesses(run, "loads", loads));
  }
}

TEST_F(Control, CountsSurviveCallsAndAnExitInACallee) {
  const Words spec = inline_spec({"{name: loads, at: load, aggregate: {n: count()}}",
                                  "{name: stores, at: store, aggregate: {n: count()}}"});
  const Probed calls = probe_only(spec, scenario_command("device_functions"));
  EXPECT_EQ(calls.value("loads", "n"), kThreads + kThreads / 4 * (0 + 1 + 2 + 3));
  const Probed exits = probe_only(spec, scenario_command("exit_in_callee"));
  EXPECT_EQ(exits.value("loads", "n"), kThreads);
  EXPECT_EQ(exits.value("stores", "n"), kThreads / 2);
}

TEST_F(Control, ExitInACalleeIsAKernelExit) {
  const Probed run = probe_every_site("exit_in_callee");
  EXPECT_TRUE(has_accesses(run, "loads", own_words(run)));
  EXPECT_EQ(run.events_of("stores").size(), kThreads / 2);
}

TEST_F(Control, ReturnBeforeABarrier) {
  const Probed run = probe_every_site("return_before_barrier", kThreads, kGlobal);
  EXPECT_TRUE(has_accesses(run, "loads", own_words(run, 40)));
}

TEST_F(Control, ReturnBeforeAFullMaskShuffle) {
  const Probed run = probe_every_site("return_before_shuffle");
  Table loads = own_words(run);
  std::erase_if(loads, [](const auto& row) { return row[0] % 32 >= 20; });
  EXPECT_TRUE(has_accesses(run, "loads", loads));
}

TEST_F(Resources, FullBlockNearItsRegisterLimit) {
  const Probed run = probe(inline_spec({R"(
name: heavy
at: load
capture:
  {thread: thread, addr: addr, value: value, mixed: value ^ addr, third: value / 3, x: tid.x,
   block: ctaid.x, sm: sm, clock: clock, time: time, rounds: param(2), launch: launch}
)",
                                        R"(
name: totals
at: [load, store]
aggregate: {n: count(), low: min(value), high: max(value), sum: sum(value)}
)"}),
                           scenario_command("many_registers"));
  EXPECT_GE(run.notes.at("registers"), 56U) << "the kernel is not near its limit of 64";
  Table loads;
  for (unsigned i = 0; i < 1024 * scenario::kHungryRounds; ++i) {
    const std::uint64_t address = run.notes.at("in") + 4 * i;
    loads.push_back({i % 1024, address, word(i), word(i) ^ address, word(i) / 3, i % 1024,
                     scenario::kHungryRounds});
  }
  EXPECT_TRUE(has_events(run, "heavy", {"thread", "addr", "value", "mixed", "third", "x", "rounds"},
                         loads));
  EXPECT_EQ(run.value("totals", "n"), 1024 * (scenario::kHungryRounds + 1));
}

TEST_F(Resources, CooperativeLaunchAtFullOccupancy) {
  const Probed run = probe(
      inline_spec(
          {"{name: warps, at: store, level: warp, capture: [thread, addr, value]}",
           "{name: accesses, at: [load, store, atomic], by: [access], aggregate: {n: count()}}"}),
      scenario_command("cooperative"));
  const auto threads = static_cast<unsigned>(run.notes.at("threads"));
  Table stores;
  for (unsigned t = 0; t < threads; t += 32) {
    stores.push_back({t, run.notes.at("staged") + 4 * t, word(t)});
    stores.push_back({t, run.notes.at("out") + 4 * t, word(threads - 1 - t)});
  }
  EXPECT_TRUE(has_accesses(run, "warps", stores));
  EXPECT_EQ(run.total("accesses", "n", {{"access", "write"}}), 2 * threads);
}

TEST_F(Resources, AllOfTheDynamicSharedMemory) {
  const Probed run =
      probe(inline_spec({R"({name: shared, at: [load, store], when: space == "shared", by: [access],
                       aggregate: {bytes: sum(size), first: min(addr), last: max(addr)}})"}),
            scenario_command("large_shared"));
  const std::uint64_t bytes = run.notes.at("bytes");
  EXPECT_GT(bytes, 48U * 1024);
  for (const char* access : {"read", "write"}) {
    const Json key = {{"access", access}};
    EXPECT_EQ(run.value("shared", "bytes", key), 1024 + bytes);
    EXPECT_EQ(run.total("shared", "last", key) - run.total("shared", "first", key), bytes - 4);
  }
}

TEST_F(Resources, Clusters) {
  if (!supports("clusters")) GTEST_SKIP() << "needs compute capability 9.0";
  const Probed run = probe_every_site("clusters", 4 * kThreads);
  Table loads;
  for (unsigned t = 0; t < 4 * kThreads; ++t) {
    loads.push_back({t, word((t / kThreads ^ 1) * kThreads + t % kThreads)});
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "value"}, loads));
}

TEST_F(Resources, WarpgroupsThatTradeRegistersAndRunWgmma) {
  if (!supports("warp_specialised")) GTEST_SKIP() << "needs compute capability 9.0";
  using scenario::kWarpgroup;
  const Probed run = probe_every_site("warp_specialised", 3 * kWarpgroup);
  std::multiset<Json> expected;
  for (unsigned t = kWarpgroup; t < 3 * kWarpgroup; ++t) {
    for (unsigned i = 0; i <= scenario::kWgmmaRounds; ++i) {
      expected.insert(Json{t, run.notes.at("in") + 4 * i, {1 << i, 1 << i}});  // Two halves.
    }
  }
  std::multiset<Json> loads;
  for (const Event& load : run.events_of("loads")) {
    loads.insert(Json{load.u64("thread"), load.u64("addr"), load.fields.at("value")});
  }
  EXPECT_EQ(loads, expected);
}

TEST_F(Resources, ProbedCodeComesFromThePtxOfTheRunningCode) {
  const Probed run = probe_every_site("architecture", 1);
  EXPECT_TRUE(
      has_accesses(run, "stores", {{0, run.notes.at("out"), run.notes.at("architecture")}}));
}

}  // namespace
}  // namespace ptxprobe::test
