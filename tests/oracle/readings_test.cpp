// Probes that mean what a user would take them to: values have their true types, bytes add up, and
// files and lines are named as the tables show them.
#include <gmock/gmock.h>

#include "tests/oracle/small_kernel.h"

namespace ptxprobe::oracle {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kNansAndLargest = R"(probes:
  - {name: nans, at: store, when: space == "global" && isnan(value), aggregate: {n: count()}}
  - {name: top, at: store, when: space == "global", aggregate: {x: max(value)}})";

// In `x`, the lower half is a NaN, and the upper is the thread's index. `i` points to the
// thread's own shared word.
std::string pair_of(const std::string& type) {
  return "mov.u32 i, tile; mad.lo.u32 i, t, 4, i; cvt.rn.f32.u32 a, t; mov.f32 b, 0f7FC00000; "
         "cvt.rn." +
         type + "x2.f32 x, a, b;\n";
}

TEST(Values, OfAPackedPairAreBothSeenHoweverItIsMoved) {
  for (const std::string type : {"bf16", "f16"}) {
    for (const char* route :
         {"st.global.b32 [q], x;", "st.global.u32 [q], x;", "mov.b32 c, x; st.global.f32 [q], c;",
          "mov.b64 d, {x, x}; st.global.u64 [q], d;",
          "shfl.sync.bfly.b32 y, x, 1, 31, -1; st.global.v2.b32 [q], {y, x};",
          "st.shared.b32 [i], x; ld.shared.b32 y, [i]; st.global.b32 [q], y;"}) {
      const Observation run = observe(pair_of(type) + route, kNansAndLargest, "", 32, "sm_80");
      EXPECT_EQ(run.total("nans", "n"), 32U) << type << route;
      EXPECT_EQ(run.value("top", "x"), 31.0) << type << route;
      EXPECT_TRUE(run.summary.complete) << type << route;
    }
  }
}

TEST(Values, ThatAreLoadedHaveTheTypeOfTheirUse) {
  const Observation run =
      observe(R"(st.global.u32 [q], 0x3C00C000; ld.global.b32 x, [q]; add.f16x2 y, x, x;
                 ld.global.b32 z, [q]; add.s32 z, z, 1; st.global.v2.b32 [q], {y, z};)",
              "probes: {at: load, when: lane == 0, capture: {value: value}}");
  EXPECT_THAT(fields_of(run), testing::UnorderedElementsAre(json(R"({"value": [-2.0, 1.0]})"),
                                                            json(R"({"value": 1006682112})")));
}

TEST(Values, ThatAreOnlyCopiedAreAGapUnlessTheProbeStatesTheirType) {
  const std::string copy = "ld.global.b32 x, [q]; st.global.b32 [q+4], x;";
  const Observation unknown = observe(copy, kNansAndLargest);
  EXPECT_FALSE(unknown.summary.complete);
  EXPECT_THAT(unknown.summary.gaps,
              ElementsAre(HasSubstr("'nans' cannot judge st.global.b32 at PTX line 10"),
                          HasSubstr("'top' cannot judge")));
  EXPECT_TRUE(observe(copy, "probes: {at: store, when: isnan(as_f32(value))}").summary.complete);
}

TEST(WarpLevel, SumsTheBytesOfEveryLaneThatFires) {
  const Observation run = observe("setp.lt.u32 g, t, 20; @g st.global.v2.u32 [q], {t, t};", R"(
probes:
  - {name: all, at: store, level: warp, aggregate: {bytes: sum(size), n: count(), top: max(size)}}
  - {name: some, at: store, level: warp, when: lane % 4 == 1, aggregate: {bits: sum(8 * size)}})",
                                  "", 64);
  EXPECT_EQ(run.rows("all").at(0).values, json(R"({"bytes": 160, "n": 1, "top": 8})"));
  EXPECT_EQ(run.total("some", "bits"), 5U * 64);
}

// A statement from line 20 to 22, whose code is all on its last line.
constexpr const char* kLongStatement = R"(.loc 1 18 1
  st.global.u32 [q], 1;
  .loc 1 22 1
  st.global.u32 [q+4], 2;
  .loc 1 25 1
  st.global.u32 [q+8], 3;)";
constexpr const char* kFile = R"(.file 1 "/home/Jos\303\251/gr\303\266\303\237e.cuh")";

TEST(Files, MatchAsTheTablesPrintThem) {
  const Observation run = observe(
      kLongStatement,
      R"(probes: {at: store, when: file == "größe.cuh" && line == 22, capture: [file]})", kFile, 1);
  EXPECT_EQ(fields_of(run), json(R"([{"file": "/home/José/größe.cuh"}])"));
}

TEST(Regions, MoveToTheNextLineThatHasCode) {
  const Observation run =
      observe(kLongStatement,
              "probes: {at: region, from: line == 20, to: line == 24, capture: [line]}", kFile, 1);
  EXPECT_EQ(fields_of(run), json(R"([{"line": 25}])"));
  EXPECT_THAT(run.summary.warnings,
              ElementsAre(HasSubstr("line 22 is used"), HasSubstr("line 25 is used")));
}

TEST(Warnings, BlameLineInfoOnlyWhereThereIsNone) {
  const auto warning = [](const char* body) {
    const Observation run = observe(body, R"(probes:
  - {at: kernel.entry, aggregate: {n: count()}}
  - {at: store, when: line == 99})",
                                    kFile, 1);
    return testing::PrintToString(run.summary.warnings);
  };
  EXPECT_THAT(warning(kLongStatement), HasSubstr("matched nothing"));
  EXPECT_THAT(warning(kLongStatement), testing::Not(HasSubstr("-lineinfo")));
  EXPECT_THAT(warning("st.global.u32 [q], 1;"), HasSubstr("-lineinfo"));
}

TEST(OldTargets, GiveTheSameAnswersWithoutMatchOrOrderedAccesses) {
  // Lanes meet in threes on an address, 1 KiB apart and so in one bank.
  const Observation run = observe(R"(div.u32 j, t, 3; and.b32 j, j, 7; mov.u32 i, tile;
      mad.lo.u32 i, j, 1024, i; st.shared.u32 [i], j; st.global.u32 [q], t;)",
                                  R"(probes:
  - {name: shared, at: store, when: space == "shared", level: warp,
     capture: [bank_conflicts, same_addr_lanes]}
  - {name: keyed, at: store, when: space == "global", by: {rest: value % 5},
     aggregate: {n: count(), half: sum(0.5), sectors: max(sectors)}})",
                                  "", 32, "sm_52");
  EXPECT_EQ(fields_of(run, "shared"), json(R"([{"bank_conflicts": 7, "same_addr_lanes": 6}])"));
  EXPECT_EQ(run.rows("keyed", {{"rest", 1}}).at(0).values,
            json(R"({"n": 7, "half": 3.5, "sectors": 32})"));
}

TEST(MergedAccesses, HaveTheConflictsOfTheAccessThatRuns) {
  // Each lane reads its own four words. One by one, that has 3 conflicts each; as one, none.
  const Observation run = observe(R"(mov.u32 i, tile; mad.lo.u32 i, t, 16, i;
      st.shared.v4.u32 [i], {t, t, t, t}; bar.sync 0;
      ld.shared.u32 x, [i]; ld.shared.u32 y, [i+4]; ld.shared.u32 z, [i+8]; ld.shared.u32 w, [i+12];
      st.global.v4.u32 [q], {x, y, z, w}; bar.sync 0;
      ld.shared.u32 x, [i+4]; st.global.u32 [q+16], x;)",
                                  R"(probes: {name: loads, at: load, level: warp, by: [ptx_line],
      aggregate: {written: count(), run: sum(has(bank_conflicts)), extra: sum(bank_conflicts)}})");
  EXPECT_EQ(run.rows("loads", {{"ptx_line", 12}}).at(0).values,
            json(R"({"written": 4, "run": 1, "extra": 0})"));
  EXPECT_EQ(run.rows("loads", {{"ptx_line", 14}}).at(0).values,
            json(R"({"written": 1, "run": 1, "extra": 3})"));
  EXPECT_TRUE(run.summary.complete);
}

}  // namespace
}  // namespace ptxprobe::oracle
