// Register fitting, on kernels whose needs follow from their text.
#include "injector/assemble/twin_assembly.h"

#include <elf.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "injector/refusal.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

std::string kernel(const std::string& directives, const std::string& body,
                   const std::string& version = "8.0") {
  return fmt::format(
      ".version {}\n.target sm_90a\n.address_size 64\n.visible .entry k(.param .u64 p) {}\n{{\n"
      ".reg .b64 a;\n.reg .f32 d<200>;\nld.param.u64 a, [p];\n{}}}\n",
      version, directives, body);
}

/// Volatile accesses keep their order, so all `count` values are live at once.
std::string holding(int count) {
  std::string loads;
  std::string stores;
  for (int i = 0; i < count; ++i) {
    loads += fmt::format("ld.volatile.global.f32 d{}, [a+{}];\n", i, i * 4);
    stores += fmt::format("st.volatile.global.f32 [a+{}], d{};\n", i * 8, i);
  }
  return loads + stores;
}

std::string wgmma(const std::string& between) {
  const std::string multiply =
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0,d1,d2,d3}, a, a, 1, 1, 1, 0, 0;\n";
  return "ld.global.v4.f32 {d0,d1,d2,d3}, [a];\nwgmma.fence.sync.aligned;\n" + multiply + between +
         multiply +
         "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n"
         "st.global.v4.f32 [a], {d0,d1,d2,d3};\n";
}

constexpr const char* kShrink = "setmaxnreg.dec.sync.aligned.u32 40;\n";
constexpr const char* kReadAccumulator = "st.global.f32 [a+64], d0;\n";

class Fitting : public ::testing::Test {
 protected:
  AssembledTwin fit(const std::string& twin, abi::RegisterBudget budget,
                    const std::string& original = kernel("", ""), bool with_ptxas = true) const {
    const ptxparse::Module module = ptxparse::parse(original);
    return assemble_twin(ptxparse::parse(twin), "k", {&module, original, {90, 'a'}}, budget,
                         with_ptxas ? &ptxas_ : nullptr);
  }

  std::string refusal(const std::string& twin, abi::RegisterBudget budget,
                      const std::string& original = kernel("", "")) const {
    try {
      fit(twin, budget, original);
    } catch (const Refusal& error) {
      return std::string(abi::describe(error.outcome()).name);
    }
    return "none";
  }

  /// 0 if it has no such directive.
  static uint64_t directive(const AssembledTwin& twin, const char* name) {
    const ptxparse::Module module = ptxparse::parse(twin.ptx);
    const ptxparse::FunctionDirective* found = module.find_function("k")->directive(name);
    return found == nullptr ? 0 : found->values.at(0);
  }

  Ptxas ptxas_{PTXPROBE_CUDA_BIN_DIR "/ptxas"};
};

/// As CUB ranks keys: a vote on each bit of a digit, then an event in some lanes only.
std::string ranking_with_events() {
  std::string body = ".reg .b32 key, same, bit, r;\n.reg .pred q;\nmov.u32 r, %tid.x;\n";
  for (int round = 0; round < 3; ++round) {
    body += fmt::format("ld.global.u32 key, [a+{}];\nadd.u32 key, key, r;\nmov.b32 same, -1;\n",
                        round * 128);
    for (int bit = 1; bit < 256; bit *= 2) {
      body += fmt::format(
          "and.b32 bit, key, {};\nsetp.ne.u32 q, bit, 0;\nvote.ballot.sync.b32 bit, q, -1;\n"
          "@!q not.b32 bit, bit;\nand.b32 same, same, bit;\n",
          bit);
    }
    body += fmt::format(
        "setp.ne.u32 q, same, r;\n@q bra skip{0};\n"
        "call.uni __ptxprobe_emit, (r, same, key);\n"
        "skip{0}:\nshfl.sync.idx.b32 r, r, same, 31, -1;\n",
        round);
  }
  const ptxparse::Module original = ptxparse::parse(kernel("", ""));
  const ptxparse::Module probed = ptxparse::parse(kernel("", body + "st.global.u32 [a], r;\n"));
  return print(standalone_module(Slice(original, "k"), {}, {*probed.find_function("k")},
                                 Delivery::Buffered));
}

// Taking the emitter's address would get it assembled, but wrongly: in the code for a split warp,
// ptxas 13.0 then overwrites the seventh predicate while it is live.
TEST_F(Fitting, RefusesATwinForWhichPtxasLacksPredicates) {
  const std::string twin = ranking_with_events();
  if (ptxas_.assemble(twin, {90, 'a'}, {}).ok()) GTEST_SKIP() << "this ptxas has enough";
  try {
    fit(twin, {24, 64, 64});
    ADD_FAILURE() << "it was assembled";
  } catch (const Refusal& refusal) {
    EXPECT_EQ(refusal.outcome(), abi::Outcome::Registers);
  }
}

TEST_F(Fitting, ReplacesTheKernelsOwnLimits) {
  for (const char* own : {".maxnreg 24", ".maxntid 1024 .minnctapersm 2"}) {
    const AssembledTwin twin = fit(kernel(own, holding(40)), {24, 64, 64});
    EXPECT_EQ(directive(twin, "maxnreg"), 64U);
    EXPECT_EQ(directive(twin, "minnctapersm"), 0U);
    EXPECT_GT(twin.registers, 40U);
    EXPECT_EQ(twin.spill_bytes, 0U);
    EXPECT_EQ(ptxparse::Cubin(twin.cubin).kernels(), std::vector<std::string>{"k"});
  }
}

TEST_F(Fitting, PrefersAFewSpillsToLostOccupancy) {
  const AssembledTwin twin = fit(kernel("", holding(40)), {32, 32, 255});
  EXPECT_EQ(twin.registers, 32U);
  EXPECT_GT(twin.spill_bytes, 0U);
}

TEST_F(Fitting, GoesToTheLimitToSaveManySpills) {
  const AssembledTwin twin = fit(kernel("", holding(100)), {32, 32, 128});
  EXPECT_EQ(directive(twin, "maxnreg"), 128U);
  EXPECT_GT(twin.registers, 100U);
  EXPECT_EQ(twin.spill_bytes, 0U);
}

// Both attempts start at once for a twin of this size, and the choice between them is the same.
TEST_F(Fitting, ChoosesAlikeForALargeTwin) {
  std::string padding;
  while (padding.size() < 100'000) padding += "mov.f32 d199, 0f00000000;\n";
  EXPECT_EQ(directive(fit(kernel("", padding + holding(8)), {32, 32, 255}), "maxnreg"), 32U);
  const AssembledTwin roomy = fit(kernel("", padding + holding(100)), {32, 32, 255});
  EXPECT_EQ(directive(roomy, "maxnreg"), 255U);
  EXPECT_EQ(roomy.spill_bytes, 0U);
}

TEST_F(Fitting, SpillsRatherThanPassTheLimit) {
  const AssembledTwin twin = fit(kernel("", holding(100)), {32, 32, 32});
  EXPECT_EQ(twin.registers, 32U);
  EXPECT_GE(twin.spill_bytes, (100U - 32) * 4);
}

TEST_F(Fitting, RefusesWhatCannotBeHeldToTheLimit) {
  EXPECT_EQ(refusal(kernel("", holding(40)), {16, 16, 16}), "registers");  // ptxas's least is 24.
  EXPECT_EQ(refusal(kernel("", wgmma("")), {24, 24, 24}), "registers");
  EXPECT_EQ(refusal(kernel("", wgmma("")), {24, 24, 64}), "none");
}

TEST_F(Fitting, SetmaxnregNeedsTheOriginalsCount) {
  // 65,536 registers over 384 threads, rounded down to a multiple of 8.
  const std::string text = kernel(".reqntid 384 .minnctapersm 1", kShrink + holding(4));
  const AssembledTwin twin = fit(text, {168, 168, 168}, text);
  EXPECT_EQ(twin.registers, 168U);
  EXPECT_EQ(directive(twin, "maxnreg"), 0U);
  EXPECT_EQ(directive(twin, "minnctapersm"), 1U);
  EXPECT_EQ(refusal(text, {160, 168, 168}, text), "registers");
}

TEST_F(Fitting, SetmaxnregMustNotBecomeIgnored) {
  const std::string ignored = kernel("", kShrink + holding(4));
  const uint32_t count = ptxas_.assemble(ignored, {90, 'a'}, {}).log.registers;
  EXPECT_EQ(refusal(ignored, {count, 255, 255}, kernel(".maxnreg 168", kShrink)), "registers");
  EXPECT_EQ(refusal(ignored, {count, 255, 255}, ignored), "none");
}

TEST_F(Fitting, WarnsOnlyOfNewSerialisation) {
  const std::string serialised = kernel("", wgmma(kReadAccumulator));
  const auto warnings = fit(serialised, {32, 64, 64}, kernel("", wgmma(""))).warnings;
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_NE(warnings[0].find("wgmma"), std::string::npos);
  EXPECT_TRUE(fit(serialised, {32, 64, 64}, serialised).warnings.empty());
}

TEST_F(Fitting, TheDriverGetsPtxWithThePreferredCount) {
  const AssembledTwin twin = fit(kernel("", holding(100)), {32, 40, 128}, kernel("", ""), false);
  EXPECT_EQ(twin.cubin, "");
  EXPECT_EQ(directive(twin, "maxnreg"), 40U);
}

TEST_F(Fitting, ABrokenTwinIsRefused) {
  EXPECT_EQ(refusal(kernel("", "mov.u32 missing, 1;\n"), {32, 32, 64}), "assembly_failed");
}

TEST_F(Fitting, PtxTooNewForPtxasGoesToTheDriver) {
  const std::string future = kernel("", holding(1), "99.0");
  const AssembledTwin twin = fit(future, {32, 32, 64}, future);
  EXPECT_EQ(twin.cubin, "");
  EXPECT_EQ(directive(twin, "maxnreg"), 32U);
  EXPECT_EQ(twin.warnings.size(), 1U);
}

TEST_F(Fitting, ALargeLiftedTwinIsAssembledApartFromItsColdFunctions) {
  const std::string cold = std::string(kColdFunctionWord) + "search";
  const auto is_relocatable = [&](bool is_lifted, size_t name_bytes, std::string body = "") {
    const std::string unused = ".reg .b32 " + std::string(name_bytes, 'n');
    for (int i = 0; i < 2000; ++i) body += fmt::format("{}{};\n", unused, i);
    std::string twin = kernel("", body + "call " + cold + ";\n");
    twin.insert(twin.find(".visible"), ".func " + cold + "() { trap; }\n");
    const ptxparse::Module module = ptxparse::parse(kernel("", ""));
    const KernelSource source{.module = &module, .architecture = {90, 'a'}, .is_lifted = is_lifted};
    const std::string cubin =
        assemble_twin(ptxparse::parse(twin), "k", source, {16, 32, 64}, &ptxas_).cubin;
    return cubin.at(offsetof(Elf64_Ehdr, e_type)) == ET_REL;
  };
  EXPECT_TRUE(is_relocatable(true, 1000));
  EXPECT_FALSE(is_relocatable(true, 10));
  EXPECT_FALSE(is_relocatable(false, 1000));
  EXPECT_FALSE(is_relocatable(true, 1000, ".shared .b8 tile[64];"));
}

}  // namespace
}  // namespace ptxprobe::injector
