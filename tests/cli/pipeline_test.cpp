// Programs with embedded probes on the stand-in driver, and the CMake package that builds them.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "tests/cli/command_fixture.h"
#include "tests/support/probed_run.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr const char* kSample = PTXPROBE_SOURCE_DIR "/samples/pipeline";
/// The sum of the numbers up to 900, and 99 times 900 more.
constexpr const char* kSampleOutput = "clipped 99, sum 494550\n";

/// What clip.yaml finds in the sample's numbers, which go from 0 to 999.
void expect_results(const ProbedRun& probed, uint64_t ceiling, uint64_t large) {
  ASSERT_TRUE(succeeded(probed.process));
  EXPECT_EQ(probed.total("clipped", "n"), 999 - ceiling);
  EXPECT_EQ(probed.value("clipped", "first"), ceiling + 1);
  EXPECT_EQ(probed.events_of("largest").size(), 1000 - large);
  for (const Event& event : probed.events_of("largest")) {
    EXPECT_EQ(event.u64("value"), event.u64("thread"));
    EXPECT_GE(event.u64("value"), large);
  }
}

void replace_in(const std::string& file, const std::string& old, const std::string& text) {
  std::string content = read_file(file);
  std::ofstream(file) << content.replace(content.find(old), old.size(), text);
}

class Pipeline : public CommandTest {
 protected:
  static ProbedRun probe(const std::string& module, const Words& options = {},
                         Words environment = {}) {
    environment.emplace_back(kStandin);
    return run_probed(PTXPROBE, options, {PTXPROBE_PIPELINE, module}, {environment});
  }

  std::string sample_ptx() const {
    const std::string source = kSample + std::string("/clip.cu");
    EXPECT_TRUE(succeeded(cuda_tool("nvcc", {"-ptx", "-arch=compute_75", source, "-o", input_})));
    return input_;
  }
};

// Users keep rewritten files. If this fails, the change has made theirs unusable.
TEST_F(Pipeline, AStoredFileOfEachFormatComesAlive) {
  for (const std::string file : {"format1.ptx", "format2.ptx"}) {
    const ProbedRun probed = probe(PTXPROBE_SOURCE_DIR "/tests/cli/formats/" + file);
    EXPECT_EQ(probed.process.out, kSampleOutput) << file;
    expect_results(probed, 900, 997);
  }
}

TEST_F(Pipeline, AStoredFileWithBundlesComesAlive) {
  const ProbedRun probed = probe(PTXPROBE_SOURCE_DIR "/tests/cli/formats/abi2.ptx");
  EXPECT_EQ(probed.process.out, kSampleOutput);
  expect_results(probed, 900, 997);
  uint64_t sum = 0;
  for (const Event& event : probed.events_of("stores")) sum += event.u64("thread");
  EXPECT_EQ(sum, 99U * (901 + 999) / 2);
}

TEST_F(Pipeline, AFurtherSpecDoublesNoCount) {
  const ProbedRun probed = probe(PTXPROBE_SOURCE_DIR "/tests/cli/formats/format1.ptx",
                                 {"-e", "name: further, at: store, aggregate: {n: count()}"});
  EXPECT_EQ(probed.process.out, kSampleOutput);
  EXPECT_EQ(probed.total("further", "n"), 99U);
  EXPECT_THAT(probed.total("clipped", "n"), testing::AnyOf(0U, 99U));
}

TEST_F(Pipeline, EmbeddedCodeIsNotCompiledAgain) {
  const std::string header =
      dir_.write("odd.h", "__device__ bool odd(unsigned x) { return x % 2 != 0; }");
  const std::string probe_text = "{name: odd, at: store, code: '#include \"" + header +
                                 "\"', when: odd(thread), aggregate: {n: count()}}";
  ASSERT_TRUE(succeeded(ptxprobe({"rewrite", "-e", probe_text, sample_ptx(), "-o", output_})));
  fs::remove(header);
  EXPECT_EQ(probe(output_).total("odd", "n"), 50U);  // 901, 903, ... 999.
}

TEST_F(Pipeline, ASecondRunTakesItsTwinsFromTheCache) {
  const std::string module = sample_ptx();
  const Words options = {"-v", "--spec", kSample + std::string("/clip.yaml")};
  const Words cache = {
      "PTXPROBE_CACHE_SIZE=", "PTXPROBE_CACHE_DIR=", "XDG_CACHE_HOME=" + dir_.path().string()};
  for (const bool cached : {false, true}) {
    const ProbedRun probed = probe(module, options, cache);
    expect_results(probed, 900, 997);
    EXPECT_EQ(static_cast<bool>(has(probed.process.err, "from the cache")), cached);
  }
  EXPECT_TRUE(has(ptxprobe({"doctor"}, {cache}).out, dir_.file("ptxprobe") + ": 1 entry in"));

  fs::permissions(dir_.file("ptxprobe"), fs::perms::all);
  const ProbedRun refused = probe(module, options, cache);
  expect_results(refused, 900, 997);
  EXPECT_THAT(refused.summary.warnings, ElementsAre(testing::HasSubstr("the cache is not used")));
}

TEST_F(Pipeline, DoctorExplainsTheCachesSettings) {
  const auto report = [&](const std::string& size) {
    return ptxprobe({"doctor"}, {{"PTXPROBE_CACHE_DIR=" + output_, "PTXPROBE_CACHE_SIZE=" + size}})
        .out;
  };
  EXPECT_TRUE(has(report("2M"), output_ + ": 0 entries in 0 of at most 2048 KiB"));
  EXPECT_TRUE(has(report("0"), "cache     off"));
  for (const char* bad : {"-1", "2 MB", "99999999999G"}) {
    EXPECT_TRUE(has(report(bad), "not a size"));
  }
}

/// A copy of the sample, built against an installed ptxprobe.
class Package : public CommandTest {
 protected:
  void SetUp() override {
    const std::string staging = dir_.file("staging");
    ASSERT_TRUE(succeeded(run({PTXPROBE_CMAKE, "--install", PTXPROBE_BINARY_DIR, "--component",
                               "product", "--prefix", staging})));
    fs::rename(staging, prefix_);
    fs::copy(kSample, source_);
  }

  void add_to_project(const std::string& text) const {
    std::ofstream(source_ + "/CMakeLists.txt", std::ios::app) << text << "\n";
  }

  RunResult configure() const {
    return run({PTXPROBE_CMAKE, "-GNinja", "-S", source_, "-B", build_,
                "-DCMAKE_PREFIX_PATH=" + prefix_,
                "-DCUDAToolkit_ROOT=" + std::string(PTXPROBE_CUDA_BIN_DIR "/..")});
  }

  /// Builds, and returns the first word of each step that ran.
  Words build(const std::string& target = "kernels") const {
    const RunResult result =
        run({PTXPROBE_CMAKE, "--build", build_, "--target", target}, {{"NINJA_STATUS=step: "}});
    EXPECT_TRUE(succeeded(result)) << result.out;
    Words steps;
    std::istringstream words(result.out);
    for (std::string word; words >> word;) {
      if (word == "step:") words >> steps.emplace_back();
    }
    return steps;
  }

  ProbedRun probe(const std::string& module) const {
    return run_probed(prefix_ + "/bin/ptxprobe", {}, {build_ + "/pipeline", build_ + module},
                      {{kStandin}});
  }

  std::string prefix_ = dir_.file("moved prefix");
  std::string source_ = dir_.file("the source");
  std::string build_ = dir_.file("the build");
};

TEST_F(Package, RebuildsWhatAChangeAffects) {
  ASSERT_TRUE(succeeded(configure()));
  build("all");
  EXPECT_EQ(run({build_ + "/pipeline", build_ + "/clip.ptx"}, {{kStandin}}).out, kSampleOutput);
  const ProbedRun probed = probe("/clip.ptx");
  EXPECT_EQ(probed.process.out, kSampleOutput);
  expect_results(probed, 900, 997);
  EXPECT_FALSE(probed.rows("mem_bytes").empty());
  EXPECT_THAT(build(), ElementsAre());

  replace_in(source_ + "/clip.yaml", "997", "990");
  EXPECT_THAT(build(), ElementsAre("Adding"));
  replace_in(source_ + "/ceiling.cuh", "900", "800");
  EXPECT_THAT(build(), ElementsAre("Compiling", "Adding"));
  expect_results(probe("/clip.ptx"), 800, 990);

  run({"touch", source_ + "/clip.cu"});
  EXPECT_THAT(build(), ElementsAre("Compiling", "Adding"));
  for (const char* file : {"/bin/ptxprobe", "/share/ptxprobe/probes/mem-bytes.yaml"}) {
    run({"touch", prefix_ + file});
    EXPECT_THAT(build(), ElementsAre("Adding")) << file;
  }
}

TEST_F(Package, MakesCubinsAndFatbinsAndRefusesBadArguments) {
  fs::copy(PTXPROBE_SOURCE_DIR "/samples/vector_add/vector_add.ptx", source_);
  add_to_project(R"(
    ptxprobe_instrument(fat SOURCES clip.cu vector_add.ptx SPECS clip.yaml NO_FMAD
                        FORMAT FATBIN ARCHITECTURES 75 90 REWRITE_OPTIONS -D large=980)
    ptxprobe_instrument(bare SOURCES clip.cu BUILTINS mem-bytes NO_PTX
                        FORMAT CUBIN ARCHITECTURES 90a OUTPUT_DIRECTORY cubins))");
  ASSERT_TRUE(succeeded(configure()));
  build("all");
  expect_results(probe("/clip.fatbin"), 900, 980);
  EXPECT_TRUE(has(ptxprobe({"list", build_ + "/vector_add.fatbin"}).out,
                  "PTX: sm_75; machine code: sm_75 sm_90\n  embedded probes: clipped largest\n"));
  EXPECT_TRUE(has(ptxprobe({"list", build_ + "/cubins/clip.cubin"}).out,
                  "PTX: none; machine code: sm_90a\n  embedded probes: mem_bytes\n"));

  add_to_project("ptxprobe_instrument(bad SOURCES clip.cu BUILTINS absent ARCHITECTURES 90)");
  EXPECT_TRUE(has(configure().err, "there is no built-in spec 'absent'"));
  replace_in(source_ + "/CMakeLists.txt", "absent ARCHITECTURES 90", "mem-bytes");
  EXPECT_TRUE(has(configure().err, "give ARCHITECTURES"));
}

}  // namespace
}  // namespace ptxprobe::test
