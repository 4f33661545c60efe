// Which sites a spec matches, and what the site table says of them.
#include <gmock/gmock.h>

#include "injector/kernel_names.h"
#include "ptxparse/parser.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using testing::ElementsAre;
using Sites = InjectorTest;

constexpr const char* kModule = R"(.version 8.0
.target sm_90
.address_size 64
.func unreached(.reg .b64 p) { st.global.u32 [p], 0; }
.func helper(.reg .b64 p) { red.global.add.u32 [p], 1;
  exit; }
.entry k(.param .u64 p) { .reg .b64 q; .reg .b32 f, i; .reg .pred g;
  ld.param.u64 q, [p];
  ld.global.b32 f, [q]; add.f32 f, f, f;
  ld.global.b32 i, [q+4]; setp.eq.s32 g, i, 0;
  @g ret;
  @g bra over;
  bra over;
over: call helper, (q);
  st.shared.v2.b32 [i], {i, i};
})";

constexpr const char* kHopper = R"(.version 8.0
.target sm_90a
.address_size 64
.entry k(.param .u64 p) { .reg .b64 q; .reg .b32 s, n; .reg .f32 d<4>; .reg .pred g;
  cp.async.ca.shared.global [s], [q], 8;
  cp.async.cg.shared.global.L2::cache_hint [s], [q], 16, n, q; cp.async.commit_group;
  cp.async.bulk.global.shared::cta.bulk_group [q], [s], 256; cp.async.bulk.prefetch.L2.global [q], 16;
work: cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [q, {n}], [s];
retry: mbarrier.try_wait.parity.shared.b64 g, [s], 0; @g bra ready;
  nanosleep.u32 20; bra retry;
ready: wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, q, q, 1, 1, 1, 0, 0;
  wgmma.wait_group.sync.aligned 1;
  @g bra work;
  wgmma.wait_group.sync.aligned 0;
  st.global.v2.f32 [q], {d0, d1}; bar.sync 3;
})";

std::vector<uint32_t> lines_matching(const std::string& probe, const char* module = kModule) {
  const probes::Spec spec = spec_of(probe);
  std::vector<uint32_t> lines;
  for (const abi::Site& site : Injector(spec).match(ptxparse::parse(module), "k")) {
    lines.push_back(site.ptx_line);
  }
  return lines;
}

TEST_F(Sites, AreFoundInTheKernelAndWhatItCalls) {
  EXPECT_THAT(lines_matching("{at: kernel.entry}"), ElementsAre(7));
  EXPECT_THAT(lines_matching("{at: kernel.exit}"), ElementsAre(11, 7, 6));
  EXPECT_THAT(lines_matching("{at: load}"), ElementsAre(9, 10));
  EXPECT_THAT(lines_matching("{at: store}"), ElementsAre(15));
  EXPECT_THAT(lines_matching("{at: atomic}"), ElementsAre(5));
  EXPECT_THAT(lines_matching("{at: branch}"), ElementsAre(12));
}

TEST_F(Sites, AreNarrowedByStaticFields) {
  const auto where = [](const std::string& test) {
    return lines_matching("{at: [load, store, atomic], when: '" + test + "'}");
  };
  EXPECT_THAT(where("size == 8 && tid.x > 3"), ElementsAre(15));
  EXPECT_THAT(where(R"(space == "global" && access != "read")"), ElementsAre(5));
  EXPECT_THAT(where(R"(function == "helper" || opcode ~ "st.*")"), ElementsAre(15, 5));
}

TEST_F(Sites, HaveTheColumnOfTheOutermostFrame) {
  constexpr const char* kOneLine = R"(.version 8.0
.target sm_90
.address_size 64
.file 1 "a.cu"
.entry k() { .reg .b64 q; .reg .b32 f;
  .loc 1 5 9
  ld.global.b32 f, [q];
  .loc 1 5 21
  .loc 1 2 9, function_name inner, inlined_at 1 5 21
  ld.global.b32 f, [q+4];
  .loc 1 5 0
  ld.global.b32 f, [q+8];
})";
  EXPECT_THAT(lines_matching("{at: load, when: column == 9}", kOneLine), ElementsAre(7));
  EXPECT_THAT(lines_matching("{at: load, when: column == 21}", kOneLine), ElementsAre(10));
  EXPECT_THAT(lines_matching("{at: load, when: '!has(column)'}", kOneLine), ElementsAre(12));
}

TEST_F(Sites, IncludeCallsAndFunctions) {
  EXPECT_THAT(lines_matching(R"({at: call, when: target == "helper"})"), ElementsAre(14));
  EXPECT_THAT(lines_matching("{at: [function.entry, function.exit]}"), ElementsAre(5));
  EXPECT_THAT(lines_matching("{at: block}"), ElementsAre(8, 12, 13, 14, 5));
}

TEST_F(Sites, DescribeTheFarSideOfACopy) {
  const auto where = [](const std::string& test) {
    return lines_matching("{at: copy, when: '" + test + "'}", kHopper);
  };
  EXPECT_THAT(where(R"(space == "global")"), ElementsAre(5, 6, 7, 8));
  EXPECT_THAT(where(R"(access == "write")"), ElementsAre(7));
  EXPECT_THAT(where("size == 8"), ElementsAre(5, 6));  // The second knows only at run time.
  EXPECT_THAT(where("!has(size) && !has(addr) && has(shared_addr)"), ElementsAre(8));
  EXPECT_THAT(where("has(sectors)"), ElementsAre(5, 6));
}

TEST_F(Sites, TakeARetryLoopAsOneWait) {
  EXPECT_THAT(lines_matching("{at: barrier}", kHopper), ElementsAre(9, 12, 14, 15));
  EXPECT_THAT(lines_matching("{at: barrier, when: barrier_id == 3}", kHopper), ElementsAre(15));
  EXPECT_THAT(lines_matching("{at: [loop, branch]}", kHopper), ElementsAre(13, 13));
}

TEST_F(Sites, GiveAccumulatorsOnceTheyAreSafeToRead) {
  EXPECT_THAT(lines_matching("{at: mma}", kHopper), ElementsAre(11));
  EXPECT_THAT(
      lines_matching(R"({at: instruction, when: mnemonic == "wgmma" && has(dst)})", kHopper),
      ElementsAre(14));
  EXPECT_THAT(lines_matching(R"({at: [barrier, store], when: 'has(reg("d0"))'})", kHopper),
              ElementsAre(15));
}

TEST_F(Sites, OfARegionAreTheFirstMatchesThatAThreadCanReach) {
  const auto region = [](const std::string& from, const std::string& to) {
    return lines_matching("{at: region, from: " + from + ", to: " + to + '}');
  };
  EXPECT_THAT(region("ptx_line >= 9 && ptx_line < 11", "ptx_line == 12"), ElementsAre(9, 12));
  // The store would open it again with nothing left to close it.
  EXPECT_THAT(region(R"(opcode ~ "*b32")", R"(opcode ~ "setp*")"), ElementsAre(9, 10));
  EXPECT_THAT(region("ptx_line == 14", R"(function == "helper")"), ElementsAre(14, 5));
}

TEST_F(Sites, ShareOneCounterWhereAllPassEquallyOften) {
  const Twin twin = twin_of(kernel_with("add.f32 u, a, b;"),
                            "{at: instruction, by: [opcode], aggregate: {n: count()}}");
  EXPECT_EQ(twin.info.table.cells.total(), 1U);
  EXPECT_EQ(twin.info.table.groups.size(), 13U - 2);  // The three loads in a row are one.
}

TEST_F(Sites, ReadUntypedValuesAsTheKernelUsesThem) {
  const Twin twin = twin_of(kModule, "{at: load, capture: [value, size]}");
  const std::vector<abi::Emitter>& emitters = twin.info.table.emitters;
  ASSERT_EQ(emitters.size(), 2U);
  EXPECT_THAT(emitters[0].captures[0].words, ElementsAre(abi::WordType::Float));
  EXPECT_THAT(emitters[1].captures[0].words, ElementsAre(abi::WordType::Unsigned));
  EXPECT_TRUE(emitters[0].captures[1].words.empty());
  EXPECT_EQ(emitters[0].captures[1].constant, abi::Value(int64_t{4}));
}

TEST_F(Sites, NeedNoCounterForAStaticSum) {
  const Twin twin = twin_of(kModule, "{at: load, aggregate: {n: count(), bytes: sum(size)}}");
  EXPECT_EQ(twin.info.table.cells.total(), 1U);
  EXPECT_TRUE(twin.info.table.emitters.empty());
}

TEST(KernelNames, AreDemangledWithAndWithoutTheSignature) {
  const probes::KernelNames names = kernel_names("_ZN2ns4fillIfEEvPT_i");
  EXPECT_EQ(names.demangled, "void ns::fill<float>(float*, int)");
  EXPECT_EQ(names.short_name, "ns::fill<float>");
  EXPECT_EQ(kernel_names("f").demangled, "f");
  EXPECT_EQ(kernel_names("_Zbroken").short_name, "_Zbroken");
}

}  // namespace
}  // namespace ptxprobe::injector
