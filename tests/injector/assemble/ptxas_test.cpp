// Running tools, finding ptxas, reading its log, and keeping its options.
#include "injector/assemble/ptxas.h"

#include <gtest/gtest.h>

#include <csignal>

#include "injector/analysis/fusion.h"
#include "ptxparse/parser.h"
#include "support/subprocess.h"
#include "tests/injector/fixture.h"

namespace ptxprobe::injector {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

constexpr const char* kMultiplyAdd = R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 p) {
  .reg .b64 a; .reg .f32 x, y, z, w;
  ld.param.u64 a, [p];
  ld.global.v4.f32 {x, y, z, w}, [a];
  mul.f32 x, x, y;
  add.f32 x, x, z;
  st.global.f32 [a], x;
})";

ToolResult shell(const std::string& script, std::string_view input = {},
                 std::chrono::milliseconds timeout = 60s) {
  return run_tool({"/bin/sh", "-c", script}, input, timeout);
}

TEST(RunTool, PassesInputAndKeepsOutputApartFromTheLog) {
  const std::string input(300'000, 'x');  // More than a pipe holds.
  const ToolResult result =
      shell(std::string("echo out; echo err >&2; cat ") + kToolInput + " > " + kToolOutput, input);
  EXPECT_EQ(result.failure, "");
  EXPECT_EQ(result.log, "out\nerr\n");
  EXPECT_EQ(result.output, input);
}

TEST(RunTool, SaysHowItFailed) {
  EXPECT_EQ(shell("exit 3").failure, "exited with status 3");
  EXPECT_EQ(shell("kill -KILL $$").failure, "was killed by signal 9");
  EXPECT_EQ(shell("sleep 600", {}, 50ms).failure, "did not finish within 0.05 s");
  EXPECT_EQ(run_tool({"/no/such/tool"}, {}, 60s).failure,
            "could not be started: No such file or directory");
}

TEST(RunTool, LeadsItsOwnProcessGroup) {
  EXPECT_EQ(shell("set -- $(cat /proc/$$/stat); test $5 = $$").failure, "");
}

TEST(RunTool, DoesNotInheritIgnoredOrBlockedSignals) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  const auto handler = std::signal(SIGUSR1, SIG_IGN);
  EXPECT_EQ(shell("kill -USR1 $$").failure, "was killed by signal " + std::to_string(SIGUSR1));
  std::signal(SIGUSR1, handler);
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
}

TEST(Ptxas, RejectsWhatIsNoPtxas) {
  EXPECT_THROW(Ptxas("/no/such/ptxas"), std::runtime_error);
  EXPECT_THROW(Ptxas("/bin/true"), std::runtime_error);
  EXPECT_THROW(Ptxas(PTXPROBE_CUDA_BIN_DIR "/nvcc"), std::runtime_error);
}

TEST(Ptxas, ReportsTheFirstErrorWithItsLine) {
  const Assembly assembly = Ptxas(kPtxas).assemble(
      ".version 8.0\n.target sm_90\n.entry k() {\n mov.u32 missing, 1;\n}", {90}, {});
  EXPECT_FALSE(assembly.ok());
  EXPECT_TRUE(assembly.log.error.starts_with("line 4: ")) << assembly.log.error;
}

TEST(PtxasLog, ReadsRegistersSpillsAndNotes) {
  const PtxasLog log = parse_ptxas_log(
      "ptxas warning : For entry k adjusting per thread register count of 16 to lower bound of 24\n"
      "ptxas info    : (C7508) Potential Performance Loss: 'setmaxnreg' ignored; unable to\n"
      "ptxas info    : (C7514) Potential Performance Loss: wgmma.mma_async are serialized due\n"
      "ptxas info    : Function properties for error\n"
      "    96 bytes stack frame, 88 bytes spill stores, 92 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 1 barriers, 40 bytes smem\n"
      "    8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads");
  EXPECT_EQ(log.registers, 168U);
  EXPECT_EQ(log.spill_bytes, 92U);
  EXPECT_EQ(log.worst_spill_bytes, 88U);
  EXPECT_EQ(log.error, "");
  ASSERT_EQ(log.notes.size(), 2U);
  EXPECT_TRUE(log.notes[0].ignores_setmaxnreg() && !log.notes[0].serialises_wgmma());
  EXPECT_TRUE(log.notes[1].serialises_wgmma() && !log.notes[1].ignores_setmaxnreg());
}

TEST(ResultOptions, KeepsWhatAffectsResultsInAnySpelling) {
  const ptxparse::Module module = ptxparse::parse(kMultiplyAdd);
  for (const char* line : {"-lineinfo  -O 1 -arch sm_90 -dlcm cg -m 64 -fmad false ",
                           "-O3 -O1 -dlcm=cg --fmad false --generate-line-info -o x.cubin",
                           "--fmad=false --opt-level=1 --def-load-cache cg -c"}) {
    const AssemblerOptions options = result_options(line, module);
    EXPECT_EQ(options.words, (Words{"--def-load-cache=cg", "--fmad=false", "--opt-level=1"}));
    EXPECT_FALSE(options.fuses);
  }
  EXPECT_TRUE(result_options("-O2 --fmad true -arch sm_90", module).fuses);
  EXPECT_EQ(result_options("--fmad", module).words, Words{});
}

TEST(ResultOptions, DebugBuildsAreUnoptimisedAndUnfused) {
  ptxparse::Module module = ptxparse::parse(kMultiplyAdd);
  const AssemblerOptions by_option = result_options("-g", module);
  const AssemblerOptions by_level = result_options("-O0", module);
  module.targets.emplace_back("debug");
  for (const AssemblerOptions& options : {by_option, by_level, result_options("-O3", module)}) {
    EXPECT_EQ(options.words, Words{"--opt-level=0"});
    EXPECT_FALSE(options.fuses);
  }
}

TEST(ResultOptions, KnowWhenPtxasFuses) {
  const Ptxas ptxas(kPtxas);
  const ptxparse::Module module = ptxparse::parse(kMultiplyAdd);
  ptxparse::Module unfusable = module;
  forbid_fusion(*unfusable.find_function("k"));
  for (const char* option : {"-O0", "-O1", "-O3", "--fmad=false", "-Ofc=mid", "-Ofc=max"}) {
    const auto code = ptxas.machine_code(module, {90}, {option});
    if (!code && ptxas.release().major < 13) continue;  // It may have no -Ofc.
    EXPECT_EQ(result_options(option, module).fuses,
              code != ptxas.machine_code(unfusable, {90}, {option}))
        << option;
  }
}

TEST(ForbidFusion, GivesTheCodeOfFmadFalse) {
  const Ptxas ptxas(kPtxas);
  ptxparse::Module module = ptxparse::parse(kMultiplyAdd);
  const auto unfused = ptxas.machine_code(module, {90}, {"--fmad=false"});
  ASSERT_TRUE(unfused);
  EXPECT_NE(ptxas.machine_code(module, {90}, {}), unfused);
  forbid_fusion(*module.find_function("k"));
  forbid_fusion(*module.find_function("k"));
  EXPECT_EQ(ptxas.machine_code(module, {90}, {}), unfused);
}

}  // namespace
}  // namespace ptxprobe::injector
