// The registers of the twins that `rewrite` adds, as ptxas reports them.
#include <filesystem>

#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

constexpr const char* kTwin = "__ptxprobe_twin_k";
constexpr const char* kHeavyProbe =
    "at: store, when: ptx_line % 16 == 0, capture: [addr, value, hits, clock]";

/// A kernel that holds `count` values at once.
std::string kernel(const std::string& directives, int count, const std::string& first = "") {
  std::string loads;
  std::string stores;
  for (int i = 0; i < count; ++i) {
    const std::string place = "[%a+" + std::to_string(4 * i) + "]";
    const std::string value = "%v" + std::to_string(i);
    loads.append("ld.volatile.global.u32 ").append(value).append(", ").append(place).append(";\n");
    stores.append("st.volatile.global.u32 ").append(place).append(", ").append(value).append(";\n");
  }
  return ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry k(.param .u64 p) " +
         directives + "\n{\n.reg .b64 %a;\n.reg .b32 %v<99>;\n" + first +
         "ld.param.u64 %a, [p];\n" + loads + stores + "ret;\n}\n";
}

class RewrittenRegisters : public CommandTest {
 protected:
  RunResult rewrite(const std::string& ptx, const Words& options = {}) const {
    Words words = {"rewrite", "-e", kHeavyProbe, dir_.write("k.ptx", ptx), "-o", output_};
    words.insert(words.end(), options.begin(), options.end());
    return ptxprobe(words);
  }

  int registers(const std::string& name) const {
    const RunResult ptxas =
        cuda_tool("ptxas", {"-v", "-arch=sm_90a", output_, "-o", dir_.file("k.cubin")});
    EXPECT_TRUE(succeeded(ptxas));
    const size_t used = ptxas.err.find("Used ", ptxas.err.find("function '" + name + "'"));
    return std::stoi(ptxas.err.substr(used + 5));
  }

  /// A ptxas that runs `action` instead whenever its input has a twin.
  std::string ptxas_that(const std::string& action) const {
    const std::string path = dir_.write(
        "ptxas", "#!/bin/sh\nreal=" PTXPROBE_CUDA_BIN_DIR "/ptxas\ncase \"$*\" in *_twin_*) " +
                     action + "; exit ;; esac\nexec $real \"$@\"\n");
    std::filesystem::permissions(path, std::filesystem::perms(0700));
    return path;
  }
};

TEST_F(RewrittenRegisters, ItWarnsOfATwinThatPtxasSerialises) {
  const auto note = [&](const std::string& function) {
    return ptxas_that(
        "echo \"ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions "
        "are serialized due to a call in the function '" +
        function + "'\"; $real \"$@\"");
  };
  const RunResult of_twin = rewrite(kernel("", 16), {"--assembler", note(kTwin)});
  EXPECT_TRUE(succeeded(of_twin));
  EXPECT_TRUE(has(of_twin.err, "kernel 'k': with probes its wgmma instructions are serialised"));
  EXPECT_EQ(rewrite(kernel("", 16), {"--assembler", note("k")}).err, "");
}

TEST_F(RewrittenRegisters, NaiveCodeMergesNoLanes) {
  const auto rewritten = [&](const Words& options) {
    Words words = {"rewrite",
                   "-e",
                   "at: store, aggregate: {n: sum(value)}",
                   dir_.write("k.ptx", kernel("", 2)),
                   "-o",
                   "-"};
    words.insert(words.end(), options.begin(), options.end());
    return ptxprobe(words).out;
  };
  EXPECT_TRUE(has(rewritten({}), "shfl"));
  const std::string naive = rewritten({"--naive"});
  EXPECT_TRUE(has(naive, "red.global"));
  EXPECT_FALSE(has(naive, "shfl"));
}

// A block of 1,024 threads has 64 registers for each.
TEST_F(RewrittenRegisters, ATwinRunsAsLargeABlockAsItsOriginal) {
  const Words sums = {
      "-e",
      "at: load, aggregate: {a: sum(value), b: min(value), c: max(value), d: sum(value * value)}"};
  ASSERT_TRUE(succeeded(rewrite(kernel("", 56), sums)));
  ASSERT_LE(registers("k"), 64);
  EXPECT_TRUE(has(read_file(output_), ".maxnreg 64"));
  EXPECT_LE(registers(kTwin), 64);
}

TEST_F(RewrittenRegisters, ATwinKeepsItsKernelsBounds) {
  for (const auto& [directives, most] : {std::pair{".maxntid 1024", 64},
                                         {".reqntid 1024 .minnctapersm 2", 32},
                                         {".maxnreg 24", 24}}) {
    ASSERT_TRUE(succeeded(rewrite(kernel(directives, 24))));
    EXPECT_LE(registers(kTwin), most) << directives;
  }
}

TEST_F(RewrittenRegisters, ATwinWithSetmaxnregStartsWithItsOriginalsCount) {
  const std::string ptx =
      kernel(".maxntid 384 .minnctapersm 1", 16, "setmaxnreg.inc.sync.aligned.u32 232;\n");
  ASSERT_TRUE(succeeded(rewrite(ptx)));
  EXPECT_EQ(registers(kTwin), registers("k"));

  const std::string miscounts = ptxas_that("$real \"$@\" 2>&1 | sed 's/Used [0-9]*/Used 160/'");
  EXPECT_TRUE(has(rewrite(ptx, {"--assembler", miscounts}).err, "start with 160 registers"));
  EXPECT_FALSE(has(read_file(output_), kTwin));
}

TEST_F(RewrittenRegisters, ATwinThatPtxasRejectsIsLeftOut) {
  const std::string rejects = ptxas_that("echo 'ptxas fatal   : Insufficient registers'; false");
  const RunResult result = rewrite(kernel("", 16), {"--assembler", rejects});
  EXPECT_TRUE(succeeded(result));
  EXPECT_TRUE(has(result.err, "kernel 'k' is left unprobed"));
  EXPECT_FALSE(has(read_file(output_), "__ptxprobe_"));
  EXPECT_EQ(rewrite(kernel("", 16), {"--assembler", rejects, "--no-trial"}).err, "");
  EXPECT_TRUE(has(read_file(output_), kTwin));
}

TEST_F(RewrittenRegisters, BoundedTwinsLink) {
  for (const char* directives : {"", ".maxntid 1024 .minnctapersm 2"}) {
    ASSERT_TRUE(succeeded(rewrite(kernel(directives, 56))));
    const std::string object = dir_.file("k.cubin");
    ASSERT_TRUE(succeeded(cuda_tool("ptxas", {"-c", "-arch=sm_90a", output_, "-o", object})));
    EXPECT_TRUE(succeeded(cuda_tool("nvlink", {"-arch=sm_90a", object, "-o", dir_.file("all")})));
  }
}

}  // namespace
}  // namespace ptxprobe::test
