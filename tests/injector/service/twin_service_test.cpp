// From an image and a request to the code that an agent loads.
#include "injector/service/twin_service.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <future>
#include <map>

#include "injector/assemble/ptxas.h"
#include "injector/injector.h"
#include "ptxparse/image.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/cli/example_ptx.h"
#include "tests/injector/fixture.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::injector {
namespace {

using abi::Outcome;

constexpr const char* kCopy = "_Z4copyPi";

BuiltTwin build(TwinService& service, const std::string& image, const std::string& kernel = kCopy,
                const std::bitset<probes::kMaxProbes>& silenced = {}) {
  return service.build(*TwinService::load({.parts = {image}}), {kernel, 0, 90, 90, {16, 32, 64}},
                       silenced);
}

class Twins : public ::testing::Test {
 protected:
  TwinService service_for(const std::string& assembler, bool allow_ptx_mismatch = false,
                          CodeChoice code = CodeChoice::Auto) const {
    TwinSettings settings = TwinSettings::find(assembler);
    settings.allow_ptx_mismatch = allow_ptx_mismatch;
    settings.code = code;
    return {spec_, sources_, {}, settings};
  }

  std::vector<probes::SpecSource> sources_ = {
      {"-e", "at: load, capture: [addr], aggregate: {n: count()}", true}};
  probes::Spec spec_ = probes::load_specs(sources_);
};

TEST_F(Twins, ComeAsACubinAndAsPtx) {
  TwinService service = service_for(kPtxas);
  const BuiltTwin twin = build(service, test::kTwoKernels);
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
  EXPECT_EQ(ptxparse::Cubin(twin.code.cubin).kernels(), std::vector<std::string>{kCopy});
  EXPECT_EQ(ptxparse::parse(twin.code.ptx).find_function(kCopy)->params.size(), 2U);
  EXPECT_EQ(twin.code.parameter_count, 1U);
  EXPECT_EQ(twin.code.context_offset, 8U);
  EXPECT_TRUE(twin.code.emits_events);
  EXPECT_GT(twin.code.cells.total(), 0U);
  EXPECT_EQ(twin.table.sites.at(0).ptx_line, 10U);
  EXPECT_GT(twin.registers, 0U);
  EXPECT_LE(twin.registers, 32U);
}

TEST_F(Twins, DebugBuildsAreAssembledAndStayUnfused) {
  const test::TempDir dir;
  const std::string source =
      dir.write("k.cu", "extern \"C\" __global__ void k(float* p) { p[0] = p[1] * p[2] + p[3]; }");
  const test::RunResult nvcc =
      test::run({kNvcc, "-G", "-arch=sm_90", "-fatbin", source, "-o", dir.file("k.fatbin")});
  ASSERT_EQ(nvcc.status, 0) << nvcc.err;
  TwinService service = service_for(kPtxas);
  const BuiltTwin twin = build(service, test::read_file(dir.file("k.fatbin")), "k");
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
  EXPECT_NE(twin.code.cubin, "");
  EXPECT_NE(twin.code.ptx.find("mul.rn.f32"), std::string::npos);
  EXPECT_EQ(twin.code.ptx.find("fma."), std::string::npos);
}

TEST_F(Twins, CodeLoadedUnoptimisedStaysUnfused) {
  const std::string ptx = R"(.version 8.0
    .target sm_90
    .address_size 64
    .visible .entry k(.param .u64 p, .param .f32 x) {
      .reg .u64 a;
      .reg .f32 f<4>;
      ld.param.u64 a, [p];
      ld.param.f32 f0, [x];
      ld.global.f32 f1, [a];
      mul.f32 f2, f0, f0;
      add.f32 f3, f2, f1;
      st.global.f32 [a], f3;
      ret;
    })";
  TwinService service = service_for(kPtxas);
  for (const std::string options : {"", "--opt-level=0 "}) {
    const BuiltTwin twin =
        service.build(*TwinService::load({.parts = {ptx}, .jit_options = options}),
                      {"k", 0, 90, 90, {16, 64, 64}}, {});
    ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
    EXPECT_TRUE(twin.code.takes_jit_options);
    EXPECT_EQ(twin.code.ptx.find("mul.rn.f32") != std::string::npos, !options.empty());
  }
}

TEST_F(Twins, OnlyRecursionAsksForMoreStack) {
  const test::TempDir dir;
  const std::string source = dir.write("k.cu", R"(
    __device__ __noinline__ int f(int* p, int n) { return n <= 0 ? 0 : (p[n] = f(p, p[n])) ^ n; }
    extern "C" __global__ void k(int* p, int n) { p[0] = f(p, n); })");
  const test::RunResult nvcc =
      test::run({kNvcc, "-arch=sm_90", "-ptx", source, "-o", dir.file("k.ptx")});
  ASSERT_EQ(nvcc.status, 0) << nvcc.err;
  const std::string ptx = test::read_file(dir.file("k.ptx"));
  TwinService service = service_for(kPtxas);
  const BuiltTwin twin = build(service, ptx, "k");
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;

  const auto stack_at_depth = [](const std::string& text, uint32_t depth) {
    uint64_t bytes = 0;
    for (const auto& [function, frame] :
         injector::Ptxas(kPtxas).assemble(text, {90}, {}).log.frames) {
      bytes += uint64_t{frame} * (function == "_Z1fPii" ? depth : 1);
    }
    return bytes;
  };
  for (const uint32_t depth : {1, 1000}) {
    const uint64_t unprobed = stack_at_depth(ptx, depth);
    const uint64_t probed = stack_at_depth(twin.code.ptx, depth);
    ASSERT_GT(probed, unprobed);
    EXPECT_GE(twin.code.stack.limit_for(unprobed), probed);
    EXPECT_LT(twin.code.stack.limit_for(unprobed), 2 * probed);
  }
  EXPECT_EQ(build(service, test::kTwoKernels).code.stack.factor, 0U);

  TwinService driver = service_for("driver");
  EXPECT_EQ(build(driver, ptx, "k").code.stack.factor, 8U);
  EXPECT_EQ(build(driver, test::kTwoKernels).code.stack.factor, 0U);
}

TEST_F(Twins, TheDriverGetsOnlyPtx) {
  TwinService service = service_for("driver");
  const BuiltTwin twin = build(service, test::kTwoKernels, kCopy, 1);
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
  EXPECT_EQ(twin.code.cubin, "");
  EXPECT_NE(twin.code.ptx.find(".maxnreg 32"), std::string::npos);
  EXPECT_FALSE(twin.code.emits_events) << "the probe is silenced";
}

TEST_F(Twins, FailuresAreOutcomes) {
  TwinService service = service_for(kPtxas);
  const std::string three = std::string(test::kTwoKernels) + test::kIndirectKernel;
  EXPECT_EQ(build(service, three, "clear").code.outcome, Outcome::NoSites);
  EXPECT_EQ(build(service, three, "dispatch").code.outcome, Outcome::IndirectCall);
  EXPECT_EQ(build(service, three, "absent").code.outcome, Outcome::NoPtx);
  EXPECT_EQ(build(service, test::kBrokenModule, "k").code.outcome, Outcome::BadPtx);
  EXPECT_EQ(build(service, "\x01\x02\x03").code.outcome, Outcome::BadPtx);
  EXPECT_EQ(build(service, test::too_deep_loops(), "k").code.outcome, Outcome::BadPtx);
  EXPECT_THROW(TwinSettings::find("/no/such/ptxas"), std::runtime_error);
}

TEST_F(Twins, ABareCubinIsToldHowToKeepItsPtx) {
  const test::TempDir dir;
  const std::string cubin = dir.file("k.cubin");
  const std::string ptx =
      dir.write("k.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }");
  ASSERT_EQ(test::run({kPtxas, "-arch=sm_90", ptx, "-o", cubin}).status, 0);
  TwinService service = service_for(kPtxas, false, CodeChoice::Ptx);
  const abi::TwinCode code = build(service, test::read_file(cubin), "k").code;
  EXPECT_EQ(code.outcome, Outcome::NoPtx);
  EXPECT_NE(code.detail.find("CU_JIT_GENERATE_LINE_INFO"), std::string::npos) << code.detail;
}

TEST_F(Twins, ARewrittenModuleIsNotProbedTwice) {
  ptxparse::Module module = ptxparse::parse(test::kTwoKernels);
  const std::string generated = injector::Injector(spec_).add_twin(module, kCopy, {}).name;
  TwinService service = service_for(kPtxas);
  const BuiltTwin twin = build(service, ptxparse::print(module));
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
  EXPECT_EQ(twin.table.sites.size(), 1U);
  EXPECT_EQ(build(service, ptxparse::print(module), generated).code.outcome, Outcome::NotSelected);
}

TEST_F(Twins, ThreadsGetTheSameCode) {
  TwinService service = service_for(kPtxas);
  const auto image = TwinService::load({.parts = {test::kTwoKernels}});
  std::vector<std::future<BuiltTwin>> builds(4);
  for (auto& future : builds) {
    future = std::async(std::launch::async, [&] {
      return service.build(*image, {kCopy, 0, 90, 90, {16, 32, 64}}, {});
    });
  }
  const std::string expected = build(service, test::kTwoKernels).code.ptx;
  ASSERT_NE(expected, "");
  for (auto& future : builds) EXPECT_EQ(future.get().code.ptx, expected);
}

TEST_F(Twins, NameTheirProbesAndRates) {
  sources_ = {{"-e", "at: atomic", true}, {"-e", "at: load, sample: 8", true}};
  spec_ = probes::load_specs(sources_);
  TwinService service = service_for("driver");
  const BuiltTwin twin = build(service, test::kTwoKernels);
  EXPECT_EQ(twin.code.probes, std::vector{1U});
  EXPECT_EQ(twin.code.rates, std::vector{8U});
}

TEST_F(Twins, ComeFromOtherPtxOnlyOnRequest) {
  const test::TempDir dir;
  const std::string source =
      dir.write("k.cu", "extern \"C\" __global__ void k(int* p) { p[0] = p[1] + __CUDA_ARCH__; }");
  const test::RunResult nvcc =
      test::run({kNvcc, "-fatbin", "-gencode=arch=compute_90,code=sm_90",
                 "-gencode=arch=compute_75,code=compute_75",
                 "-gencode=arch=compute_80,code=compute_80", source, "-o", dir.file("k.fatbin")});
  ASSERT_EQ(nvcc.status, 0) << nvcc.err;
  const std::string fatbin = test::read_file(dir.file("k.fatbin"));
  TwinService lifting = service_for(kPtxas);
  const BuiltTwin lifted = build(lifting, fatbin, "k");
  ASSERT_EQ(lifted.code.outcome, Outcome::Probed) << lifted.code.detail;
  EXPECT_NE(lifted.code.ptx.find(", 900;"), std::string::npos);
  EXPECT_EQ(lifted.table.sites.at(0).machine_opcode, "LDG.E");
  EXPECT_EQ(lifting
                .build(*TwinService::load({.parts = {fatbin}, .is_closed = true}),
                       {"k", 0, 90, 90, {16, 32, 64}}, {})
                .code.outcome,
            Outcome::ClosedLibrary);

  TwinService strict = service_for(kPtxas, false, CodeChoice::Ptx);
  EXPECT_EQ(build(strict, fatbin, "k").code.outcome, Outcome::PtxMismatch);

  TwinService lenient = service_for(kPtxas, true);
  const BuiltTwin twin = build(lenient, fatbin, "k");
  ASSERT_EQ(twin.code.outcome, Outcome::Probed) << twin.code.detail;
  EXPECT_NE(twin.code.ptx.find(", 800;"), std::string::npos);
  EXPECT_EQ(ptxparse::Cubin(twin.code.cubin).architecture().sm, 90U);
  EXPECT_NE(twin.warnings.at(0).find("--allow-ptx-mismatch"), std::string::npos);
}

/// Writes a module for that architecture, with one kernel and a manifest that names it.
std::string assemble_with_manifest(const test::TempDir& dir, const std::string& kernel,
                                   const std::string& sm, const std::string& option) {
  ptxparse::Module module = ptxparse::parse(
      ".version 8.0\n.target sm_75\n.address_size 64\n"
      ".visible .global .u32 before_" +
      kernel +
      " = 1;\n"
      ".visible .entry " +
      kernel + "() { ret; }");
  embed_manifest(module, write_manifest({.twins = {{kernel}}}), kernel);
  std::string cubin = dir.file(kernel + ".cubin");
  const test::RunResult ptxas = test::run(
      {kPtxas, option, "-arch=sm_" + sm, dir.write("k.ptx", ptxparse::print(module)), "-o", cubin});
  EXPECT_EQ(ptxas.status, 0) << ptxas.err;
  return cubin;
}

std::vector<std::string> kernels_in_manifests(const std::string& file, uint32_t device_sm) {
  std::vector<std::string> names;
  const auto image = TwinService::load({.parts = {test::read_file(file)}});
  for (const Manifest& manifest : TwinService::manifests(*image, device_sm)) {
    names.push_back(manifest.twins.at(0).original);
  }
  return names;
}

TEST(LoadedManifests, OneForEachLinkedModule) {
  const test::TempDir dir;
  const std::string linked = dir.file("linked.cubin");
  test::run({PTXPROBE_CUDA_BIN_DIR + std::string("/nvlink"), "-arch=sm_90", "-o", linked,
             assemble_with_manifest(dir, "one", "90", "-c"),
             assemble_with_manifest(dir, "two", "90", "-c")});
  EXPECT_THAT(kernels_in_manifests(linked, 90), testing::UnorderedElementsAre("one", "two"));
  EXPECT_THAT(kernels_in_manifests(dir.file("k.ptx"), 90), testing::ElementsAre("two"));
  EXPECT_THAT(kernels_in_manifests(dir.write("k.ptx", test::kTwoKernels), 90), testing::IsEmpty());
}

TEST(LoadedManifests, ThatOfTheCodeThatRunsComesFirst) {
  const test::TempDir dir;
  const std::string fatbin = dir.file("k.fatbin");
  std::vector<std::string> command = {PTXPROBE_CUDA_BIN_DIR "/fatbinary", "--create=" + fatbin};
  for (const std::string sm : {"80", "86", "90"}) {
    command.push_back("--image3=kind=elf,sm=" + sm + ",file=");
    command.back() += assemble_with_manifest(dir, "k" + sm, sm, "-O3");
  }
  ASSERT_EQ(test::run(command).status, 0);
  EXPECT_THAT(kernels_in_manifests(fatbin, 89), testing::ElementsAre("k86", "k80"));
  EXPECT_THAT(kernels_in_manifests(fatbin, 90), testing::ElementsAre("k90"));
}

TEST_F(Twins, AreDumpedOnRequest) {
  const test::TempDir dir;
  setenv("PTXPROBE_DUMP", dir.file("new").c_str(), 1);
  TwinService service = service_for("driver");
  unsetenv("PTXPROBE_DUMP");
  const BuiltTwin twin = build(service, test::kTwoKernels);
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(dir.file("new"))) {
    files[entry.path().stem().extension()] = test::read_file(entry.path());
  }
  using testing::Key;
  using testing::Pair;
  EXPECT_THAT(files,
              testing::UnorderedElementsAre(Pair(".original", test::kTwoKernels), Key(".sites"),
                                            Key(".plan"), Key(".snippets"), Key(".placement"),
                                            Key(".rewritten"), Pair(".twin", twin.code.ptx)));
}

TEST(LoadedManifests, ThatDisagreeAboutAKernelAreNotUsedForIt) {
  const auto twins_found = [](const char* second_probe) {
    const test::TempDir dir;
    std::vector<std::string> link = {PTXPROBE_CUDA_BIN_DIR "/nvlink", "-arch=sm_90", "-o",
                                     dir.file("linked")};
    for (const char* probe : {"at: load", second_probe}) {
      const std::string name = std::to_string(link.size());
      ptxparse::Module module = ptxparse::parse(
          ".version 8.0\n.target sm_90\n.address_size 64\n.weak .entry k() { ret; }");
      embed_manifest(module, write_manifest({{{"-e", probe, true}}, {}, {{"k"}}}), name);
      test::run({kPtxas, "-c", "-arch=sm_90", dir.write("k.ptx", ptxparse::print(module)), "-o",
                 link.emplace_back(dir.file(name + ".cubin"))});
    }
    test::run(link);
    size_t twins = 0;
    const auto image = TwinService::load({.parts = {test::read_file(dir.file("linked"))}});
    for (const Manifest& found : TwinService::manifests(*image, 90)) twins += found.twins.size();
    return twins;
  };
  EXPECT_EQ(twins_found("at: load"), 2U);
  EXPECT_EQ(twins_found("at: store"), 0U);
}

}  // namespace
}  // namespace ptxprobe::injector
