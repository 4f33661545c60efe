// Whatever parts of CUDA a program uses and however it was built, it computes the same, and each
// kernel is probed or is listed with its reason.
#include <sstream>

#include "tests/gpu/gpu_test.h"
#include "tests/gpu/scenarios/compatibility.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

using Features = GpuTest;
using Builds = GpuTest;

/// Thread t moving `value(t)` to or from word t of the array that the program noted as `array`.
template <class Value>
Table own_accesses(const Probed& run, const std::string& array, Value value) {
  Table rows;
  for (unsigned t = 0; t < kThreads; ++t) {
    rows.push_back({t, run.notes.at(array) + 4 * t, value(t)});
  }
  return rows;
}

testing::AssertionResult has_stores(Results results, const std::string& kernel,
                                    const Table& expected) {
  std::erase_if(results.events, [&](const Event& event) { return event.kernel != kernel; });
  return has_events(results, "stores", {"thread", "addr", "value"}, expected) << " in " << kernel;
}

std::string skipped_kernels(const Results& results) {
  std::string text;
  for (const Skipped& each : results.summary.skipped) {
    text += each.kernel + ": " + each.reason + ": " + each.hint + '\n';
  }
  return text;
}

std::vector<std::string> lines_with(const std::string& text, const std::string& part) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) != std::string::npos) found.push_back(line);
  }
  return found;
}

TEST_F(Features, TexturesAndSurfaces) {
  const Probed run = probe_every_site("textures", 2 * kThreads, kAlways,
                                      {"'loads' cannot judge tex.", "'stores' cannot judge sust."});
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr", "value"}, own_accesses(run, "in", word)));
  EXPECT_TRUE(has_stores(run, "mirror_texture", own_accesses(run, "out", [](unsigned t) {
                           return word(kThreads - 1 - t);
                         })));
}

TEST_F(Features, WmmaLoadsAndStoresAreAccesses) {
  const Probed run =
      probe(inline_spec({"{name: bytes, at: memory, by: [access], aggregate: {n: sum(size)}}",
                         "{name: stored, at: store, aggregate: {total: sum(value)}}",
                         "{name: products, at: mma, level: warp, aggregate: {n: count()}}"}),
            scenario_command("whole_matrices"));
  EXPECT_EQ(run.total("bytes", "n", {{"access", "read"}}), 2U * 16 * 16 * 2);
  EXPECT_EQ(run.total("bytes", "n", {{"access", "write"}}), 16U * 16 * 4);
  EXPECT_EQ(run.value("stored", "total"), 16.0 * 16 * 64);
  EXPECT_EQ(run.total("products", "n"), 1U);
}

TEST_F(Features, AFailedAssertionEndsTheProgramInTheSameWay) {
  const RunResult plain = test::run(scenario_command("failed_assertion"), {.timeout_seconds = 40});
  ASSERT_EQ(plain.status, 1) << brief(plain);
  ASSERT_EQ(lines_with(plain.err, "Assertion `in[threadIdx.x] != rejected` failed").size(), 1U)
      << brief(plain);

  const Probed run =
      probe_only(inline_spec({R"({name: loads, at: load, when: space == "global" && launch == 0,
                       capture: [thread, addr, value]})"}),
                 scenario_command("failed_assertion"), 1);
  EXPECT_EQ(run.process.out, plain.out);
  EXPECT_EQ(lines_with(run.process.err, "Assertion"), lines_with(plain.err, "Assertion"));
  EXPECT_EQ(lines_with(run.process.err, "assert triggered"),
            lines_with(plain.err, "assert triggered"));
  EXPECT_EQ(run.summary.launches_probed, 2U) << skipped_kernels(run);
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr", "value"}, own_accesses(run, "in", word)));
  EXPECT_FALSE(run.summary.complete) << "what the second launch counted is gone";
}

TEST_F(Features, VirtualCallsAreSkippedAndTheirNeighbourIsProbed) {
  const Probed run = probe(every_site(), scenario_command("virtual_calls"));
  EXPECT_EQ(run.skipped_launches("call_virtually", "indirect_call"), 1U) << skipped_kernels(run);
  // A probed constructor must store the original's virtual tables, if the driver can find those.
  EXPECT_EQ(run.summary.launches_skipped,
            1 + run.skipped_launches("construct_operators", "module_state"))
      << skipped_kernels(run);
  EXPECT_TRUE(has_stores(run, "add_one", own_accesses(run, "out", [](unsigned t) {
                           return (t % 2 == 0 ? 2 * t : ~t) + 1;
                         })));
}

TEST_F(Features, DependentLaunchesStillOverlap) {
  if (gpu().major_version < 9) GTEST_SKIP() << "needs compute capability 9.0";
  const Probed run =
      probe(every_site(R"(access != "atomic")"), scenario_command("dependent_launch"));
  EXPECT_EQ(run.value("exits", "n"), 2 * kDependentPairs * kThreads);
  EXPECT_EQ(lines_with(run.process.out, "overlapped").size(), kDependentPairs - 1);
  Table loads;
  Table stores;
  for (unsigned i = 0; i < kDependentPairs * kThreads; ++i) {
    const unsigned t = i % kThreads;
    loads.push_back({t, run.notes.at("staged") + 4 * t, word(i)});
    stores.push_back({t, run.notes.at("out") + 4 * i, word(i)});
  }
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr", "value"}, loads));
  EXPECT_TRUE(has_stores(run, "produce", loads));
  EXPECT_TRUE(has_stores(run, "consume", stores));
}

// Every block must stay resident, which leaves no more registers than full occupancy allows.
TEST_F(Features, CooperativeLaunchUnderAHeavyProbe) {
  const Probed run = probe(inline_spec({R"(
name: heavy
at: store
when: thread % 1000 == 0
capture:
  {thread: thread, value: value, third: value / 3, addr: addr, mixed: value ^ addr, sm: sm,
   clock: clock, time: time, sectors: sectors, low: warp_min(value), visits: hits}
)",
                                        R"(
name: totals
at: store
aggregate: {n: count(), sum: sum(value), low: min(value), high: max(value), sizes: hist(value)}
)"}),
                           scenario_command("cooperative"));
  if (run.skipped_launches("mirror_grid", "registers") == 1) return;
  ASSERT_EQ(run.summary.launches_probed, 1U) << skipped_kernels(run);
  const auto threads = static_cast<unsigned>(run.notes.at("threads"));
  Table stores;
  std::uint64_t sum = 0;
  for (unsigned t = 0; t < threads; ++t) {
    for (const unsigned value : {word(t), word(threads - 1 - t)}) {
      sum += value;
      if (t % 1000 == 0) stores.push_back({t, value, value / 3});
    }
  }
  EXPECT_TRUE(has_events(run, "heavy", {"thread", "value", "third"}, stores));
  EXPECT_EQ(run.value("totals", "n"), 2 * threads);
  EXPECT_EQ(run.value("totals", "sum"), sum);
}

// Under ptxas 13.0 this is skipped; see Fitting.RefusesATwinForWhichPtxasLacksPredicates.
TEST_F(Features, ASortStaysRightWhenItsAtomicsGiveEvents) {
  if (gpu().major_version < 9) GTEST_SKIP() << "needs compute capability 9.0";
  const Probed run =
      probe(inline_spec({R"({at: atomic, kernel: "*Onesweep*", level: warp, capture: [addr]})"}),
            scenario_command("thrust_and_cub"));
  EXPECT_EQ(run.summary.launches_probed +
                std::ranges::count(run.summary.skipped, "registers", &Skipped::reason),
            1U)
      << skipped_kernels(run);
}

TEST_F(Features, ThrustAndCub) {
  if (gpu().major_version < 9) GTEST_SKIP() << "needs compute capability 9.0";
  const Probed run = probe(
      inline_spec({R"({name: loads, at: load, kernel: "*DeviceReduceKernel*",
                             when: space == "global", capture: [addr, size]})",
                   R"({name: ranks, at: atomic, kernel: "*Onesweep*", aggregate: {n: count()}})",
                   R"({name: stores, at: store, kernel: "*Onesweep*",
                             when: space == "global", capture: [addr, value]})"}),
      scenario_command("thrust_and_cub"));
  EXPECT_EQ(run.summary.launches_probed, 2U) << skipped_kernels(run);
  const auto lies_in = [&](const Event& event, const char* array) {
    return event.u64("addr") - run.notes.at(array) < 4 * kSortedKeys;
  };

  std::vector<unsigned> reads(kSortedKeys);
  for (const Event& load : run.events_of("loads")) {
    if (!lies_in(load, "summed")) continue;
    const std::uint64_t first = (load.u64("addr") - run.notes.at("summed")) / 4;
    for (std::uint64_t i = 0; i < load.u64("size") / 4; ++i) ++reads.at(first + i);
  }
  EXPECT_EQ(std::ranges::count(reads, 1U), kSortedKeys) << "a sum reads each element once";

  Results sorted{.events = run.events_of("stores")};
  std::erase_if(sorted.events, [&](const Event& store) { return !lies_in(store, "out"); });
  Table stores;
  for (const unsigned key : words_by_low_byte(kSortedKeys)) {
    stores.push_back({run.notes.at("out") + 4 * stores.size(), key});
  }
  EXPECT_TRUE(has_events(sorted, "stores", {"addr", "value"}, stores));
}

TEST_F(Builds, ModulesThatAreLoadedLazilyOrEagerly) {
  for (const std::string mode : {"LAZY", "EAGER"}) {
    SCOPED_TRACE(mode);
    const Probed run = probe(every_site(), {"env", "CUDA_MODULE_LOADING=" + mode,
                                            program("gpu-scenarios"), "variables"});
    EXPECT_EQ(run.summary.launches_probed, 3U) << skipped_kernels(run);
    EXPECT_EQ(run.events_of("loads").size(), 3 * 4 * kThreads);
    EXPECT_EQ(run.events_of("atomics").size(), 3 * kThreads);
  }
}

TEST_F(Builds, DeviceDebug) {
  const Probed run = probe_every_site("debug_build", kThreads, kGlobal);
  EXPECT_TRUE(has_events(run, "loads", {"thread", "addr", "value"}, own_accesses(run, "in", word)));
  EXPECT_TRUE(has_stores(run, "debug_copy", own_accesses(run, "out", [&](unsigned t) {
                           return word(kThreads - 1 - t) ^ run.notes.at("bits");
                         })));
  EXPECT_EQ(run.events_of("atomics").size(), kThreads);
}

TEST_F(Builds, SeparateCompilation) {
  const Probed run = probe(every_site(), scenario_command("separate_compilation"));
  EXPECT_EQ(run.skipped_launches("call_other_unit", "external_call"), 1U) << skipped_kernels(run);
  EXPECT_EQ(run.summary.launches_probed, 2U) << skipped_kernels(run);
  EXPECT_TRUE(has_stores(run, "scale_in_own_unit",
                         own_accesses(run, "out", [](unsigned t) { return 7 * t; })));
  EXPECT_TRUE(has_events(run, "atomics", {"value"}, Table(kThreads, {7})));
}

TEST_F(Builds, OtherPtxThanThatOfTheRunningCodeIsUsedOnlyOnRequest) {
  const Probed skipped =
      probe_only(with_ptx_only(every_site()), scenario_command("mismatched_ptx"));
  const std::uint64_t ptx = skipped.notes.at("ptx");
  if (skipped.notes.at("machine_code") == ptx) GTEST_SKIP() << "this GPU runs that very PTX";
  EXPECT_EQ(skipped.skipped_launches("store_own_architecture", "ptx_mismatch"), 1U)
      << skipped_kernels(skipped);
  EXPECT_EQ(skipped.notes.at("stored"), skipped.notes.at("machine_code"));

  const Probed lifted = probe_only(inline_spec({"{name: stores, at: store, capture: [value]}"}),
                                   scenario_command("mismatched_ptx"));
  EXPECT_TRUE(has_events(lifted, "stores", {"value"}, {{lifted.notes.at("machine_code")}}))
      << skipped_kernels(lifted);

  const Probed run = probe_only(
      inline_spec({"{name: stores, at: store, capture: [value]}"}, {"--allow-ptx-mismatch"}),
      scenario_command("mismatched_ptx"));
  EXPECT_TRUE(has_events(run, "stores", {"value"}, {{ptx}})) << skipped_kernels(run);
  EXPECT_EQ(run.notes.at("stored"), ptx);
}

TEST_F(Builds, NvrtcAndCuLink) {
  const RunResult plain = test::run({program("nvrtc-scenario")}, {.timeout_seconds = 40});
  if (plain.status == kUnsupported) GTEST_SKIP() << "needs NVRTC";
  ASSERT_EQ(plain.status, 0) << brief(plain);
  const Probed run = probe_only(every_site(), {program("nvrtc-scenario")});
  SCOPED_TRACE(skipped_kernels(run));
  EXPECT_EQ(run.process.out, plain.out);
  for (const char* kernel :
       {"from_ptx", "cubin_with_lines", "calls_own_unit", "bare_cubin", "bare_link"}) {
    EXPECT_TRUE(
        has_stores(run, kernel, own_accesses(run, kernel, [](unsigned t) { return 3 * t; })));
  }

  EXPECT_EQ(run.skipped_launches("calls_other_unit", "external_call"), 1U);
}

}  // namespace
}  // namespace ptxprobe::test
