// `ptxprobe lift`, and what it refuses.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/lifter/runner.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::lifter {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kHeader = ".version 8.4\n.target sm_80\n.address_size 64\n";
constexpr const char* kPlainKernel = R"(
.global .u32 bias = 5;
.visible .entry add_bias(.param .u64 p) {
  .reg .b32 %r<2>; .reg .b64 %d;
  ld.param.u64 %d, [p]; ld.global.u32 %r0, [%d]; ld.global.u32 %r1, [bias];
  add.u32 %r0, %r0, %r1; st.global.u32 [%d], %r0; ret;
})";

class Lift : public testing::Test {
 protected:
  test::RunResult lift_file(const std::string& file, const std::vector<std::string>& options = {}) {
    std::vector<std::string> command = {PTXPROBE, "lift", file, "-o", out_};
    command.insert(command.end(), options.begin(), options.end());
    return test::run(command);
  }

  std::string compile(const std::string& source, std::vector<std::string> options) {
    options.insert(options.begin(), {PTXPROBE_CUDA_BIN_DIR "/nvcc", dir_.write("k.cu", source),
                                     "-o", dir_.file("k.bin")});
    const test::RunResult nvcc = test::run(options);
    EXPECT_EQ(nvcc.status, 0) << nvcc.err;
    return dir_.file("k.bin");
  }

  test::TempDir dir_;
  std::string out_ = dir_.file("out.ptx");
  std::string cubin_ = assemble(std::string(kHeader) + kPlainKernel, {90});
};

TEST_F(Lift, ItsOutputRunsInTheOriginalsPlace) {
  const test::RunResult run = lift_file(dir_.write("k.cubin", cubin_));
  ASSERT_EQ(run.status, 0) << run.err;
  const std::string ptx = test::read_file(out_);
  EXPECT_THAT(ptx, HasSubstr(": STG.E "));
  const Device device;
  EXPECT_EQ(device.run(Device::load(ptx), "add_bias", {1, 1, 1}, {1, 1, 1}, 0, {37}),
            std::vector{42U});
}

TEST_F(Lift, NamesWhatIsInTheWayAndWritesTheRest) {
  const std::string file = compile(R"(#include <cstdio>
    #include <cassert>
    __device__ int twice(int x) { return 2 * x; }
    __device__ int (*chosen)(int) = twice;
    __device__ __noinline__ int tree(int* p, int n) { return n < 2 ? p[n] : tree(p, n - 1) ^ tree(p + 1, n - 2) * 3; }
    extern "C" {
    __global__ void fine(int* p) { assert(p[0] > 0); printf("%d\n", p[1]); }
    __global__ void fetches(float* p, cudaTextureObject_t t) { p[0] = tex1Dfetch<float>(t, p[1]); }
    __global__ void points(int* p) { p[0] = chosen(p[0]); }
    __global__ void recurses(int* p) { p[0] = tree(p, p[0]); }
    __global__ void grows(int* p) { volatile int* a = (int*)alloca(p[0]); a[p[1]] = 1; p[0] = a[p[2]]; }
    __global__ void cublas_like(int* p) { p[0] = 1; }
    })",
                                   {"-cubin", "-arch=sm_90"});
  const test::RunResult run = lift_file(file);
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(
      run.err,
      AllOf(testing::ContainsRegex("cannot lift fetches: `TLD.* at 0x[0-9a-f]+ has no rule"),
            HasSubstr("cannot lift points: "), HasSubstr("cannot lift recurses: it is recursive"),
            HasSubstr("cannot lift grows: "),
            HasSubstr("cannot lift cublas_like: it is from one of NVIDIA's closed libraries")));
  const std::string ptx = test::read_file(out_);
  EXPECT_THAT(ptx, AllOf(HasSubstr("vprintf"), HasSubstr("__assertfail")));
  EXPECT_EQ(ptxparse::Cubin(assemble(ptx, {90})).kernels(), std::vector<std::string>{"fine"});
  EXPECT_EQ(lift_file(file, {"--kernel", "fi*"}).status, 0);
  EXPECT_THAT(lift_file(file, {"--kernel", "none"}).err,
              HasSubstr("has no kernels that --kernel selects"));
}

TEST_F(Lift, AsksWhichArchitecture) {
  const std::string file = compile(
      "__global__ void k(int* p) { *p = __CUDA_ARCH__; }",
      {"-fatbin", "-gencode=arch=compute_75,code=sm_75", "-gencode=arch=compute_90,code=sm_90"});
  EXPECT_THAT(lift_file(file).err,
              HasSubstr("has machine code for sm_75, sm_90: choose one with --arch"));
  EXPECT_THAT(lift_file(file, {"--arch", "sm_75"}).err,
              HasSubstr("machine code for sm_75 is not lifted"));
  EXPECT_FALSE(std::filesystem::exists(out_));
  ASSERT_EQ(lift_file(file, {"--arch", "sm_90"}).status, 0);
  EXPECT_THAT(test::read_file(out_), HasSubstr(", 900;"));
}

TEST_F(Lift, NeverDecodesAClosedLibrary) {
  const std::string source = "__global__ void k(int* p) { *p = 1; }";
  for (const std::string& file :
       {dir_.write("libcudnn_ops.so.9", cubin_),
        compile(source, {"-shared", "-arch=sm_90", "-Xcompiler=-fPIC",
                         "-Xlinker=-soname=libcublas.so.13", "--cudart=none"})}) {
    const test::RunResult run = lift_file(file);
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr("is one of NVIDIA's closed libraries"));
    EXPECT_FALSE(std::filesystem::exists(out_));
  }
}

TEST_F(Lift, BadInputGetsAnErrorAndNothingIsLost) {
  std::string scrambled = cubin_;
  const size_t code = ptxparse::Cubin(scrambled).code("add_bias")->data() - scrambled.data();
  scrambled.replace(code + 32, 16, 16, '\xff');
  dir_.write("out.ptx", "kept");
  for (const auto& [bytes, message] :
       {std::pair(cubin_.substr(0, cubin_.size() / 2), "k.cubin: "),
        {scrambled, "nvdisasm"},
        {std::string(kHeader) + kPlainKernel, "has no machine code"}}) {
    const test::RunResult run = lift_file(dir_.write("k.cubin", bytes));
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr(message));
    EXPECT_EQ(test::read_file(out_), "kept");
  }
  EXPECT_THAT(lift_file(dir_.write("out.ptx", cubin_)).err, HasSubstr("would overwrite"));
  EXPECT_EQ(test::read_file(out_), cubin_);
}

}  // namespace

}  // namespace ptxprobe::lifter
