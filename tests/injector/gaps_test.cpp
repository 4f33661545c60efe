// Every instruction that a probe asks about is a site or a gap.
#include <gmock/gmock.h>

#include "ptxparse/parser.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kBlackwell = ".version 8.8\n.target sm_100a";
constexpr const char* kTile = ".shared .align 128 .b8 tile[8192];";

std::vector<std::string> gaps_of(const std::string& ptx, const probes::Spec& spec) {
  try {
    return Injector(spec).make_twin(ptxparse::parse(ptx), "k", {}).info.gaps;
  } catch (const NoSites& none) {
    return none.gaps();
  }
}

std::vector<std::string> gaps_of(const std::string& body, const std::string& probe) {
  return gaps_of(kernel_with(body, kTile, kBlackwell), spec_of(probe));
}

probes::Spec builtin(const std::string& name) {
  return probes::load_specs(
      {probes::read_spec_file(PTXPROBE_SOURCE_DIR "/probes/builtin/" + name + ".yaml")});
}

/// The opcodes at which `spec` has code, in a twin that ptxas accepts.
std::vector<std::string> probed_opcodes(const std::string& body, const probes::Spec& spec,
                                        uint32_t sm = 100) {
  const std::string header = ".version 8.8\n.target sm_" + std::to_string(sm) + 'a';
  const Twin twin =
      Injector(spec).make_twin(ptxparse::parse(kernel_with(body, kTile, header)), "k", {});
  const Ptxas ptxas(PTXPROBE_CUDA_BIN_DIR "/ptxas");
  EXPECT_TRUE(ptxas.machine_code(twin.module, {sm, 'a'}, {})) << body;
  std::vector<std::string> opcodes;
  opcodes.reserve(twin.info.table.sites.size());
  for (const abi::Site& site : twin.info.table.sites) opcodes.push_back(site.opcode);
  return opcodes;
}

bool knows_blackwell() {
  return Ptxas(PTXPROBE_CUDA_BIN_DIR "/ptxas")
      .assemble(kernel_with("", "", kBlackwell), {100, 'a'}, {})
      .ok();
}

TEST(Accesses, OfEveryFamilyAreSites) {
  if (!knows_blackwell()) GTEST_SKIP() << "needs CUDA 12.9";
  for (const auto& [at, instruction] : std::vector<std::pair<std::string, std::string>>{
           {"load", "multimem.ld_reduce.add.u32 j, [q];"},
           {"store", "multimem.st.b32 [q], i;"},
           {"atomic", "multimem.red.add.u32 [q], i;"},
           {"store", "st.bulk.weak.shared::cta [i], z, 0;"},
           {"load", "wmma.load.a.sync.aligned.row.m16n16k16.global.s8 {j, m}, [q];"},
           {"store", "wmma.store.d.sync.aligned.row.m8n8k32.shared.s32 [tile], {i, m};"}}) {
    const probes::Spec spec = spec_of("{at: " + at + ", capture: [addr, size, value, space]}");
    EXPECT_THAT(probed_opcodes(instruction, spec),
                Contains(instruction.substr(0, instruction.find(' '))));
  }
}

TEST(Nan, WatchesBlockScaledProducts) {
  if (!knows_blackwell()) GTEST_SKIP() << "needs CUDA 12.9";
  const std::string product =
      "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3"
      ".f32.ue8m0";
  EXPECT_THAT(probed_opcodes(product + " {a, b, u, v}, {i, i, m, m}, {i, m}, {a, b, c, c},"
                                       " i, {0, 0}, m, {0, 0};",
                             builtin("nan"), 120),
              Contains(product));
}

TEST(Gaps, NanCannotSeeIntoTensorMemory) {
  const auto gaps = [](const std::string& kind) {
    const std::string product = "tcgen05.mma.cta_group::1.kind::" + kind + " [i], z, z, m, g;";
    return gaps_of(kernel_with(product, "", kBlackwell), builtin("nan"));
  };
  EXPECT_THAT(gaps("f16"),
              ElementsAre(AllOf(HasSubstr("tcgen05.mma"), HasSubstr("tensor memory"))));
  EXPECT_THAT(gaps("i8"), IsEmpty());
}

TEST(Gaps, ATextureFetchIsALoadWithNoAddress) {
  const std::string fetch = "tex.1d.v4.f32.s32 {a, b, u, v}, [z, {i}];";
  EXPECT_THAT(gaps_of(fetch, "{at: load, aggregate: {n: sum(size)}}"),
              ElementsAre(HasSubstr("cannot judge tex.1d")));
  EXPECT_THAT(gaps_of(fetch, "{at: store}"), IsEmpty());
  EXPECT_THAT(gaps_of(fetch, R"({at: load, when: space == "shared"})"), IsEmpty());
}

TEST(Gaps, AWholeMatrixHasBytesButNoSectors) {
  const std::string load = "wmma.load.a.sync.aligned.row.m16n16k16.global.s8 {j, m}, [q];";
  const std::string ptx = kernel_with(load, "", kBlackwell);
  EXPECT_THAT(gaps_of(ptx, builtin("coalescing")), ElementsAre(HasSubstr("wmma.load.a")));
  EXPECT_THAT(gaps_of(ptx, builtin("mem-bytes")), IsEmpty());
  EXPECT_THAT(gaps_of(ptx, builtin("bank-conflicts")), IsEmpty());
}

TEST(Gaps, ATensorCopyHasNoKnownSize) {
  const std::string copy =
      "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [q, {i}], [tile];";
  EXPECT_THAT(gaps_of(copy, "{at: copy, aggregate: {n: sum(size)}}"),
              ElementsAre(HasSubstr("descriptor")));
  EXPECT_THAT(gaps_of(copy, "{at: copy, aggregate: {n: count()}}"), IsEmpty());
}

TEST(Gaps, AnUnknownInstructionMayAccessMemory) {
  EXPECT_THAT(gaps_of("teleport.b32 [q], i;", "{at: atomic}"),
              ElementsAre(HasSubstr("cannot judge teleport.b32")));
  EXPECT_THAT(gaps_of("teleport.b32 [q], i;", "{at: branch}"), IsEmpty());
}

TEST(Gaps, AFloatOfEightBitsCannotBeTestedForANan) {
  EXPECT_THAT(gaps_of(".reg .b16 e; cvt.rn.satfinite.e4m3x2.f32 e, a, b; st.global.b16 [q], e;",
                      "{at: store, when: isnan(value)}"),
              ElementsAre(HasSubstr("st.global.b16")));
}

TEST(Gaps, WithNoAssemblerToAskNeighboursMayBeMerged) {
  const auto gaps = [](const std::string& offset) {
    return gaps_of("ld.shared.f32 u, [i]; ld.shared.f32 v, [i+" + offset + "];",
                   "{at: load, aggregate: {n: sum(bank_conflicts)}}");
  };
  EXPECT_THAT(gaps("4"), ElementsAre(AllOf(HasSubstr("and 1 more"), HasSubstr("may merge"))));
  EXPECT_THAT(gaps("64"), IsEmpty());
}

}  // namespace
}  // namespace ptxprobe::injector
