// Attach points and fields on small kernels, whose answers follow from their text.
#include <fmt/core.h>

#include "tests/oracle/small_kernel.h"
#include "tests/oracle/tuning.h"

namespace ptxprobe::oracle {
namespace {

using test::Json;

// Thread t makes 3 outer trips, with t + 1 inner ones each. Thread 2 leaves both loops at once.
constexpr const char* kNestedLoops = R"(mov.u32 i, 0;
outer: mov.u32 j, 0;
inner: st.global.u32 [q], j;
  setp.eq.u32 g, t, 2; setp.eq.and.u32 g, i, 1, g; @g bra done;
  add.u32 j, j, 1; setp.le.u32 g, j, t; @g bra inner;
  add.u32 i, i, 1; setp.lt.u32 g, i, 3; @g bra outer;
done: st.global.u32 [q+4], i;)";

TEST(Loops, CountTheirTripsFromEachEntry) {
  const Observation observation = observe(kNestedLoops, R"(probes:
  - {name: trips, at: loop, by: [ptx_line, thread], aggregate: {n: count(), last: max(iteration)}}
  - {name: left, at: loop.exit, when: thread == 2, capture: [ptx_line, iteration]}
  - {name: stores, at: store, by: [ptx_line], aggregate: {sum: sum(iteration), n: count()}})",
                                          "", 4);
  const auto trips = [&](int line, int thread) {
    return observation.rows("trips", {{"ptx_line", line}, {"thread", thread}}).at(0).values;
  };
  EXPECT_EQ(trips(14, 3), json(R"({"n": 12, "last": 3})"));
  EXPECT_EQ(trips(15, 3), json(R"({"n": 3, "last": 2})"));
  EXPECT_EQ(trips(14, 2), json(R"({"n": 4, "last": 2})"));
  EXPECT_EQ(fields_of(observation, "left"), json(R"([{"ptx_line": 14, "iteration": 1},
      {"ptx_line": 15, "iteration": 2}, {"ptx_line": 14, "iteration": 3}])"));
  EXPECT_EQ(observation.total("stores", "sum", {{"ptx_line", 12}}), 3 * 1 + 3 + 3 * 6U);
  EXPECT_EQ(observation.total("stores", "sum", {{"ptx_line", 16}}), 0U);
}

TEST(Loops, AreLeftByReturnsAndIndirectBranches) {
  const Observation observation = observe(R"(mov.u32 i, 0;
ways: .branchtargets top, away;
top: add.u32 i, i, 1; setp.eq.u32 g, i, 5; @g ret;
  setp.eq.u32 g, i, t; selp.u32 x, 1, 0, g; brx.idx x, ways;
away: st.global.u32 [q], i;)",
                                          R"(probes:
  - {at: loop.exit, by: [iteration], aggregate: {n: count()}})");
  for (const int trips : {1, 2, 3, 4}) {
    EXPECT_EQ(observation.total("probe1", "n", {{"iteration", trips}}), 1U);
  }
  EXPECT_EQ(observation.total("probe1", "n", {{"iteration", 5}}), 28U);
}

TEST(Blocks, FireOnceForEachPass) {
  const Observation observation = observe(kNestedLoops, R"(probes:
  - {name: blocks, at: block, when: thread == 0, aggregate: {n: count(), size: sum(instructions)}}
  - {name: all, at: [instruction, store], when: thread == 0, aggregate: {n: count()}})",
                                          "", 4);
  EXPECT_EQ(observation.total("blocks", "n"), 1 + 3 * 4 + 1U);
  EXPECT_EQ(observation.total("blocks", "size"), 4 + 3 * (1 + 4 + 3 + 3) + 1U);
  // Of its nine guarded branches, thread 0 takes two.
  EXPECT_EQ(observation.total("all", "n"), observation.total("blocks", "size") - 7);
}

TEST(Calls, RunBeforeTheirCalleesAndKeepVariables) {
  const Observation observation = observe(
      "{ .param .b32 n; .param .b32 r; st.param.b32 [n], t; call (r), down, (n); ld.param.b32 x, "
      "[r]; }"
      "st.global.u32 [q], x;",
      R"(
vars: {depth: s32, deepest: s32}
probes:
  - {at: call, when: target == "down", set: {depth: depth + 1}}
  - {at: function.entry, set: {deepest: 'max(deepest, depth)'}}
  - {at: function.exit, set: {depth: depth - 1}}
  - {name: ends, at: kernel.exit, when: thread == 3, capture: [depth, deepest]}
  - {name: times, at: function.exit, aggregate: {n: count(), least: min(elapsed)}})",
      ".func (.param .b32 r) down(.param .b32 n) { .reg .b32 v; .reg .pred p; ld.param.b32 v, [n];"
      "st.param.b32 [r], v; setp.eq.u32 p, v, 0; @p ret; sub.u32 v, v, 1;"
      "{ .param .b32 m; .param .b32 s; st.param.b32 [m], v; call (s), down, (m); } ret; }",
      5);
  EXPECT_EQ(fields_of(observation, "ends"), json(R"([{"depth": 0, "deepest": 4}])"));
  EXPECT_EQ(observation.total("times", "n"), 1 + 2 + 3 + 4 + 5U);
  EXPECT_GT(observation.total("times", "least"), 0U);
}

TEST(Operands, HaveTheTypesOfTheirInstruction) {
  const Observation observation = observe(R"(mov.f32 a, 1.5; mov.u32 i, -3;
mul.f32 b, a, 0f40000000;
add.f32 c, b, a;
mul.wide.s32 d, i, 5;
cvt.rn.f16.f32 e, c;
setp.lt.s32 g|h, i, 0;
selp.b32 x, 0x3c00c000, 0, g; add.rn.f16x2 y, x, x;
add.s32 i, i, i;
st.global.v2.b32 [q], {c, y};)",
                                          R"(probes:
  - at: instruction
    when: thread == 0 && ptx_line in 11..17 && mnemonic != "selp"
    capture: {at: ptx_line, dst: dst, in: srcs, second: src(1)})");
  EXPECT_EQ(fields_of(observation), json(R"([
      {"at": 11, "dst": 3.0, "in": [1.5, 2.0], "second": 2.0},
      {"at": 12, "dst": 4.5, "in": [3.0, 1.5], "second": 1.5},
      {"at": 13, "dst": -15, "in": [-3, 5], "second": 5},
      {"at": 14, "dst": 4.5, "in": [4.5], "second": null},
      {"at": 15, "dst": [1, 0], "in": [-3, 0], "second": 0},
      {"at": 16, "dst": [-4.0, 2.0], "in": [-2.0, 1.0, -2.0, 1.0], "second": [-2.0, 1.0]},
      {"at": 17, "dst": -6, "in": [-3, -3], "second": -3}])"));
}

TEST(Registers, AreThoseThatAreLive) {
  const Observation observation =
      observe(R"(mov.f32 a, 1.5; mov.u32 i, 7; setp.eq.u32 g, t, 1; mov.u32 j, 9;
neg.f32 b, a;
@g st.global.v2.b32 [q], {b, i};)",
              R"(probes:
  - at: instruction
    when: thread == 1 && mnemonic == "neg"
    capture: {all: registers, live: 'reg("i")', dead: 'reg("j")', unknown: 'reg("%r1")'})");
  Json fields = fields_of(observation).at(0);
  EXPECT_EQ(fields["all"].erase("q"), 1U);
  EXPECT_EQ(fields, json(R"({"all": {"a": 1.5, "i": 7, "g": 1}, "live": 7, "dead": null,
                             "unknown": null})"));
}

TEST(Regions, OpenAgainAndCountThoseLeftOpen) {
  const Observation observation = observe(R"(mov.u32 i, 0;
top: add.u32 i, i, 1; add.u32 j, i, t;
  setp.eq.u32 g, j, 32; @g ret;
  st.global.u32 [q], j; setp.lt.u32 g, i, 3;
  @g bra top;)",
                                          R"(probes:
  - {at: region, from: ptx_line == 11, to: ptx_line == 13, by: [ptx_line],
     aggregate: {n: count(), least: min(elapsed)}}
  - {name: never, at: region, from: ptx_line == 13, to: ptx_line == 99, aggregate: {n: count()}})");
  // Threads 31, 30 and 29 end in their first, second and third trip.
  EXPECT_EQ(observation.total("probe1", "n", {{"ptx_line", 13}}), 31 + 30 + 29U);
  EXPECT_GT(observation.total("probe1", "least"), 0U);
  EXPECT_EQ(observation.summary.of("probe1").unclosed, 3U);
  EXPECT_EQ(observation.summary.of("probe1").sites, 2U);
  EXPECT_EQ(observation.summary.of("never").unclosed, 31U);
}

TEST(Tables, CountTheFiringsThatFindNoRoom) {
  const Observation observation =
      observe("st.global.u32 [q], t; st.global.u32 [q+4], t;", R"(probes:
  - {name: small, at: store, by: [thread], max_keys: 4, aggregate: {n: count(), sum: sum(value)}}
  - {name: roomy, at: store, by: [thread], max_keys: 96, aggregate: {n: count()}})",
              "", 96);
  const std::vector<test::Row> rows = observation.rows("small");
  EXPECT_GE(rows.size(), 4U);
  for (const test::Row& row : rows) {
    EXPECT_EQ(row.values, Json({{"n", 2}, {"sum", 2 * row.key["thread"].get<int>()}}));
  }
  EXPECT_EQ(observation.summary.of("small").overflow, 2 * (96 - rows.size()));
  EXPECT_EQ(observation.rows("roomy").size(), 96U);
  EXPECT_EQ(observation.summary.of("roomy").overflow, 0U);
}

// Each site has another line, and the values have five types.
TEST(Tables, HoldMaxKeysRowsHoweverTheSitesDiffer) {
  std::string body =
      ".reg .f32 single; .reg .f64 double; mov.f32 single, 1.0; mov.f64 double, 1.0;\n";
  for (int i = 0; i < 4; ++i) {
    body +=
        "st.global.u32 [q], 1;\n st.global.s32 [q], 1;\n st.global.f32 [q], single;\n"
        "st.global.f64 [q], double;\n st.global.v2.f32 [q], {single, single};\n";
  }
  const Observation observation = observe(body, R"(probes:
  - {name: lines, at: store, by: [lane], max_keys: 32,
     aggregate: {n: count(), bytes: sum(size), first: min(ptx_line), last: max(ptx_line)}}
  - {name: values, at: store, by: [lane], max_keys: 32, aggregate: {sum: sum(value), mean: avg(value)}}
  - {name: lanes, at: store, max_keys: 32, aggregate: {n: count_distinct(lane), last: max(ptx_line)}})",
                                          "", 32);
  for (const char* probe : {"lines", "values", "lanes"})
    EXPECT_EQ(observation.summary.of(probe).overflow, 0U) << probe;
  EXPECT_EQ(observation.rows("lines").size(), 32U);
  for (const test::Row& row : observation.rows("lines")) {
    EXPECT_EQ(row.values["n"], 20);
    EXPECT_EQ(row.values["bytes"], 4 * (4 + 4 + 4 + 8 + 8));
    EXPECT_EQ(row.values["last"].get<int>() - row.values["first"].get<int>(), 19);
  }
  EXPECT_EQ(observation.rows("values").size(), 32U);
  for (const test::Row& row : observation.rows("values"))
    EXPECT_EQ(row.values, Json({{"sum", 24}, {"mean", 1}}));
  EXPECT_EQ(observation.total("lanes", "n"), 32U);
}

// Lanes that end early must not wait for those at the barrier.
TEST(WarpExit, FiresInTheLastLanesToEnd) {
  const Observation observation = observe(R"(and.b32 x, t, 31; setp.lt.u32 g, x, 5; @g bra done;
bar.sync 0; st.global.u32 [q], t; setp.lt.u32 g, x, 9; @g bra done;
bar.sync 0;
done: ret;)",
                                          R"(probes:
  - {at: warp.exit, capture: [warp, lane]}
  - {name: waits, at: barrier, by: [barrier_id], aggregate: {n: count()}}
  - {name: ends, at: instruction, when: mnemonic == "ret", aggregate: {n: count()}})",
                                          "", 64);
  const Json ends = fields_of(observation);
  ASSERT_EQ(ends.size(), 2U);
  EXPECT_NE(ends[0]["warp"], ends[1]["warp"]);
  EXPECT_EQ(observation.total("waits", "n", {{"barrier_id", 0}}), 2 * (27 + 23U));
  EXPECT_EQ(observation.total("ends", "n"), 64U);
}

// The warps of blocks 0 and 1986 want the same slots. Block 0's end between two parts of the
// other's.
TEST(WarpExit, FiresOnceForWarpsThatMeetInASlot) {
  const auto wait_for = [](const char* word, int count) {
    return fmt::format(R"({{ mov.u32 %i, 0; wait: nanosleep.u32 100000; add.u32 %i, %i, 1;
      ld.volatile.global.u32 %s, [%a+{}]; setp.lt.u32 %p, %s, {}; setp.lt.and.u32 %p, %i, 100000, %p;
      @%p bra wait; }} nanosleep.u32 1000000;)",
                       word, count);
  };
  Workload workload = kernel_of(R"(ld.param.u64 %a, [sums]; mov.u32 %u, %ctaid.x;
    setp.ne.u32 %p, %u, 0; setp.ne.and.u32 %p, %u, 1986, %p; @%p exit;
    setp.lt.u32 %p, %lane, 7; @%p exit;
    setp.ne.u32 %p, %u, 0; @%p bra second;)" +
                                    wait_for("0", 4 * 25) + R"(
    red.global.add.u32 [%a+4], 1; exit;
    second: nanosleep.u32 1000000; red.global.add.u32 [%a], 1;)" +
                                    wait_for("4", 4 * 25) + R"(
    setp.lt.u32 %p, %lane, 20; @%p exit;
    bar.sync 0;)",
                                128);
  workload.grid = {1987, 1, 1};
  const Observation run = Experiment(workload).run_probed(R"(probes:
  - {name: p, at: warp.exit, by: {waits: ctaid.x % 1986 == 0, warp: warp}, aggregate: {n: count()}})");
  for (int warp = 0; warp < 4; ++warp) {
    EXPECT_EQ(run.total("p", "n", {{"waits", true}, {"warp", warp}}), 2U);
    EXPECT_EQ(run.total("p", "n", {{"waits", false}, {"warp", warp}}), 1985U);
  }
}

TEST(BankConflicts, AreThePassesBeyondTheLeast) {
  struct Pattern {
    const char* access;
    int stride;
    int conflicts;
  };
  const char* word = "ld.shared.u32 y, [x];";
  const char* pair = "st.shared.v2.u32 [x], {t, t};";
  const char* quad = "ld.shared.v4.u32 {i, j, y, z}, [x];";
  const std::vector<Pattern> cases = {{word, 4, 0},
                                      {word, 0, 0},
                                      {word, 8, 1},
                                      {word, 12, 0},
                                      {word, 128, 31},
                                      {pair, 8, 0},
                                      {pair, 16, 2},
                                      {pair, 128, 30},
                                      {quad, 16, 0},
                                      {quad, 32, 4},
                                      {quad, 48, 0},
                                      {quad, 128, 28},
                                      {"ld.shared.u8 y, [x];", 1, 0}};
  std::string body = "mov.u32 w, tile;";
  for (const Pattern& own : cases)
    body += fmt::format("\nmad.lo.u32 x, t, {}, w; {}", own.stride, own.access);
  const Observation observation = observe(body, R"(probes:
  - {at: memory, level: warp, by: [ptx_line], aggregate: {n: sum(bank_conflicts)}})");
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(observation.value("probe1", "n", {{"ptx_line", 11 + i}}), cases[i].conflicts)
        << cases[i].access << " with stride " << cases[i].stride;
  }
}

}  // namespace
}  // namespace ptxprobe::oracle
