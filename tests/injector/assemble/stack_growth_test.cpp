// The stack that twins need, from call graphs and frame sizes.
#include <gtest/gtest.h>

#include "injector/assemble/twin_assembly.h"
#include "ptxparse/parser.h"

namespace ptxprobe::injector {
namespace {

using Growth = std::pair<uint32_t, uint32_t>;

StackUse use_of(const std::string& functions) {
  return stack_use(ptxparse::parse(".version 8.0\n.target sm_90\n.address_size 64\n" + functions));
}

Growth growth_of(const StackUse& use, const FrameSizes& original, const FrameSizes& twin) {
  const abi::StackGrowth growth = stack_growth(use, original, twin);
  return {growth.factor, growth.extra_bytes};
}

TEST(StackUse, OnlyFunctionsOnACycleAreRecursive) {
  const StackUse use = use_of(R"(
    .func leaf() { ret; }
    .func self() { call self; call leaf; ret; }
    .func odd();
    .func even() { call odd; ret; }
    .func odd() { call even; call self; ret; }
    .entry k() { call even; ret; })");
  EXPECT_EQ(use.recursive, (decltype(use.recursive){"even", "odd", "self"}));
}

TEST(StackUse, IsStaticWithoutCyclesOrAlloca) {
  EXPECT_FALSE(
      use_of(".func a() { ret; } .func b() { call a; ret; } .entry k() { call a; call b; ret; }")
          .is_dynamic());
  EXPECT_TRUE(use_of(".entry k() { .reg .u64 p; alloca.u64 p, 64; ret; }").is_dynamic());
}

TEST(StackGrowth, FramesAreReadFromTheLog) {
  const PtxasLog log = parse_ptxas_log(
      "ptxas info    : Function properties for k\n"
      "    48 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n"
      "ptxas info    : Used 53 registers, used 0 barriers, 64 bytes cumulative stack size\n"
      "ptxas info    : Function properties for _Z1fPii\n"
      "    96 bytes stack frame, 80 bytes spill stores, 80 bytes spill loads\n");
  EXPECT_EQ(log.frames, (FrameSizes{{"k", 48}, {"_Z1fPii", 96}}));
}

TEST(StackGrowth, IsTheWorstRatioOnACycleAndTheOtherFramesGrowth) {
  EXPECT_EQ(growth_of({{"f", "g"}}, {{"k", 16}, {"f", 32}, {"g", 80}, {"shrunk", 64}},
                      {{"k", 48}, {"f", 104}, {"g", 160}, {"shrunk", 8}, {"emit", 96}}),
            Growth(4, 32 + 96));
  EXPECT_EQ(growth_of({.allocates = true}, {{"k", 16}}, {{"k", 48}}), Growth(1, 32));
}

TEST(StackGrowth, CoversFramesThatTheOriginalLacks) {
  EXPECT_EQ(growth_of({{"f", "g"}}, {{"f", 32}}, {{"f", 96}, {"g", 16}}), Growth(4, 16));
  EXPECT_EQ(growth_of({{"f"}}, {{"f", 0}}, {{"f", 40}}), Growth(5, 40));
}

}  // namespace
}  // namespace ptxprobe::injector
