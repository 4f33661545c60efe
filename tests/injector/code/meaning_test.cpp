// Inlined functions assemble in the oldest PTX, and compute what the host does.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "injector/assemble/ptxas.h"
#include "injector/code/user_code.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/standin/gpu_fixture.h"

namespace ptxprobe::injector {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Defines functions for the host, and their text as kCode.
#define HOST_AND_DEVICE(...) \
  __VA_ARGS__                \
  constexpr const char* kCode = "#define NOINLINE __noinline__\n" #__VA_ARGS__;
#define NOINLINE

constexpr unsigned kThreads = 64;
constexpr const char* kCallWithThread =
    "cvt.u64.u32 %d0, %thread; call (%result), __ptxprobe_code_0, (%d0);";

uint64_t bits(double value) { return std::bit_cast<uint64_t>(value); }

class Meaning : public standin::GpuFixture {
 protected:
  /// A kernel around `body`, with the functions inlined.
  static ptxparse::Module inlined(const std::string& code, const std::vector<std::string>& names,
                                  const std::string& body) {
    probes::Spec spec;
    spec.functions = compile_user_code(code, names);
    ptxparse::Module module = ptxparse::parse(standin::kernel_around(body));
    module.version = {6, 3};
    module.targets = {"sm_70"};
    inline_user_code(*module.find_function("k"), spec);
    return module;
  }

  /// Each thread's %result.
  static Values results(const std::string& code, const std::string& body = kCallWithThread,
                        const std::vector<std::string>& names = {"f"}) {
    ptxparse::Module module = inlined(code, names, body);
    hoist_static_variables(module);
    const std::string ptx = print(module);
    EXPECT_THAT(ptx, Not(testing::ContainsRegex("\\scall|\\.loc\\s|\\.const")));
    EXPECT_EQ(Ptxas::find()->assemble(ptx, {90}, {}).log.error, "");
    return run_module(ptx);
  }

  static Values on_host(const auto& function) {
    Values values(kThreads);
    for (unsigned thread = 0; thread < kThreads; ++thread) values[thread] = function(thread);
    return values;
  }

 private:
  static Values run_module(const std::string& ptx) {
    Values values(kThreads);
    const size_t bytes = values.size() * sizeof(uint64_t);
    CUdeviceptr out = 0;
    void* parameters[] = {&out};
    EXPECT_EQ(cuMemAlloc(&out, bytes), CUDA_SUCCESS);
    EXPECT_EQ(cuLaunchKernel(load(ptx), 1, 1, 1, kThreads, 1, 1, 0, nullptr, parameters, nullptr),
              CUDA_SUCCESS);
    EXPECT_EQ(cuMemcpyDtoH(values.data(), out, bytes), CUDA_SUCCESS);
    return values;
  }
};

namespace conversions {
HOST_AND_DEVICE(enum class Mode : short{kLow = -3};
                short f(signed char a, unsigned short b, bool c, Mode d, float e) {
                  return a * 5 + b % 7 + c + (d == Mode::kLow) * 20 + int(e * 4);
                })
}  // namespace conversions

TEST_F(Meaning, ArgumentsAndResultsConvertAsInCpp) {
  const std::string body = R"(
    mad.wide.s32 %d0, %thread, 1031, -5000;  and.b64 %d1, %d0, 1;
    call (%result), __ptxprobe_code_0, (%d0, %d0, %d1, -3, 0x4004000000000000);)";
  EXPECT_EQ(results(conversions::kCode, body), on_host([](int thread) {
              const int x = thread * 1031 - 5000;
              return conversions::f(x, x, x & 1, conversions::Mode::kLow, 2.5F);
            }));
}

namespace calls {
// clang-format off
HOST_AND_DEVICE(
    struct Mixed { int a; double b; char c[5]; };
    NOINLINE Mixed grow(Mixed m, short by) { m.a += by; m.b *= 2; m.c[by & 3] = 9; return m; }
    NOINLINE void fill(int* out, int n, int from) { for (int i = 0; i < n; ++i) out[i] = from + i; }
    NOINLINE int collatz(unsigned n) {
      for (int steps = 0;; ++steps) { if (n <= 1) return steps; n = n % 2 ? 3 * n + 1 : n / 2; }
    }
    NOINLINE int twice(unsigned n) { return collatz(n) * 1000 + collatz(n + 7); }
    long f(int x) {
      int even[6], odd[6];
      fill(x & 1 ? odd : even, 6, x);
      fill(x & 1 ? even : odd, 6, -x);
      const Mixed m = grow(grow({x, 1.5, {1, 2, 3, 4, 5}}, -x), 2);
      return (twice(x) + collatz(x + 1) + even[x % 6] * 3 + odd[x % 5]) * 100L + m.a + long(m.b) + m.c[x % 5];
    })
// clang-format on
}  // namespace calls

TEST_F(Meaning, CallsWithStructsLoopsAndLocalArrays) {
  EXPECT_EQ(results(calls::kCode), on_host(calls::f));
}

namespace tables {
// clang-format off
HOST_AND_DEVICE(
    const short kPrimes[] = {2, 3, 5, 7, 11, -13, 0, 0};
    const char* const kWords[] = {"load", "store", "atomic"};
    int f(int x) {
      static const double kHalves[] = {0.5, 1.5, 2.5};
      switch (x % 9) {
        case 0: return 17;
        case 3: return kPrimes[x % 8];
        case 4: return int(kHalves[x % 2] * 2);
        default: return kWords[x % 3][x % 4] + kPrimes[x % 7];
      }
    })
// clang-format on
}  // namespace tables

TEST_F(Meaning, ConstantTables) {
  EXPECT_EQ(results(tables::kCode), on_host(tables::f));
  EXPECT_EQ(results("__constant__ int k[] = {4, 9, 2};\n"
                    "__noinline__ int at(const int* p, int i) { return p[i % 3]; }\n"
                    "int f(int x) { return k[x % 3] * 10 + at(k, x + 1); }"),
            on_host([](int x) { return std::array{49, 92, 24}[x % 3]; }));
}

TEST_F(Meaning, TablesAssembleInsideTheFunctionAndAreThereOnce) {
  const std::string body = fmt::format("{0}{0}{0}", kCallWithThread);
  const std::string code = "const int k[] = {77, 9, 2}; int f(int x) { return k[x % 3]; }";
  const std::string ptx = print(inlined(code, {"f"}, body));
  EXPECT_EQ(Ptxas::find()->assemble(ptx, {90}, {}).log.error, "");
  ASSERT_THAT(ptx, HasSubstr("{77,"));
  EXPECT_EQ(ptx.find("{77,"), ptx.rfind("{77,"));
}

TEST_F(Meaning, TheMathLibraryWithItsSlowPaths) {
  const auto expect_near = [](const char* expression, auto host, double tolerance) {
    const Values values = results(fmt::format(
        "double f(int i) {{ const double x = double(1L << i / 2) * (i + 1); return {}; }}",
        expression));
    for (unsigned i = 0; i < kThreads; ++i) {
      const double expected = host(static_cast<double>(1L << i / 2) * (i + 1));
      EXPECT_NEAR(std::bit_cast<double>(values[i]), expected, std::abs(expected) * tolerance)
          << expression << ", thread " << i;
    }
  };
  expect_near("sin(x)", [](double x) { return std::sin(x); }, 1e-15);
  expect_near("pow(x, 1.7)", [](double x) { return std::pow(x, 1.7); }, 1e-15);
  expect_near("sinf(x)", [](double x) { return std::sin(x); }, 1e-6);
}

TEST_F(Meaning, NoMultiplyCanFuse) {
  const std::string code = R"(float f(int i) {
    float x = i * 0.1f + 0.7f;
    asm("mul.f32 %0, %0, %0; add.f32 %0, %0, %0;" : "+f"(x));
    return x;
  })";
  EXPECT_THAT(print(inlined(code, {"f"}, kCallWithThread)),
              Not(testing::ContainsRegex("fma|(mul|add)\\.f32")));
  EXPECT_EQ(results(code), on_host([](int i) {
              const volatile float product = i * 0.1F;
              const float x = product + 0.7F;
              return bits(x * x * 2);
            }));
}

TEST_F(Meaning, HalfPrecisionFromTheToolkitsHeader) {
  EXPECT_EQ(results("#include <cuda_fp16.h>\n"
                    "float f(int i) { return __habs(__ushort_as_half(0xbc00 + i)); }"),
            on_host([](int i) { return bits(1 + i / 1024.0); }));
}

TEST_F(Meaning, AGuardSkipsTheBodyAndKeepsTheResult) {
  const std::string body = R"(
    and.b32 %r0, %thread, 1;  setp.eq.u32 %p0, %r0, 1;
    mad.wide.u32 %d0, %thread, 8, %out;  st.global.u32 [%d0], %thread;
    selp.b64 %d1, %d0, 0, %p0;  selp.b64 %d2, 0, %d0, %p0;  mov.b64 %d3, 1000;  mov.b64 %d4, 2000;
    @%p0 call (%d3), __ptxprobe_code_0, (%d1);
    @!%p0 call (%d4), __ptxprobe_code_1, (%d2);
    add.u64 %result, %d3, %d4;)";
  EXPECT_EQ(results("int f(const int* p) { return *p; } int g(int* p) { return 3 * *p; }", body,
                    {"f", "g"}),
            on_host([](int thread) { return thread % 2 ? thread + 2000 : 1000 + 3 * thread; }));
}

TEST_F(Meaning, TheProgramsNamesAreNeitherHiddenNorCaptured) {
  // NVRTC's own register names, and the first that the inliner would choose.
  const std::string body = R"(
    .reg .b64 %rd<4>, $in0_1_p<3>;
    cvt.u64.u32 %rd2, %thread;  mov.b64 %rd1, 100;  mov.b64 $in0_1_p1, 7;
    call (%rd1), __ptxprobe_code_0, (%rd2, %rd1);
    call (%result), __ptxprobe_code_0, (%rd1, $in0_1_p1);)";
  EXPECT_EQ(results("long f(long a, long b) { return 2 * a - b; }", body),
            on_host([](int thread) { return 2 * (2 * thread - 100) - 7; }));
}

}  // namespace
}  // namespace ptxprobe::injector
