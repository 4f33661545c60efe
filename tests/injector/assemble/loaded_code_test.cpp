// Which PTX is chosen from images that NVIDIA's own tools built.
#include "injector/assemble/loaded_code.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "injector/refusal.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::injector {
namespace {

/// ptxas embeds the PTX in its cubin if it has source lines.
std::string ptx(const std::string& target, const std::string& kernel = "k", bool lines = false) {
  return fmt::format(".version 8.0\n.target sm_{}\n.address_size 64\n.visible .entry {}()\n{}\n",
                     target, kernel,
                     lines ? "{\n.loc 1 1 1\nret;\n}\n.file 1 \"k.cu\"" : "{ ret; }");
}

class LoadedCodeTest : public ::testing::Test {
 protected:
  std::string tool_output(const std::string& tool, std::vector<std::string> command) {
    command.insert(command.begin(), PTXPROBE_CUDA_BIN_DIR "/" + tool);
    const test::RunResult result = test::run(command);
    EXPECT_EQ(result.status, 0) << result.err;
    return test::read_file(dir_.file("out"));
  }

  std::string cubin(const std::string& target, bool lines = false) {
    return tool_output("ptxas",
                       {"-arch=sm_" + target, dir_.write("in.ptx", ptx(target, "k", lines)), "-o",
                        dir_.file("out")});
  }

  std::string fatbin(const std::vector<std::string>& cubins,
                     const std::vector<std::string>& ptx_targets) {
    std::vector<std::string> command = {"--create=" + dir_.file("out"), "-64"};
    for (const std::string& sm : cubins) {
      command.push_back(
          fmt::format("--image3=kind=elf,sm={},file={}", sm, dir_.write(sm + ".cubin", cubin(sm))));
    }
    for (const std::string& sm : ptx_targets) {
      command.push_back(
          fmt::format("--image3=kind=ptx,sm={},file={}", sm, dir_.write(sm + ".ptx", ptx(sm))));
    }
    return tool_output("fatbinary", command);
  }

  /// "PTX_TARGET on MACHINE_CODE", or the name of the refusal.
  static std::string choice(std::vector<std::string> parts, uint32_t device_sm, uint32_t ptx_sm,
                            const std::string& kernel = "k") {
    try {
      LoadedCode code(std::move(parts));
      const KernelSource source = code.source_of(kernel, device_sm, ptx_sm);
      return fmt::format("{} on {}", source.module->architecture(), source.architecture.name());
    } catch (const Refusal& refusal) {
      return std::string(abi::describe(refusal.outcome()).name);
    }
  }

  test::TempDir dir_;
};

TEST_F(LoadedCodeTest, PtxTextIsAssembledForTheDevice) {
  EXPECT_EQ(choice({ptx("75")}, 90, 75), "sm_75 on sm_90");
  EXPECT_EQ(choice({ptx("90a") + '\0'}, 90, 90), "sm_90a on sm_90a");
}

TEST_F(LoadedCodeTest, TakesThePtxThatTheRunningCodeWasBuiltFrom) {
  const std::string image = fatbin({"80", "90"}, {"75", "80", "90"});
  EXPECT_EQ(choice({image}, 90, 90), "sm_90 on sm_90");
  EXPECT_EQ(choice({image}, 86, 80), "sm_80 on sm_80");
  EXPECT_EQ(choice({image}, 75, 75), "sm_75 on sm_75");
  EXPECT_EQ(choice({image}, 120, 90), "sm_90 on sm_120");
}

TEST_F(LoadedCodeTest, RefusesPtxOfAnotherArchitecture) {
  EXPECT_EQ(choice({fatbin({"90"}, {"75"})}, 90, 90), "ptx_mismatch");
  EXPECT_EQ(choice({fatbin({"90"}, {})}, 90, 90), "no_ptx");
  EXPECT_EQ(choice({cubin("90")}, 90, 90), "no_ptx");
}

TEST_F(LoadedCodeTest, SpecificTargetsGoWithSpecificCode) {
  EXPECT_EQ(choice({fatbin({"90a"}, {"90", "90a"})}, 90, 90), "sm_90a on sm_90a");
  EXPECT_EQ(choice({fatbin({"90"}, {"90a", "90"})}, 90, 90), "sm_90 on sm_90");
  EXPECT_EQ(choice({fatbin({"90a"}, {"90"})}, 90, 90), "ptx_mismatch");
  EXPECT_EQ(choice({fatbin({"90"}, {"90a"})}, 90, 90), "ptx_mismatch");
  EXPECT_EQ(choice({fatbin({"90a"}, {"90a", "90"})}, 100, 90), "sm_90 on sm_100");
}

TEST_F(LoadedCodeTest, UsesThePtxInsideACubin) {
  EXPECT_EQ(choice({cubin("90", true)}, 90, 90), "sm_90 on sm_90");
}

TEST_F(LoadedCodeTest, FindsThePartThatDefinesTheKernel) {
  const std::vector<std::string> parts = {ptx("90", "kernel_two"), ptx("90", "kernel")};
  LoadedCode code(parts);
  EXPECT_EQ(code.source_of("kernel", 90, 90).text, parts[1]);
  EXPECT_EQ(code.source_of("kernel_two", 90, 90).text, parts[0]);
  EXPECT_EQ(choice(parts, 90, 90, "kern"), "no_ptx");
}

TEST_F(LoadedCodeTest, KeepsTheOptionsOfAnNvccBuild) {
  const std::string source = dir_.write("k.cu", "extern \"C\" __global__ void k() {}");
  for (const auto& [option, fuses] : std::vector<std::pair<std::string, bool>>{
           {"-lineinfo", true}, {"--fmad=false", false}, {"-G", false}}) {
    LoadedCode code(
        {tool_output("nvcc", {"-arch=sm_90", "-fatbin", option, source, "-o", dir_.file("out")})});
    EXPECT_EQ(code.source_of("k", 90, 90).options.fuses, fuses) << option;
  }
}

TEST_F(LoadedCodeTest, JitOptionsCountOnlyWhereTheDriverAssembles) {
  LoadedCode code({fatbin({"80"}, {"80"})}, "--opt-level=0 ");
  const KernelSource assembled = code.source_of("k", 90, 80);
  EXPECT_FALSE(assembled.machine_code);
  EXPECT_FALSE(assembled.options.fuses);
  EXPECT_EQ(assembled.options.words, std::vector<std::string>{"--opt-level=0"});
  const KernelSource shipped = code.source_of("k", 80, 80);
  EXPECT_TRUE(shipped.machine_code);
  EXPECT_TRUE(shipped.options.fuses);
}

TEST_F(LoadedCodeTest, BrokenImagesAreBadPtx) {
  EXPECT_EQ(choice({ptx("90") + "}"}, 90, 90), "bad_ptx");
  EXPECT_EQ(choice({fatbin({}, {"90"}).substr(0, 40)}, 90, 90), "bad_ptx");
}

}  // namespace
}  // namespace ptxprobe::injector
