// Fields, levels, aggregates, sampling and limits mean on a GPU what the manual says.
#include <cmath>

#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using scenario::kThreads;
using scenario::word;

using Language = GpuTest;

TEST_F(Language, GenericAddressesResolveToTheirSpace) {
  const Probed run =
      probe(inline_spec({"{name: published, at: store, when: size == 8, capture: [thread, value]}",
                         R"({name: generic, at: load, when: function ~ "*increment_in_place*",
                       capture: [thread, addr, space]})",
                         R"({name: shared, at: load, aggregate: {n: count()},
                       when: function ~ "*increment_in_place*" && space == "shared"})"}),
            scenario_command("generic_spaces"));
  Table addresses;
  for (const Event& event : run.events_of("published")) {
    addresses.push_back({event.u64("thread"), event.u64("value")});
  }
  ASSERT_EQ(addresses.size(), kThreads);
  EXPECT_TRUE(has_events(run, "generic", {"thread", "addr"}, addresses));
  const Words spaces = {"global", "shared", "local"};
  for (const Event& event : run.events_of("generic")) {
    ASSERT_EQ(event.fields.at("space"), spaces[event.u64("thread") % 3]) << event.fields;
  }
  EXPECT_EQ(run.value("shared", "n"), kThreads / 3);
}

TEST_F(Language, ValuesKeepTheirTypes) {
  const Probed run =
      probe(inline_spec({"{name: operands, at: [load, atomic], capture: [opcode, size, value]}"}),
            scenario_command("typed_values"));
  EXPECT_EQ(run.events.size(), 7 * kThreads);
  for (const Event& event : run.events) {
    const int v = static_cast<int>(event.thread(kThreads)) - 60;
    const std::map<std::string, std::pair<int, Json>> expected = {
        {"ld.global.v4.f32", {16, Json::array({v / 4.0, v, 0.5, -2})}},
        {"ld.global.f32", {4, v / 4.0}},
        {"ld.global.f64", {8, v + 0.1}},
        {"ld.global.s32", {4, 1000 * v}},
        {"ld.global.s8", {1, v}},
        {"ld.global.b16", {2, 1.5}},
        {"red.global.add.noftz.f16", {2, 1.5}}};
    const auto found = expected.find(event.fields.at("opcode").get<std::string>());
    ASSERT_NE(found, expected.end()) << event.fields;
    ASSERT_EQ(event.fields.at("size"), found->second.first) << event.fields;
    ASSERT_EQ(event.fields.at("value"), found->second.second) << event.fields;
    // The comparison above lets 2^64 - 1 pass for -1.
    ASSERT_FALSE(v < 0 && found->first.find(".s") != std::string::npos &&
                 event.fields.at("value").is_number_unsigned())
        << event.fields;
  }
}

TEST_F(Language, SignedAndFloatAggregates) {
  const auto extremes = [](const std::string& name, const std::string& when) {
    return "{name: " + name + ", at: load, when: '" + when +
           "', aggregate: {n: count(), low: min(value), high: max(value), sum: sum(value)}}";
  };
  const Probed run = probe(
      inline_spec(
          {extremes("integers", R"(opcode == "ld.global.s32")"),
           extremes("negative_bytes", R"(opcode == "ld.global.s8" && value < 0)"),
           extremes("floats", R"(opcode == "ld.global.f32")"),
           extremes("negative_floats", R"(opcode == "ld.global.f32" && value < 0)"),
           extremes("doubles", R"(opcode == "ld.global.f64")"),
           "{name: any_element, at: load, when: size == 16 && value > 30, aggregate: {n: count()}}",
           "{name: never, at: load, when: thread > 1000, aggregate: {n: count()}}"}),
      scenario_command("typed_values"));
  const auto expect = [&](const char* name, double n, double low, double high, double sum) {
    EXPECT_EQ(run.value(name, "n").get<double>(), n) << name;
    EXPECT_EQ(run.value(name, "low").get<double>(), low) << name;
    EXPECT_EQ(run.value(name, "high").get<double>(), high) << name;
    EXPECT_NEAR(run.value(name, "sum").get<double>(), sum, 1e-9) << name;
  };
  // The threads hold multiples of -60 to 35, which add up to -1200; the negative ones to -1830.
  expect("integers", 96, -60'000, 35'000, -1'200'000);
  expect("negative_bytes", 60, -60, -1, -1830);
  expect("floats", 96, -15, 8.75, -300);
  expect("negative_floats", 60, -15, -0.25, -457.5);
  expect("doubles", 96, -60 + 0.1, 35 + 0.1, -1200 + 9.6);
  EXPECT_EQ(run.value("any_element", "n"), 5);
  EXPECT_EQ(run.value("never", "n"), 0);
}

TEST_F(Language, AnAtomicsValueIsItsOperand) {
  const Probed run = probe(
      inline_spec(
          {R"({name: global, at: atomic, when: space == "global", capture: [thread, addr, value]})",
           R"({name: shared, at: atomic, when: space == "shared", capture: [thread, value]})",
           "{name: all, at: atomic, by: [access], aggregate: {bytes: sum(size)}}"}),
      scenario_command("atomics"));
  Table global;
  Table shared;
  for (unsigned t = 0; t < kThreads; ++t) {
    global.push_back({t, run.notes.at("sums") + 4 * (t % 4), t + 1});
    global.push_back({t, run.notes.at("sums") + 16, 2});
    shared.push_back({t, word(t)});
  }
  EXPECT_TRUE(has_events(run, "global", {"thread", "addr", "value"}, global));
  EXPECT_TRUE(has_events(run, "shared", {"thread", "value"}, shared));
  EXPECT_EQ(run.value("all", "bytes", {{"access", "atomic"}}), 3 * 4 * kThreads);
}

TEST_F(Language, TakenAndDivergentAtBothLevels) {
  const Probed run = probe(
      inline_spec(
          {"{name: taken, at: branch, when: taken, capture: [thread]}",
           "{name: divergent, at: branch, when: divergent, capture: [thread]}",
           "{name: lowest, at: branch, when: '!taken', level: warp, capture: [thread]}",
           "{name: lanes, at: branch, aggregate: {n: count()}}",
           "{name: warps, at: store, level: warp, aggregate: {n: count(), sum: sum(value)}}"}),
      scenario_command("one_branch"));
  Table taken;
  Table divergent;
  for (unsigned t = 0; t < 40; ++t) taken.push_back({t});
  for (unsigned t = 32; t < 64; ++t) divergent.push_back({t});
  EXPECT_TRUE(has_events(run, "taken", {"thread"}, taken));
  EXPECT_TRUE(has_events(run, "divergent", {"thread"}, divergent));
  EXPECT_TRUE(has_events(run, "lowest", {"thread"}, {{40}, {64}}));
  for (const Event& event : run.events) ASSERT_EQ(event.thread(kThreads), event.u64("thread"));
  EXPECT_EQ(run.value("lanes", "n"), kThreads);
  EXPECT_EQ(run.value("warps", "n"), 2);
  EXPECT_EQ(run.value("warps", "sum"), 40 + 64);
}

TEST_F(Language, ParametersKeepTheirDeclaredTypes) {
  const Probed run = probe(inline_spec({R"(
name: parameters
at: kernel.entry
when: thread == 0
capture:
  out: param(0)
  small: param(1)
  single: param(2)
  wide: param(3)
  count: param(4, 0, "u32")
  weight: param(4, 4, "f32")
  large: param(5)
)"}),
                           scenario_command("parameters"));
  ASSERT_EQ(run.events.size(), 1U);
  EXPECT_EQ(run.events[0].fields, Json({{"out", run.notes.at("out")},
                                        {"small", 200},
                                        {"single", 1.5},
                                        {"wide", -2.25},
                                        {"count", 77},
                                        {"weight", 0.75},
                                        {"large", 1ULL << 40}}));
}

TEST_F(Language, ThreadFieldsInThreeDimensions) {
  const Probed run = probe(inline_spec({R"(
name: threads
at: kernel.exit
capture:
  {thread: thread, x: tid.x, y: tid.y, z: tid.z, bx: ctaid.x, by: ctaid.y, bz: ctaid.z,
   warp: warp, lane: lane, rows: ntid.y, layers: nctaid.z, launch: launch, device: device, pid: pid}
)"}),
                           scenario_command("parameters"));
  // 2 x 3 x 4 blocks of 8 x 3 x 2 threads: a warp and a half each.
  Table threads;
  for (unsigned i = 0; i < 24 * 48; ++i) {
    const unsigned t = i % 48;
    const unsigned b = i / 48;
    threads.push_back(
        {i, t % 8, t / 8 % 3, t / 24, b % 2, b / 2 % 3, b / 6, t / 32, t % 32, 3, 4, 0, 0});
  }
  EXPECT_TRUE(has_events(run, "threads",
                         {"thread", "x", "y", "z", "bx", "by", "bz", "warp", "lane", "rows",
                          "layers", "launch", "device"},
                         threads));
  for (const Event& event : run.events) {
    const Json& fields = event.fields;
    ASSERT_EQ(
        Json({event.block[0], event.block[1], event.block[2], event.warp, event.lane, event.pid}),
        Json({fields["bx"], fields["by"], fields["bz"], fields["warp"], fields["lane"],
              fields["pid"]}));
    ASSERT_EQ(event.kernel, "take_parameters");
  }
}

TEST_F(Language, SamplingPicksWholeWarpExecutionsWithoutBias) {
  // 512 warps store 400 times each. A sampler that locked on to the loop would pick its rounds
  // unevenly.
  const Probed run = probe(inline_spec({R"(
name: sampled
at: store
sample: 16
aggregate:
  lanes: count()
  odd_rounds: sum((value & 0xffffffff) / 16384 % 2)
  odd_warps: sum(warp % 2)
)"}),
                           {program("gpu-scenarios"), "flood", "64", "400"});
  const std::uint64_t lanes = run.total("sampled", "lanes");
  EXPECT_EQ(lanes % 32, 0U);
  const auto warps = [&](const char* name) {
    return run.value("sampled", name).get<double>() / 32;
  };
  const double expected = 512.0 * 400 / 16;
  EXPECT_NEAR(warps("lanes"), expected, 6 * std::sqrt(expected));
  // Six standard deviations, even if each warp were to keep to one parity.
  const double tolerance = 6 * 0.5 / std::sqrt(512.0);
  EXPECT_NEAR(warps("odd_rounds") / warps("lanes"), 0.5, tolerance);
  EXPECT_NEAR(warps("odd_warps") / warps("lanes"), 0.5, tolerance);
}

TEST_F(Language, ALimitKeepsTheEventsOfTheEarliestLaunches) {
  const Probed run = probe(inline_spec({"{name: first, at: load, limit: 200, capture: [launch]}"}),
                           scenario_command("repeated_launches"));
  Table launches;
  for (unsigned i = 0; i < 200; ++i) launches.push_back({i / kThreads});
  EXPECT_TRUE(has_events(run, "first", {"launch"}, launches));
  // How soon probing stops depends on when the third launch's records arrive.
  EXPECT_EQ(run.summary.launches_probed + run.skipped_launches("copy_words", "limit_reached"),
            scenario::kCopies);
  EXPECT_EQ(run.summary.launches_probed + run.summary.launches_skipped,
            scenario::kCopies + scenario::kClears);
}

}  // namespace
}  // namespace ptxprobe::test
