// A twin rounds as the running code does, whatever that code's cubin records.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "injector/service/twin_service.h"
#include "ptxparse/image.h"
#include "support/handles.h"
#include "tests/injector/fixture.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::injector {
namespace {

using abi::Outcome;
using testing::HasSubstr;
using Words = std::vector<std::string>;

/// Stores x * x + y, computed by `arithmetic`.
std::string kernel(const std::string& arithmetic = "mul.f32 t, x, x; add.f32 t, t, y;",
                   const std::string& name = "k") {
  return ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry " + name +
         R"((.param .u64 p)
{
  .reg .u64 a;
  .reg .f32 x, y, t;
  ld.param.u64 a, [p];
  ld.global.v2.f32 {x, y}, [a];
  )" + arithmetic +
         "\n  st.global.f32 [a], t;\n  ret;\n}\n";
}

/// Whether the machine code has an `FFMA`.
bool fuses(const std::string& cubin) {
  const std::string_view code = ptxparse::Cubin(cubin).code("k").value();
  for (size_t at = 0; at < code.size(); at += 16) {
    if (code[at] == 0x23 && (code[at + 1] & 1) == 0) return true;
  }
  return false;
}

class Arithmetic : public testing::Test {
 protected:
  std::string cubin_of(const std::string& ptxas, const std::string& ptx, Words words = {}) {
    words.insert(words.begin(), {ptxas, "-arch=sm_90", dir_.write("k.ptx", ptx), "-o", cubin_});
    const test::RunResult result = test::run(words);
    EXPECT_EQ(result.status, 0) << result.err;
    return test::read_file(cubin_);
  }

  abi::TwinCode twin_of(abi::AddImage image, const std::string& name = "k", pid_t program = 0) {
    TwinService service(spec_, sources_, {}, settings_);
    return service
        .build(*TwinService::load(std::move(image), program), {name, 0, 90, 90, {16, 64, 64}}, {})
        .code;
  }

  TwinSettings settings_ = TwinSettings::find(kPtxas);

 private:
  test::TempDir dir_;
  std::string cubin_ = dir_.file("k.cubin");
  std::vector<probes::SpecSource> sources_ = {{"-e", "at: memory, aggregate: {n: count()}", true}};
  probes::Spec spec_ = probes::load_specs(sources_);
};

TEST_F(Arithmetic, OfCuda12IsKeptThoughItsCubinsRecordNoOptions) {
  if (!std::filesystem::exists(PTXPROBE_OLD_PTXAS)) GTEST_SKIP() << "run scripts/judges.sh";
  for (const Words& options :
       {Words{"-lineinfo"}, Words{"-lineinfo", "--fmad=false"}, Words{"-lineinfo", "-O0"},
        Words{"-lineinfo", "-c", "--fmad=false"}, Words{"-g"}}) {
    const std::string running = cubin_of(PTXPROBE_OLD_PTXAS, kernel(), options);
    EXPECT_EQ(fuses(running), options == Words{"-lineinfo"}) << options.back();
    const abi::TwinCode twin = twin_of({.parts = {running, kernel()}});
    ASSERT_EQ(twin.outcome, Outcome::Probed) << options.back() << ": " << twin.detail;
    EXPECT_EQ(fuses(twin.cubin), fuses(running)) << options.back();
  }
  const std::string alone = cubin_of(PTXPROBE_OLD_PTXAS, kernel(), {"-lineinfo", "--fmad=false"});
  EXPECT_FALSE(fuses(twin_of({.parts = {alone}}).cubin));
}

TEST_F(Arithmetic, ThatThePtxDoesNotGiveIsLiftedOrRefused) {
  const std::string other = cubin_of(kPtxas, kernel("fma.rn.f32 t, x, x, y;"));
  const std::string unfused = kernel("mul.f32 t, x, x; add.f32 t, t, y; mul.f32 t, t, t;");
  const abi::TwinCode lifted = twin_of({.parts = {other, unfused}});
  ASSERT_EQ(lifted.outcome, Outcome::Probed) << lifted.detail;
  EXPECT_TRUE(fuses(lifted.cubin));

  settings_.code = CodeChoice::Ptx;
  const abi::TwinCode twin = twin_of({.parts = {other, unfused}});
  EXPECT_EQ(twin.outcome, Outcome::FusedArithmetic);
  EXPECT_THAT(twin.detail, HasSubstr("makes other arithmetic"));
}

TEST_F(Arithmetic, NeedsAnAssemblerOnlyWhereItCouldBeFused) {
  settings_.code = CodeChoice::Ptx;
  settings_.ptxas.reset();
  settings_.driver_assembles = true;
  const abi::TwinCode open = twin_of({.parts = {cubin_of(kPtxas, kernel(), {"-lineinfo"})}});
  EXPECT_EQ(open.outcome, Outcome::FusedArithmetic);
  EXPECT_THAT(open.detail, HasSubstr("no ptxas"));
  const std::string settled = cubin_of(kPtxas, kernel("fma.rn.f32 t, x, x, y;"), {"-lineinfo"});
  EXPECT_EQ(twin_of({.parts = {settled}}).outcome, Outcome::Probed);
}

TEST_F(Arithmetic, IsCheckedByThePtxasOfTheProgramsPackagesWhoseVersionIsAskedOnce) {
  settings_.code = CodeChoice::Ptx;
  const test::TempDir dir;
  std::filesystem::create_directories(dir.file("site-packages/torch/bin"));
  const std::string ptxas = dir.write("site-packages/torch/bin/ptxas",
                                      "#!/bin/sh\n[ \"$1\" = --version ] && echo >> " +
                                          dir.file("asked") + "\nexec " + kPtxas + " \"$@\"\n");
  std::filesystem::permissions(ptxas, std::filesystem::perms::owner_all);
  const Descriptor library(open(dir.write("site-packages/lib.so", "bytes").c_str(), O_RDWR));
  const Mapping loaded(library.get(), 0, 1);

  settings_.ptxas.reset();
  settings_.driver_assembles = true;
  const std::string cubin = cubin_of(kPtxas, kernel(), {"-lineinfo"});
  for (int module = 0; module < 3; ++module) {
    EXPECT_EQ(twin_of({.parts = {cubin}}, "k", getpid()).outcome, Outcome::Probed);
  }
  EXPECT_EQ(test::read_file(dir.file("asked")), "\n");
}

TEST_F(Arithmetic, OfAClosedLibraryHasToBeEqualByteForByte) {
  // The same arithmetic in other code.
  const auto image = [&](const std::string& name) {
    const std::string more = "mul.f32 t, x, x; add.f32 t, t, y; st.global.u64 [a+8], a;";
    return Words{cubin_of(kPtxas, kernel(more, name)),
                 kernel("mul.f32 t, x, x; add.f32 t, t, y;", name)};
  };
  EXPECT_EQ(twin_of({.parts = image("k")}).outcome, Outcome::Probed);
  EXPECT_EQ(twin_of({.parts = image("k"), .is_closed = true}).outcome, Outcome::ClosedLibrary);
  EXPECT_EQ(twin_of({.parts = image("cudnn_k")}, "cudnn_k").outcome, Outcome::ClosedLibrary);
  EXPECT_EQ(twin_of({.parts = {cubin_of(kPtxas, kernel()), kernel()}, .is_closed = true}).outcome,
            Outcome::Probed);
}

TEST_F(Arithmetic, IsTheDriversUnderForcedJit) {
  const test::TempDir dir;
  const test::RunResult nvcc =
      test::run({kNvcc, "-arch=sm_90", "-fatbin", "-Xptxas=--fmad=false",
                 dir.write("k.ptx", kernel()), "-o", dir.file("k.fatbin")});
  ASSERT_EQ(nvcc.status, 0) << nvcc.err;
  const std::string fatbin = test::read_file(dir.file("k.fatbin"));
  EXPECT_FALSE(twin_of({.parts = {fatbin}}).takes_jit_options);
  EXPECT_TRUE(twin_of({.parts = {fatbin}, .forces_jit = true}).takes_jit_options);
}

TEST(OlderDriver, GetsCodeThatItCanLoad) {
  if (!std::filesystem::exists(PTXPROBE_OLD_PTXAS)) GTEST_SKIP() << "run scripts/judges.sh";
  const ptxparse::Version driver{12, 2};
  const TwinSettings alone = TwinSettings::find("auto", driver);
  EXPECT_EQ(alone.driver_assembles, alone.ptxas.value().release().major > 12);
  const std::string before = std::getenv("PATH");
  const std::string folder = std::filesystem::path(PTXPROBE_OLD_PTXAS).parent_path();
  setenv("PATH", (before + ':' + folder).c_str(), 1);
  const TwinSettings beside = TwinSettings::find("auto", driver);
  setenv("PATH", before.c_str(), 1);
  EXPECT_FALSE(beside.driver_assembles);
  EXPECT_EQ(beside.ptxas.value().release().major, 12U);
}

}  // namespace
}  // namespace ptxprobe::injector
