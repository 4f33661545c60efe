// Each stage of the injector on a few lines of PTX, seen through the text that it dumps.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// A module whose kernel starts on line 4. `body` follows on that line, so in a raw string that
/// begins with a line break the first instruction is on line 5.
ptxparse::Module small_module(std::string_view body, std::string_view declarations = "") {
  return ptxparse::parse(
      fmt::format(".version 8.0\n.target sm_90a\n.address_size 64 {}\n.entry k(.param .u64 p) {{ "
                  ".reg .b64 q; .reg .b32 i; .reg .f32 a, b, t; .reg .f64 d; .reg .pred g; {} }}",
                  declarations, body));
}

/// The dumps of one kernel under one probe, which is named p.
class Dumps {
 public:
  Dumps(const ptxparse::Module& module, const std::string& probe, TwinOptions options = {}) {
    options.dump = [&](std::string_view stage, std::string_view text) {
      order.emplace_back(stage);
      texts_[order.back()] = text;
    };
    const probes::Spec spec = spec_of("{name: p, " + probe + "}");
    texts_["twin.ptx"] = print(Injector(spec).make_twin(module, "k", options).module);
  }
  Dumps(std::string_view body, const std::string& probe, TwinOptions options = {})
      : Dumps(small_module(body), probe, std::move(options)) {}

  /// The stage's lines that contain one of `words`, with single spaces and no indentation.
  std::vector<std::string> lines(const std::string& stage,
                                 const std::vector<std::string>& words = {""}) const {
    std::vector<std::string> found;
    std::istringstream text(texts_.at(stage));
    for (std::string raw; std::getline(text, raw);) {
      std::string line;
      std::istringstream parts(raw);
      for (std::string part; parts >> part;) line += (line.empty() ? "" : " ") + part;
      const auto is_there = [&](const std::string& word) {
        return line.find(word) != std::string::npos;
      };
      if (std::ranges::any_of(words, is_there)) found.push_back(line);
    }
    return found;
  }

  std::vector<std::string> order;

 private:
  std::map<std::string, std::string> texts_;
};

constexpr const char* kCountLoads = "at: load, aggregate: {n: count()}";
constexpr const char* kRecordLoads = "at: load, capture: [addr]";
constexpr const char* kRecordStores = "at: store, capture: [addr]";

constexpr const char* kLoadInALoop = R"(
         ld.param.u64 q, [p];
  again: ld.global.f32 a, [q];
         @g bra again;
         ret;)";

constexpr const char* kTwoLoads = R"(
  ld.global.f32 a, [q];
  ld.global.f32 b, [q+64];
  ret;)";

TEST(Stages, AreDumpedInTheOrderInWhichTheyRun) {
  EXPECT_THAT(
      Dumps(kTwoLoads, kCountLoads).order,
      ElementsAre("sites.txt", "plan.txt", "snippets.txt", "placement.txt", "rewritten.ptx"));
}

TEST(SliceStage, KeepsOnlyWhatTheKernelReaches) {
  const ptxparse::Module alone =
      isolate_kernel(small_module("call outer;",
                                  ".global .u32 used; .global .u32 unused;"
                                  ".func inner() { st.global.u32 [used], 1; ret; }"
                                  ".func outer() { call inner; ret; }"
                                  ".func other() { st.global.u32 [unused], 1; ret; }"),
                     "k");
  EXPECT_TRUE(alone.find_function("outer") && alone.find_function("inner"));
  EXPECT_TRUE(alone.find_variable("used"));
  EXPECT_FALSE(alone.find_function("other") || alone.find_variable("unused"));
}

// A loop's own sites have the line of its back edge, and `ld.param` is no memory access.
TEST(SitesStage, ListsEveryPlaceWhateverTheProbe) {
  EXPECT_THAT(Dumps(kLoadInALoop, "at: kernel.entry").lines("sites.txt"),
              ElementsAre("site 0 (kernel.entry, k line 4) in block 0",
                          "site 1 (block, k line 5) in block 0",
                          "site 2 (instruction, k line 5) in block 0: ld.param.u64",
                          "site 3 (block, k line 6) in block 1, loop 0",
                          "site 4 (loop, k line 7) in block 1, loop 0",
                          "site 5 (load, k line 6) in block 1, loop 0: ld.global.f32",
                          "site 6 (branch, k line 7) in block 1, loop 0: bra",
                          "site 7 (loop.exit, k line 7) in block 1, loop 0",
                          "site 8 (block, k line 8) in block 2",
                          "site 9 (kernel.exit, k line 8) in block 2: ret"));
}

TEST(SitesStage, TakesASpinLoopAsOneBarrier) {
  const Dumps dumps(R"(
    again: mbarrier.try_wait.parity.shared.b64 g, [i], 0;
           @!g bra again;
           ret;)",
                    "at: kernel.entry");
  EXPECT_THAT(dumps.lines("sites.txt", {"(barrier"}), ElementsAre(HasSubstr("k line 5")));
  EXPECT_THAT(dumps.lines("sites.txt", {"loop", "(branch"}), IsEmpty());
}

TEST(PlanStage, DropsTheSitesWhereAStaticConditionFails) {
  const Dumps dumps(R"(
    ld.global.f32 a, [q];
    ld.global.f64 d, [q];
    ld.shared.f64 d, [i];)",
                    R"(at: load, when: 'size == 8 && space == "global"', capture: [addr])");
  EXPECT_THAT(dumps.lines("plan.txt", {"probe p", "accesses"}),
              ElementsAre(EndsWith("(load, k line 6)"), "accesses 8 bytes in 32 lanes"));
}

TEST(PlanStage, GivesAUniformTestNoCounterIfItsSidesHaveTheirOwn) {
  const auto counters = [](const std::string& tested) {
    return Dumps("ld.param.u32 i, [p]; setp.eq.u32 g, i, 0; @g bra end; mov.u32 i, " + tested +
                     "; setp.eq.u32 g, i, 1; @g bra other; neg.s32 i, i; bra end;"
                     "other: not.b32 i, i; end: ret;",
                 "at: [instruction, branch], level: warp, aggregate: {n: count()}")
        .lines("plan.txt", {"passes go to counter"})
        .size();
  };
  EXPECT_EQ(counters("%tid.x"), 5U);
  EXPECT_EQ(counters("%ctaid.x"), 4U);
}

TEST(PlanStage, CountsInARegisterInsideALoop) {
  EXPECT_THAT(
      Dumps(kLoadInALoop, kCountLoads).lines("plan.txt", {"through", "cell"}),
      ElementsAre("count through thread registers", "update 0 goes to cell 0 via accumulator 0"));
}

TEST(PlanStage, CountsOnceForLoadsThatEveryThreadRunsOnce) {
  EXPECT_THAT(Dumps(kTwoLoads, kCountLoads).lines("plan.txt", {"probe p", "through"}),
              ElementsAre(EndsWith("(load, k line 5)"), "count through one add for each block"));
}

// Each site counts its firings and sums the constant 1 of count(). Counts come first in memory.
TEST(PlanStage, GivesEachSiteItsOwnCellsWithoutOptimisation) {
  const Dumps dumps(kTwoLoads, kCountLoads, {.mode = {Optimisation::None}});
  EXPECT_THAT(dumps.lines("plan.txt", {"probe p", "cell"}),
              ElementsAre(EndsWith("(load, k line 5)"), "update 0 goes to cell 0",
                          "update 1 goes to cell 2", EndsWith("(load, k line 6)"),
                          "update 0 goes to cell 1", "update 1 goes to cell 3"));
  EXPECT_THAT(dumps.lines("plan.txt", {"through lane atomics"}), SizeIs(4));
}

// Moving a warp's addresses by 64 bytes keeps its count of 32-byte sectors. Moving by 4 may not.
TEST(PlanStage, SharesACountOfSectorsAtWholeSectorsApart) {
  const Dumps dumps(R"(
    ld.global.f32 a, [q];
    ld.global.f32 a, [q+64];
    ld.global.f32 a, [q+4];)",
                    "at: load, level: warp, aggregate: {n: sum(sectors)}");
  EXPECT_THAT(dumps.lines("plan.txt", {"probe p"}),
              ElementsAre(EndsWith("(load, k line 5)"), EndsWith("(load, k line 7)")));
}

TEST(PlanStage, ListsWhatAProbeCannotJudge) {
  const Dumps dumps(R"(
    ld.global.f32 a, [q];
    tex.1d.v4.f32.s32 {a, b, t, t}, [q, {i}];)",
                    kCountLoads);
  EXPECT_THAT(dumps.lines("plan.txt", {"gap:"}),
              ElementsAre(HasSubstr("cannot judge tex.1d.v4.f32.s32 at PTX line 6")));
}

TEST(SnippetsStage, CompilesEqualActionsOnce) {
  const char* probe = "at: load, when: isnan(value), capture: [addr]";
  EXPECT_THAT(Dumps("ld.global.f32 a, [q]; ld.global.f32 b, [q+64];", probe)
                  .lines("snippets.txt", {"snippet action"}),
              SizeIs(1));
  EXPECT_THAT(Dumps("ld.global.f32 a, [q]; ld.global.f64 d, [q+64];", probe)
                  .lines("snippets.txt", {"snippet action"}),
              SizeIs(2));
}

TEST(SnippetsStage, TakeFromTheSiteOnlyWhatTheProbeReads) {
  const auto inputs = [](const std::string& condition) {
    const Dumps dumps(kLoadInALoop, std::string(kCountLoads) + ", when: " + condition);
    return dumps.lines("snippets.txt", {" is address", " is operand", " is iteration"});
  };
  EXPECT_THAT(inputs("addr > 4096"), ElementsAre(EndsWith("is address")));
  EXPECT_THAT(inputs("value > 1"), ElementsAre(EndsWith("is operand value")));
  EXPECT_THAT(inputs("lane > 1"), IsEmpty());
}

TEST(SnippetsStage, HoldTheConditionAsPtx) {
  const Dumps dumps(kLoadInALoop, std::string(kCountLoads) + ", when: sm == 77");
  EXPECT_THAT(dumps.lines("snippets.txt", {", %smid;", ", 77;"}),
              ElementsAre(HasSubstr("mov.u32"), HasSubstr("setp.eq")));
}

TEST(PlacementStage, LeavesPlainArithmeticAtItsSite) {
  EXPECT_THAT(
      Dumps(kLoadInALoop, kCountLoads).lines("placement.txt"),
      ElementsAre("probe p at site 5 (load, k line 6) runs before ld.global.f32 on line 6"));
}

TEST(PlacementStage, DefersRecordsToTheNextBarrier) {
  const Dumps dumps(R"(
    ld.global.f32 a, [q];
    ld.global.f32 b, [q+64];
    add.f32 t, a, b;
    bar.sync 0;
    ret;)",
                    kRecordLoads);
  EXPECT_THAT(dumps.lines("placement.txt"),
              ElementsAre(EndsWith("line 5) runs before bar.sync on line 8"),
                          EndsWith("line 6) runs before bar.sync on line 8")));
}

// Immediate delivery moves a record no further than it must.
TEST(PlacementStage, KeepsBranchesOutOfAFusedPair) {
  const auto place = [](const std::string& multiply) {
    const Dumps dumps("\n" + multiply + R"( t, a, b;
                      st.global.f32 [q], a;
                      add.f32 t, t, b;
                      mov.u32 i, 0;
                      ret;)",
                      kRecordStores, {.mode = {.delivery = Delivery::Immediate}});
    return dumps.lines("placement.txt", {"(store"});
  };
  EXPECT_THAT(place("mul.f32"), ElementsAre(EndsWith("before mov.u32 on line 8")));
  EXPECT_THAT(place("mul.rn.f32"), ElementsAre(EndsWith("before st.global.f32 on line 6")));
}

TEST(RewriteStage, SavesTheGuardAndAddressBeforeALoadAndItsValueAfter) {
  const Dumps dumps("@!g ld.global.u64 q, [q+808];", "at: load, capture: [addr, value]");
  const std::string load = "@!g ld.global.u64 q, [q+808];";
  EXPECT_THAT(dumps.lines("rewritten.ptx", {", g;", "@!g"}),
              ElementsAre(HasSubstr("not.pred"), load));
  EXPECT_THAT(dumps.lines("rewritten.ptx", {", q;", "808"}),
              ElementsAre(HasSubstr("add.s64"), load, HasSubstr("mov.b64")));
}

TEST(RewriteStage, GivesEarlyLanesTheirOwnExitOnlyIfTheOthersMayWaitOrMeet) {
  const auto exits = [](const std::string& body, const std::string& key = "launch") {
    const std::string probe = "at: warp.exit, by: " + key + ", aggregate: {n: count()}";
    return Dumps("bar.sync 0; " + body, probe).lines("rewritten.ptx", {"exit;"}).size();
  };
  const std::string store = "st.global.u32 [q], i;";
  EXPECT_EQ(exits("@g bra end; " + store + " end: ret;"), 1U);
  EXPECT_EQ(exits("@g ret; " + store + " @!g ret; " + store + " ret;"), 1U);
  EXPECT_EQ(exits("@g bra end; bar.sync 0; end: ret;"), 2U);
  EXPECT_EQ(exits("@g ret; bar.warp.sync -1; ret;"), 2U);
  EXPECT_EQ(exits("@g ret; again: " + store + " @g bra again; ret;"), 2U);
  EXPECT_EQ(exits("@!g bra meet; @g ret; meet: " + store + " ret;"), 2U);
  EXPECT_EQ(exits("@g ret;\n" + store + " ret;", "ptx_line"), 2U);
}

TEST(RewriteStage, FlushesNothingWhereNothingCanHaveBeenCounted) {
  const auto flushes = [](const std::string& body) {
    return Dumps(body + " again: st.global.u32 [q], i; @g bra again; ret;",
                 "at: store, aggregate: {n: count()}")
        .lines("rewritten.ptx", {"red.global"})
        .size();
  };
  EXPECT_EQ(flushes("@g ret;"), flushes(""));
  EXPECT_EQ(flushes("first: st.global.u32 [q], i; @g bra first; @g ret;"), 2 * flushes(""));
}

TEST(RewriteStage, BranchesAroundTheCodeAtAGuardedExit) {
  const Dumps dumps("@g ret; mov.u32 i, 909; ret;", "at: kernel.exit, capture: []");
  EXPECT_THAT(dumps.lines("rewritten.ptx", {"@!g ", "exit;", "909", "ret;"}),
              ElementsAre(HasSubstr("@!g bra"), "exit;", "mov.u32 i, 909;", "exit;"));
}

TEST(RewriteStage, PassesTheStateOnlyToCalleesWithProbes) {
  const Dumps dumps(small_module("call loads, (q); call idle, (q);",
                                 ".func loads(.reg .b64 x) { ld.global.u64 x, [x]; ret; }"
                                 ".func idle(.reg .b64 x) { ret; }"),
                    kCountLoads);
  EXPECT_THAT(dumps.lines("rewritten.ptx", {"call "}),
              ElementsAre(AllOf(HasSubstr("loads"), HasSubstr("frame, q)")), "call idle, (q);"));
}

TEST(RewriteStage, SpellsOutTheRoundingOfAnUnfusedBuild) {
  const Dumps dumps("mul.f32 t, a, b; add.f32 t, t, b;", "at: kernel.entry", {.fuses = false});
  EXPECT_THAT(dumps.lines("rewritten.ptx", {".f32 t, "}),
              ElementsAre("mul.rn.f32 t, a, b;", "add.rn.f32 t, t, b;"));
}

TEST(ModuleStage, ReadsTheOriginalsVariablesThroughATable) {
  const Dumps dumps(small_module("ld.global.f32 a, [first]; ld.const.f32 b, [second+4];",
                                 ".global .f32 first; .const .f32 second[2];"),
                    "at: kernel.entry");
  EXPECT_THAT(dumps.lines("twin.ptx", {"first", "second"}), IsEmpty());
  EXPECT_THAT(
      dumps.lines("twin.ptx", {"ld.const", ".f32 a, [", ".f32 b, ["}),
      ElementsAre(EndsWith("variables];"), HasSubstr("ld.global.f32 a"), EndsWith("variables+8];"),
                  AllOf(HasSubstr("ld.global.nc.f32 b"), EndsWith("+4];"))));
}

}  // namespace
}  // namespace ptxprobe::injector
