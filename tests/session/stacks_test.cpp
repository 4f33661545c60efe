// Results lead to the lines that launched their kernels. The programs are in stacks/.
#include <filesystem>
#include <regex>
#include <sstream>

#include "runtime/abi/messages.h"
#include "tests/session/standin_run.h"
#include "tests/support/marked_lines.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kPythonProgram =
    PTXPROBE_SOURCE_DIR "/tests/session/stacks/python_program.py";
constexpr const char* kTorchProgram = PTXPROBE_SOURCE_DIR "/tests/session/stacks/torch_program.py";
constexpr const char* kNativeSource =
    PTXPROBE_SOURCE_DIR "/tests/session/stacks/native_program.cpp";
constexpr const char* kByCaller =
    "{name: n, at: store, by: [caller, op, module], aggregate: {n: count()}}";

std::string judge(const std::string& path) { return PTXPROBE_BINARY_DIR "/judges/" + path; }

uint64_t stores_from(const ProbedRun& run, const char* file, const std::string& mark) {
  return run.total("n", "n", {{"caller", place_marked(file, mark)}});
}

std::string short_place(const char* file, const std::string& mark) {
  return std::filesystem::path(place_marked(file, mark)).filename();
}

class PythonStacks : public testing::TestWithParam<const char*> {};

TEST_P(PythonStacks, LeadToTheUsersLine) {
  const std::string python = judge(std::string("python") + GetParam() + "/bin/python3");
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "run scripts/judges.sh";
  const ProbedRun run = run_json({"-e", kByCaller, "-p", "nan"}, {python, "-B", kPythonProgram});
  ASSERT_EQ(run.process.status, 0) << brief(run.process);
  for (const auto& [mark, launches] :
       {std::pair("top", 1U), {"negative", 1U}, {"generator", 3U}, {"thread", 1U}})
    EXPECT_EQ(stores_from(run, kPythonProgram, mark), 32 * launches) << mark;
  for (int cell = 0; cell < 20; ++cell)
    EXPECT_EQ(run.total("n", "n", {{"caller", "/cells/é" + std::to_string(cell) + ".py:1"}}), 32U)
        << cell;

  ASSERT_EQ(run.findings_of("nan").size(), 1U);
  const Row finding = run.findings_of("nan")[0];
  EXPECT_TRUE(
      finding.message.starts_with(short_place(kPythonProgram, "negative") + " (PTX:7) in root"))
      << finding.message;
  EXPECT_EQ(finding.where.at("file"), kPythonProgram);
  EXPECT_EQ(finding.where.at("line"), line_marked(kPythonProgram, "negative"));
  // The framework's function, 61 calls of the user's, the lambda and the module.
  const Json& stack = finding.where.at("stack");
  ASSERT_EQ(stack.size(), 64U);
  EXPECT_FALSE(stack[0].at("user"));
  EXPECT_EQ(stack[1].at("function"), "größe");
  EXPECT_EQ(stack.back().at("line"), line_marked(kPythonProgram, "outer"));
}

INSTANTIATE_TEST_SUITE_P(CPython, PythonStacks,
                         testing::Values("3.10", "3.11", "3.12", "3.13", "3.14"));

// A stack and the launch that has it reach ptxprobe by different ways, in either order.
TEST(HostTraceStacks, ALaunchFromANewPlaceHasItsLine) {
  const std::string python = judge("python3.12/bin/python3");
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "run scripts/judges.sh";
  const TempDir dir;
  const RunResult result =
      run_text({"--host-trace", "--format", "json", "-o", dir.file("out")},
               {python, "-B", "-c", R"(import framework
exec(compile("framework.root(1)\n" * 5000, "/model.py", "exec")))"},
               {"PYTHONPATH=" PTXPROBE_SOURCE_DIR "/tests/session/stacks/site-packages"});
  ASSERT_EQ(result.status, 0) << brief(result);
  int launches = 0;
  std::istringstream lines(read_file(dir.file("out")));
  for (std::string text; std::getline(lines, text);) {
    const Json line = Json::parse(text);
    if (line.at("type") != "host" || line.at("kind") != "launch") continue;
    ASSERT_EQ(line.at("caller"), "/model.py:" + std::to_string(++launches));
  }
  EXPECT_EQ(launches, 5000);
}

TEST(TorchStacks, NameOperatorsLayersAndTheForwardLineOfBackwardKernels) {
  const std::string python = judge("torch/bin/python3");
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "run scripts/judges.sh";
  const ProbedRun run = run_json({"-e", kByCaller, "-p", "nan"}, {python, "-B", kTorchProgram});
  ASSERT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.process.out, "5\n") << "torch.profiler still sees each call";
  for (const char* module : {"layers.0", "layers.1", "layers.2", "shared", "head.0"}) {
    for (const char* op : {"framework::root", "RootBackward"}) {
      const Json key = {
          {"caller", place_marked(kTorchProgram, "layer")}, {"op", op}, {"module", module}};
      EXPECT_EQ(run.total("n", "n", key), 32U) << key;
    }
  }
  ASSERT_EQ(run.findings_of("nan").size(), 1U);
  EXPECT_EQ(run.findings_of("nan")[0].where.at("line"), line_marked(kTorchProgram, "thread"));
  EXPECT_EQ(run.findings_of("nan")[0].where.at("op"), "RootBackward");
}

TEST(TorchStacks, LeaveTheGraphOfCompiledCodeThatMakesLayersAlone) {
  const std::string python = judge("torch/bin/python3");
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "run scripts/judges.sh";
  const Args program = {python, "-B",
                        PTXPROBE_SOURCE_DIR "/tests/session/stacks/compiled_program.py"};
  const RunResult plain = run(program);
  ASSERT_THAT(plain.out, testing::StartsWith("graph of")) << brief(plain);
  const ProbedRun probed = run_json({"-p", "nan"}, program);
  EXPECT_EQ(probed.process.status, 0) << brief(probed.process);
  EXPECT_EQ(probed.process.out, plain.out);
}

TEST(FusedStacks, NameTheModelsLineOrItsCandidatesOrAGuess) {
  const Args program = {"python3", "-B",
                        PTXPROBE_SOURCE_DIR "/tests/session/stacks/xla_program.py"};
  for (const auto& [lines, start] : std::vector<std::pair<Args, std::string>>{
           {{"5"}, "model.py:5 (PTX:7) in root"},
           {{"5", "6"}, "model.py:5 or model.py:6 (PTX:7) in root"},
           {{"5", "6", "7", "8"}, "near model.py:5 or model.py:6 or model.py:7 (PTX:7) in root"}}) {
    const ProbedRun run = run_json({"-p", "nan"}, program + lines);
    ASSERT_EQ(run.findings_of("nan").size(), 1U) << brief(run.process);
    const Row finding = run.findings_of("nan")[0];
    EXPECT_THAT(finding.message, testing::StartsWith(start));
    EXPECT_EQ(finding.where.at("op"), "jit(f)/sqrt");
    EXPECT_EQ(finding.where.contains("guess"), lines.size() == 4);
  }
}

TEST(FusedStacks, TheScriptsReadTheFrameworksTexts) {
  const RunResult result =
      run({"python3", "-B", PTXPROBE_SOURCE_DIR "/tests/session/stacks/scripts_test.py"});
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST(NativeStacks, TellLaunchesAndCapturedNodesApart) {
  const ProbedRun run = run_json({"-e", kByCaller}, {STACKS_PROGRAM});
  for (uint64_t threads = 1; threads <= 7; ++threads)
    EXPECT_EQ(stores_from(run, kNativeSource, std::to_string(threads)), 3 * threads);
  EXPECT_EQ(run.total("n", "n", {{"op", nullptr}, {"module", nullptr}}), 3U * 28);
}

TEST(NativeStacks, ATriggerThatIsFalseForALaunchLeavesItUnprobed) {
  const std::string trigger =
      "caller == \"" + short_place(kNativeSource, "3") + "\" && lane < 2 || has(op)";
  const ProbedRun run = run_json(
      {"--strict", "-e", "{name: n, at: store, when: '" + trigger + "', aggregate: {n: count()}}"},
      {STACKS_PROGRAM});
  EXPECT_EQ(run.process.status, 0) << brief(run.process);
  EXPECT_EQ(run.total("n", "n"), 3U * 2);
  EXPECT_EQ(run.summary.launches_probed, 3U);
  EXPECT_EQ(run.skipped_launches("k", "trigger_false"), 3U * 6);
}

TEST(NativeStacks, LaunchesWithAFalseTriggerCountAsLookedAtAlsoInATrace) {
  const TempDir dir;
  const std::string probe = "{name: n, at: store, when: 'caller == \"" +
                            short_place(kNativeSource, "3") +
                            "\"', aggregate: {n: count()}, report: {having: n == 0, message: m}}";
  const char* const expected = "found nothing in 21 launches\n";  // 7 places, 3 times each.
  EXPECT_THAT(run_text({"-e", probe, "--trace", dir.file("t")}, {STACKS_PROGRAM}).err,
              HasSubstr(expected));
  EXPECT_THAT(run({PTXPROBE, "report", dir.file("t")}).out, HasSubstr(expected));
}

TEST(NativeStacks, TestsAndCapturesHoldInLaunchesThatOtherProbesWant) {
  const ProbedRun run =
      run_json({"-e", kCountStores, "-e",
                "{name: e, at: store, when: 'caller ~ \"*/" + short_place(kNativeSource, "2") +
                    "\" && caller != op || caller ~ \"" + short_place(kNativeSource, "2") +
                    "\" && !has(module)', capture: {caller: caller, op: op, either: 'lane == 0 ? "
                    "caller : op', location: location}}"},
               {STACKS_PROGRAM});
  ASSERT_EQ(run.events.size(), 3U * 2) << brief(run.process);
  for (const Event& event : run.events) {
    const Json caller = place_marked(kNativeSource, "2");
    EXPECT_EQ(event.fields, Json({{"caller", caller},
                                  {"op", nullptr},
                                  {"either", event.lane == 0 ? caller : Json()},
                                  {"location", "helper.cuh:3"}}));
  }
}

TEST(NativeStacks, AFindingSaysHowTheCodeGotThereAlsoFromATrace) {
  const TempDir dir;
  const Args spec = {"-e",
                     "{name: n, at: store, by: [kernel, location], aggregate: {n: count()}, "
                     "report: {order_by: n, message: '{location}'}}"};
  const std::string expected = "1. helper.cuh:3\n     inlined at kernel.cu:9; launched from " +
                               short_place(kNativeSource, "7") + '\n';
  EXPECT_THAT(run_text(spec + Args{"--trace", dir.file("t")}, {STACKS_PROGRAM}).err,
              HasSubstr(expected));
  EXPECT_THAT(run({PTXPROBE, "report", dir.file("t")}).out, HasSubstr(expected));
}

TEST(NativeStacks, AreTakenOnlyForResultsThatShowThem) {
  const auto follows_stacks = [](const Args& options) {
    const std::string needs = run_text(options, {"printenv", abi::kNeedsVariable}).out;
    return (std::stoul(needs) & static_cast<uint32_t>(abi::Need::Stacks)) != 0;
  };
  EXPECT_FALSE(follows_stacks({"-e", kCountStores}));
  EXPECT_FALSE(follows_stacks({"--stalls"}));
  EXPECT_TRUE(follows_stacks({"-p", "nan"}));
  EXPECT_THAT(run_text({"-e", kCountStores}, {STACKS_PROGRAM}).err,
              Not(HasSubstr("native_program")));
}

TEST(Pprof, ReadsTheCallsOfEachLineAndTheLinesOfKernels) {
  const std::string pprof = judge("bin/pprof");
  if (!std::filesystem::exists(pprof)) GTEST_SKIP() << "run scripts/judges.sh";
  const TempDir dir;
  const RunResult probed =
      run_text({"-p", "hotspots", "--format", "pprof", "-o", dir.file("p")}, {STACKS_PROGRAM});
  ASSERT_EQ(probed.status, 0) << brief(probed);
  const RunResult calls = run({pprof, "-top", "-lines", "-sample_index=calls", dir.file("p")});
  ASSERT_EQ(calls.status, 0) << brief(calls);
  for (const char* mark : {"1", "5", "replay"})
    EXPECT_TRUE(std::regex_search(
        calls.out, std::regex(" 3 +[0-9.]+% +main .*" + short_place(kNativeSource, mark) + "\n")))
        << mark << calls.out;
  const RunResult traces = run({pprof, "-traces", dir.file("p")});
  EXPECT_TRUE(
      std::regex_search(traces.out, std::regex("helper.cuh:3\n +kernel.cu:9\n +k\n +main\n")))
      << traces.out;
}

}  // namespace
}  // namespace ptxprobe::test
