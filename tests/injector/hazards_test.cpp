// What ptxas makes of the program's own instructions stays the same with probes among them.
#include <fmt/core.h>

#include "injector/analysis/slice.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using abi::Outcome;
using Hazards = InjectorTest;

TEST_F(Hazards, FusedPairsStayFused) {
  for (const char* body : {
           "mul.f32 t, a, b; ld.global.f32 v, [q+64]; add.f32 u, t, v;",
           "mul.f32 t, a, b; st.global.f32 [q+64], c; sub.f32 u, c, t;",
           "mul.f32 t, a, b; neg.f32 t, t; ld.global.f32 v, [q+64]; debug: add.f32 u, t, v;",
           "mul.f32 t, a, b; mov.b32 j, t; red.global.add.u32 [q+64], 1; add.f32 u, j, c;",
           "mul.f32 t, a, b; ld.global.f32 v, [q+64]; bar.sync 0; add.f32 u, t, v;",
           "div.full.f32 t, a, b; ld.global.f32 v, [q+64]; add.f32 u, t, v;",
       }) {
    const std::string ptx = kernel_with(body);
    ASSERT_EQ(count(ptxparse::parse(ptx), Sass::Ffma), 1) << body;
    for (
        const char* probe : {
            kRecordAccesses,
            "{at: instruction, when: isnan(dst) && !isnan(srcs), by: [site], aggregate: {n: "
            "count()}}",
            "{at: memory, capture: [registers, latency]}",
            R"({at: region, from: mnemonic ~ "[ls]*", to: mnemonic ~ "[as]*", capture: [elapsed]})",
        }) {
      // The shadow of a negated product is itself an FFMA or an FADD.
      if (probe != kRecordAccesses && ptx.find("neg") != std::string::npos) continue;
      const Twin twin = twin_of(ptx, probe);
      // ptxas may copy it into both ways out of a probe.
      EXPECT_GE(count(twin.module, Sass::Ffma), 1) << body << probe;
      EXPECT_EQ(count(twin.module, Sass::Fadd), 0) << body << probe;
    }
  }
}

TEST_F(Hazards, ABarrierInAFusedPairIsTimedWithAWarning) {
  const char* probe = "{at: barrier, capture: [elapsed]}";
  const Twin inside = twin_of(kernel_with("mul.f32 t, a, b; bar.sync 0; add.f32 u, t, c;"), probe);
  EXPECT_EQ(count(inside.module, Sass::Fadd), 0);
  ASSERT_EQ(inside.info.warnings.size(), 1U);
  EXPECT_NE(inside.info.warnings[0].find("PTX line 10 "), std::string::npos)
      << inside.info.warnings[0];

  const Twin outside = twin_of(kernel_with("bar.sync 0; mul.f32 t, a, b; add.f32 u, t, c;"), probe);
  EXPECT_EQ(count(outside.module, Sass::Fadd), 0);
  EXPECT_TRUE(outside.info.warnings.empty());
  EXPECT_NE(ptxparse::print(outside.module).find("pmevent"), std::string::npos);
}

// A lane that succeeds has just made its own guard false, and must count all the same.
TEST_F(Hazards, TheGuardOfAnAttemptIsReadBeforeItsResultReplacesIt) {
  const Twin twin = twin_of(
      kernel_with("@!g mbarrier.try_wait.parity.shared.b64 g, [gate], 0;", ".shared .b64 gate;"),
      "{at: barrier, aggregate: {n: count()}}");
  const std::string text = ptxparse::print(twin.module);
  const size_t guard = text.find("not.pred");
  ASSERT_NE(guard, std::string::npos);
  EXPECT_LT(guard, text.find("mbarrier.try_wait"));
  EXPECT_TRUE(assemble(twin.module).ok());
}

TEST_F(Hazards, NaiveCodeKeepsAFusedPairTogetherToo) {
  const std::string ptx = kernel_with("mul.f32 t, a, b; st.global.f32 [q+4], a; add.f32 u, t, c;");
  const Twin twin = twin_of(ptx, kCountAccesses, {.mode = {Optimisation::None}});
  EXPECT_GE(count(twin.module, Sass::Ffma), 1);
  EXPECT_EQ(count(twin.module, Sass::Fadd), 0);
}

TEST_F(Hazards, AProductThatABranchSeparatesStaysUnfused) {
  const std::string ptx =
      kernel_with("mul.f32 t, a, b; @g bra on; ld.global.f32 c, [q+64]; on: add.f32 u, t, c;");
  ASSERT_EQ(count(ptxparse::parse(ptx), Sass::Ffma), 0);
  EXPECT_EQ(count(twin_of(ptx, kRecordAccesses).module, Sass::Ffma), 0);
}

TEST_F(Hazards, AFusionThatDependsOnTheOptimiserIsRefused) {
  for (const char* body : {
           "mov.f32 t, a; mov.u32 j, 0; loop: add.f32 u, u, t; mul.f32 t, u, b; add.u32 j, j, 1;"
           "setp.lt.u32 h, j, m; @h bra loop;",
           ".local .f32 spot; mul.f32 t, a, b; st.local.f32 [spot], t; ld.local.f32 v, [spot];"
           "add.f32 u, v, c;",
           "div.full.f32 t, a, b; bra on; on: ld.global.f32 v, [q+64]; add.f32 u, t, v;",
       }) {
    const std::string ptx = kernel_with(body);
    ASSERT_GT(count(ptxparse::parse(ptx), Sass::Ffma), 0) << body;
    EXPECT_EQ(outcome_of(ptx, "{at: [load, branch]}"), Outcome::FusedArithmetic) << body;
    EXPECT_EQ(outcome_of(ptx, "{at: kernel.exit}"), Outcome::Probed) << body;
  }
}

TEST_F(Hazards, NothingIsFusedIfTheOriginalWasBuiltWithoutFusion) {
  const std::string ptx = kernel_with("mul.f32 t, a, b; add.f32 u, t, c;");
  const Twin twin = twin_of(ptx, kCountAccesses, {.fuses = false});
  EXPECT_EQ(count(twin.module, Sass::Ffma), 0);
  EXPECT_EQ(count(twin.module, Sass::Fmul), 1);
}

TEST_F(Hazards, NeighbouringLoadsStayMerged) {
  std::string body =
      "mov.u32 j, tile; mad.lo.u32 j, i, 32, j; st.shared.f32 [j+64], a; bar.sync 0;";
  for (int i = 0; i < 8; ++i)
    body += fmt::format("ld.shared.f32 t, [j+{}]; fma.rn.f32 u, t, b, u;", 4 * i);
  const std::string ptx = kernel_with(body, ".shared .align 16 .b8 tile[4096];");
  ASSERT_EQ(count(ptxparse::parse(ptx), Sass::Lds), 2);
  EXPECT_EQ(count(twin_of(ptx, "{at: load, when: isnan(value)}").module, Sass::Lds), 2);
}

// See WarpBuilder::mask(). On a GPU the oracle's Triggers tests show what happens otherwise.
TEST_F(Hazards, NoLaneMaskIsKeptAcrossACall) {
  const Twin twin = twin_of(kernel_with("ld.global.f32 t, [q+4]; ld.global.f32 v, [q+8];"),
                            "{at: load, when: value > 0, level: warp, capture: [active_mask]}");
  int calls = 0;
  bool is_stale = true;
  for (const ptxparse::Statement& statement : twin.module.find_function("k")->body) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    if (instruction == nullptr) continue;
    if (instruction->opcode == "activemask") is_stale = false;
    if (instruction->has("sync") || instruction->opcode == "call") {
      EXPECT_FALSE(is_stale) << instruction->full_opcode() << " after call " << calls;
    }
    if (instruction->opcode == "call") {
      is_stale = true;
      ++calls;
    }
  }
  EXPECT_EQ(calls, 5);
}

// Another part of the warp may join while it is at another turn, and so at another site.
TEST_F(Hazards, ALoopOverSitesKeepsTheMaskThatItBeganWith) {
  std::string body;
  for (int i = 1; i <= 300; ++i)
    body += fmt::format("mad.wide.u32 z, i, {}, q; ld.global.f32 t, [z];", 4 * i);
  for (const char* probe : {"{at: load, when: value > 0, capture: [addr]}",
                            "{at: load, level: warp, aggregate: {n: sum(sectors)}}",
                            "{at: load, level: warp, aggregate: {n: sum(sectors + warp)}}"}) {
    const Twin twin = twin_of(kernel_with(body), probe);
    const std::string text = ptxparse::print(*twin.module.find_function("k"));
    int loops = 0;
    for (size_t at = 0; (at = text.find("%lanemask_eq", at + 1)) != std::string::npos;) {
      const size_t next = text.find_first_not_of(" \t", text.find('\n', at) + 1);
      if (text.compare(next, 7, "or.b32 ") != 0) continue;  // It is a stripe's own lane.
      ++loops;
      const std::string mask = text.substr(next + 7, 32);
      const size_t end = text.find("bar.warp.sync " + mask.substr(0, mask.find(',')) + ';', at);
      ASSERT_NE(end, std::string::npos) << probe;
      EXPECT_GT(text.find("activemask", at), end) << probe;
    }
    EXPECT_GE(loops, 5) << probe;  // Up to 64 sites share one.
  }
}

// The function that writes a bundle yields, after which lanes that wait for its callers go on
// alone.
TEST_F(Hazards, ManyBundlesAreLeftToAFunctionOnlyWhereNoLanesWait) {
  std::string loads;
  for (int i = 1; i <= 320; ++i)
    loads += fmt::format("mad.wide.u32 z, i, {}, q; ld.global.f32 t, [z];", 4 * i);
  const auto written_in_line = [&](const std::string& before, const std::string& after) {
    const Twin twin = twin_of(
        kernel_with(".reg .pred differs; setp.eq.u32 differs, i, 3;" + before + loads + after),
        "{at: load, when: 'space == \"global\"', capture: [addr]}");
    return std::ranges::count_if(instructions_of(*twin.module.find_function("k")),
                                 [](const auto& own) { return own.second.has("cas"); });
  };
  // The first 32 sites keep their code, and 8 share a bundle.
  EXPECT_LE(written_in_line("", ""), 5);
  EXPECT_LE(written_in_line("@differs bra met; st.global.u32 [q], i; met:", ""), 5);
  EXPECT_GE(written_in_line("@differs bra met;", "met:"), 320 / 8);
}

// ptxas shows that it does not trust a mask by matching it across the warp.
TEST_F(Hazards, ALaneMaskIsCheckedAfterADivision) {
  const auto checks = [&](const std::string& when) {
    const std::string probe =
        "{at: kernel.exit, level: warp, when: " + when + ", aggregate: {n: sum(warp_sum(lane))}}";
    return count(twin_of(kernel_with(""), probe).module, Sass::Match);
  };
  EXPECT_EQ(checks("lane % 3"), 0);
  EXPECT_GT(checks("lane % param(1)"), 0);
  EXPECT_GT(checks("lane / 2.5 > 1"), 0);
}

TEST_F(Hazards, SevenVotesBesideACallTakeNoEvents) {
  const auto kernel = [](int votes) {
    std::string body = "call helper;";
    for (int i = 0; i < votes; ++i) body += "vote.sync.ballot.b32 j, g, -1;";
    return kernel_with(body, ".func helper() { ret; }");
  };
  EXPECT_EQ(outcome_of(kernel(7), kRecordAccesses), Outcome::Registers);
  EXPECT_EQ(outcome_of(kernel(7), kCountAccesses), Outcome::Probed);
  EXPECT_EQ(outcome_of(kernel(6), kRecordAccesses), Outcome::Probed);
}

TEST_F(Hazards, AKernelThatTradesRegistersTakesRecords) {
  std::string ptx = kernel_with(R"(
    @g bra many;
    setmaxnreg.dec.sync.aligned.u32 40; st.global.f32 [q+64], a; ret;
    many: setmaxnreg.inc.sync.aligned.u32 232; ld.global.f32 u, [q+64];)");
  ptx.insert(ptx.find('{'), ".maxntid 384 .minnctapersm 1 ");
  const Assembly probed = assemble(twin_of(ptx, kRecordAccesses).module);
  EXPECT_EQ(probed.log.registers, assemble(ptxparse::parse(ptx)).log.registers);
  EXPECT_TRUE(probed.log.notes.empty());
}

TEST_F(Hazards, NoBlockBarrierIsAdded) {
  const Twin twin =
      twin_of(kernel_with("@g ret; bar.sync 0;"),
              "{at: [kernel.entry, kernel.exit, load], capture: [], aggregate: {n: count()}}");
  EXPECT_EQ(count(twin.module, Sass::Bar), 1);
}

TEST_F(Hazards, AWgmmaInFlightIsNotDisturbed) {
  const std::string ptx = kernel_with(R"(
    mov.f32 t, a; mov.f32 v, b;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {t, u, v, c}, z, z, 1, 1, 1, 0, 0;
    ld.global.u32 j, [q+64];
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {t, u, v, c}, z, z, 1, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;
    st.global.u32 [q+128], j; bar.sync 0;
    wgmma.wait_group.sync.aligned 0;)");
  ASSERT_TRUE(assemble(ptxparse::parse(ptx)).log.notes.empty());
  for (const char* probe :
       {kRecordAccesses, "{at: instruction, capture: [dst, srcs, registers, clock]}"}) {
    for (const PtxasNote& note : assemble(twin_of(ptx, probe).module).log.notes) {
      ADD_FAILURE() << probe << ": " << note.text;
    }
  }
}

TEST_F(Hazards, AFullConstantBankLeavesRoom) {
  const std::string ptx =
      kernel_with("ld.const.f32 u, [full+65532]; red.global.add.u32 [total], 1;",
                  ".const .align 4 .b8 full[65536]; .global .u32 total;");
  const Twin twin = twin_of(ptx, kRecordAccesses);
  EXPECT_TRUE(assemble(twin.module).ok());
  EXPECT_EQ(twin.variables.variables, (std::vector<std::string>{"full", "total"}));
}

TEST_F(Hazards, ProbesStayOutOfCallSequences) {
  const std::string ptx = kernel_with(
      R"(
    .param .b32 first; .param .b32 second; .param .b32 result;
    st.param.b32 [first], a; ld.global.f32 v, [q+64]; st.param.b32 [second], v;
    call (result), f, (first, second);
    st.global.f32 [q+128], a; ld.param.b32 u, [result];)",
      ".func (.param .b32 r) f(.param .b32 x, .param .b32 y) { st.param.b32 [r], 1; ret; }");
  const Twin twin = twin_of(ptx, kRecordAccesses);
  std::vector<std::string> callees;
  bool is_inside = false;
  for (const ptxparse::Statement& statement : twin.module.find_function("k")->body) {
    const auto* instruction = std::get_if<ptxparse::Instruction>(&statement);
    if (instruction == nullptr || instruction->operands.empty()) continue;
    if (instruction->operands.front().name == "first") is_inside = true;
    if (instruction->operands.back().name == "result") is_inside = false;
    if (is_inside && instruction->opcode == "call")
      callees.push_back(instruction->operands[1].name);
  }
  EXPECT_EQ(callees, std::vector<std::string>{"f"});
  EXPECT_TRUE(assemble(twin.module).ok());
}

}  // namespace
}  // namespace ptxprobe::injector
