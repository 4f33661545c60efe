// Findings name the line that the user wrote. The programs are frameworks/lines*.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/gpu/framework_programs.h"
#include "tests/support/marked_lines.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;

class UserLines : public GpuTest {
 protected:
  void copy_program(const std::string& name) { file_ = dir_.write(name, read_file(script(name))); }

  RunOptions options() const {
    return {
        .environment = {"CUPY_CACHE_DIR=" + dir_.file("cupy"),
                        "TRITON_CACHE_DIR=" + dir_.file("triton"),
                        "TORCHINDUCTOR_CACHE_DIR=" + dir_.file("inductor"),
                        "TORCHINDUCTOR_COMPILE_THREADS=1", "XLA_PYTHON_CLIENT_PREALLOCATE=false"},
        .timeout_seconds = 150};
  }

  void find_nans(const Words& command, Words more = {}) {
    more.insert(more.end(), {"-p", "nan"});
    run_ = run_probed(ptxprobe_path(), more, command, options());
    ASSERT_EQ(run_.process.status, 0);
  }

  /// `where` of the first finding on the marked line, or an empty object.
  Json where(const std::string& mark) const {
    const int line = line_marked(file_, mark);
    for (const Row& finding : run_.findings_of("nan")) {
      if (finding.where.at("file") != file_ || finding.where.at("line") != line) continue;
      EXPECT_THAT(finding.message,
                  HasSubstr(std::filesystem::path(place_marked(file_, mark)).filename()));
      return finding.where;
    }
    ADD_FAILURE() << "no finding is on the line marked " << mark;
    return Json::object();
  }

  /// The lines of the program in a finding's stack.
  std::vector<int> own_lines(const Json& where) const {
    std::vector<int> lines;
    for (const Json& frame : where.value("stack", Json::array())) {
      if (frame.at("user")) lines.push_back(frame.at("line"));
    }
    return lines;
  }

  void TearDown() override {
    if (!HasFailure()) return;
    std::cout << brief(run_.process) << '\n';
    for (const Row& finding : run_.findings_of("nan"))
      std::cout << finding.message << '\n' << finding.where << '\n';
    for (const std::string& warning : run_.summary.warnings) std::cout << warning << '\n';
  }

  const TempDir dir_;
  std::string file_;
  ProbedRun run_;
};

TEST_F(UserLines, OfEagerPyTorchForwardBackwardAndInAGraph) {
  if (!has_modules({"torch"})) GTEST_SKIP() << "needs PyTorch";
  copy_program("lines_torch.py");
  find_nans({"python3", file_},
            {"-e", R"({name: roots, at: kernel.entry, when: op ~ "aten::sqrt*" && thread == 0,
                                           by: [module], aggregate: {n: count()}})"});
  EXPECT_EQ(run_.process.out, "32\n[inf, inf, inf, inf] True\n[nan, nan, nan, nan]\n");
  EXPECT_EQ(where("layer").value("op", ""), "aten::sqrt");
  EXPECT_EQ(where("layer").value("module", ""), "layers.2");
  EXPECT_EQ(where("backward").value("op", ""), "SqrtBackward0");
  EXPECT_EQ(run_.findings_of("nan").size(), 3U);
  EXPECT_EQ(where("graph").value("op", ""), "aten::div");
  for (const Json& module : {Json("layers.0"), Json("layers.1"), Json("layers.2"), Json()})
    EXPECT_EQ(run_.total("roots", "n", {{"module", module}}), 1U) << module;
}

TEST_F(UserLines, OfCompiledPyTorchAlsoFromItsCachesAfterAnEdit) {
  if (!has_modules({"torch"})) GTEST_SKIP() << "needs PyTorch";
  copy_program("lines_compiled.py");
  for (int round = 0; round < 2; ++round) {
    SCOPED_TRACE(round);
    find_nans({"python3", file_}, {"--kernel", "triton*"});
    EXPECT_EQ(run_.process.out, "64\n4096\n");
    EXPECT_EQ(where("fused").value("op", ""), "aten::log");
    EXPECT_FALSE(where("fused").contains("alternatives"));
    EXPECT_EQ(where("backward").value("module", ""), "0");
    dir_.write("lines_compiled.py", "\n" + read_file(file_));
    if (HasFailure()) break;
  }
}

TEST_F(UserLines, OfJax) {
  if (!has_modules({"jax"})) GTEST_SKIP() << "needs JAX";
  copy_program("lines_jax.py");
  find_nans({"python3", file_});
  EXPECT_EQ(run_.process.out, "1024\n1024\n");
  EXPECT_FALSE(where("helper").contains("guess"));
  EXPECT_FALSE(where("second").contains("guess"));
}

TEST_F(UserLines, OfTritonWithInlinedCallsAndTheLaunch) {
  if (!has_modules({"triton"})) GTEST_SKIP() << "needs Triton";
  copy_program("lines_triton.py");
  find_nans({"python3", file_}, {"--kernel", "kernel"});
  EXPECT_EQ(own_lines(where("helper")),
            (std::vector{line_marked(file_, "helper"), line_marked(file_, "inlined"),
                         line_marked(file_, "launch")}));
  EXPECT_EQ(own_lines(where("sum")),
            (std::vector{line_marked(file_, "sum"), line_marked(file_, "launch")}));
  EXPECT_FALSE(where("sum").contains("guess"));
}

TEST_F(UserLines, OfCuPyInTheLiteralsThatHoldItsKernels) {
  if (!has_modules({"cupy"})) GTEST_SKIP() << "needs CuPy";
  copy_program("lines_cupy.py");
  for (const char* option : {"-DCOMPILED_THEN_CACHED", "-DCOMPILED_THEN_CACHED", "-lineinfo"}) {
    SCOPED_TRACE(option);
    find_nans({"python3", file_, option});
    EXPECT_EQ(own_lines(where("helper")),
              (std::vector{line_marked(file_, "helper"), line_marked(file_, "inlined"),
                           line_marked(file_, "launch")}));
    EXPECT_EQ(where("elementwise").value("kernel", ""), "ratio");
    EXPECT_THAT(where("operator").value("kernel", ""), HasSubstr("divide"));
  }
}

TEST_F(UserLines, OfCudaCppWithInlinedCallsAndTheLaunch) {
  copy_program("lines.cu");
  if (run({"sh", "-c", "command -v nvcc"}).status != 0) GTEST_SKIP() << "needs nvcc";
  for (const char* level : {"-O0", "-O2"}) {
    SCOPED_TRACE(level);
    ASSERT_EQ(run({"nvcc", "-arch=native", "-g", "-lineinfo", level, file_, "-o", dir_.file("app")})
                  .status,
              0);
    find_nans({dir_.file("app")});
    EXPECT_EQ(own_lines(where("helper")),
              (std::vector{line_marked(file_, "helper"), line_marked(file_, "inlined"),
                           line_marked(file_, "launch")}));
  }
}

}  // namespace
}  // namespace ptxprobe::test
