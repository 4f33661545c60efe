// The .deb and the tarball, unpacked far from the build.
#include <gmock/gmock.h>

#include <filesystem>
#include <sstream>

#include "tests/cli/command_fixture.h"
#include "tests/support/probed_run.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;

Words needed_libraries(const std::string& file) {
  std::istringstream words(run({"objdump", "-p", file}).out);
  Words needed;
  for (std::string word; words >> word;) {
    if (word == "NEEDED") words >> needed.emplace_back();
  }
  return needed;
}

class Archives : public CommandTest {
 protected:
  /// Returns the package's path.
  std::string pack(const std::string& generator, const std::string& extension) const {
    const std::string config = PTXPROBE_BINARY_DIR "/CPackConfig.cmake";
    EXPECT_TRUE(
        succeeded(run({PTXPROBE_CPACK, "--config", config, "-G", generator, "-B", dir_.path()})));
    for (const auto& entry : fs::directory_iterator(dir_.path())) {
      if (entry.path().extension() == extension) return entry.path();
    }
    return {};
  }

  static void expect_whole(const std::string& prefix) {
    for (const char* file :
         {"share/man/man1/ptxprobe.1", "share/bash-completion/completions/ptxprobe",
          "share/ptxprobe/spec.schema.json", "share/doc/ptxprobe/docs/tutorial.md",
          "lib/cmake/ptxprobe/ptxprobeConfig.cmake", "include/ptxprobe/ptxparse/parser.h"}) {
      EXPECT_TRUE(fs::is_regular_file(fs::path(prefix) / file)) << file;
    }
    EXPECT_FALSE(fs::exists(prefix + "/libexec")) << "it holds tests";
    for (const auto& entry : fs::recursive_directory_iterator(prefix)) {
      EXPECT_FALSE(entry.path().filename().string().starts_with("libcuda")) << entry.path();
    }
    for (const char* file : {"/bin/ptxprobe", "/lib/ptxprobe/libptxprobe-agent.so"}) {
      const Words needed = needed_libraries(prefix + file);
      EXPECT_THAT(needed, testing::Contains("libc.so.6"));
      EXPECT_THAT(needed, testing::Each(testing::MatchesRegex("(lib[cm]|ld-linux.*)\\.so\\..*")));
    }
  }

  /// With a built-in spec, no assembler and nothing on PATH.
  static void expect_main_job(const std::string& program) {
    const ProbedRun probed =
        run_probed(program, {"--assembler", "driver", "-p", "coalescing"}, {SPMV},
                   {{"LD_LIBRARY_PATH=" STANDIN_DIR, "PATH=/nowhere"}});
    ASSERT_TRUE(succeeded(probed.process));
    ASSERT_EQ(probed.findings.size(), 1U);
    EXPECT_TRUE(has(probed.findings[0].message, "spmv.cu:12"));
  }

  std::string root_ = dir_.file("un packed");
};

TEST_F(Archives, TheTarballRunsFromAnywhere) {
  const std::string tarball = pack("TGZ", ".gz");
  fs::create_directory(root_);
  ASSERT_TRUE(succeeded(run({"tar", "-xf", tarball, "-C", root_, "--strip-components=1"})));
  expect_whole(root_);
  fs::create_symlink(root_ + "/bin/ptxprobe", dir_.file("link"));
  expect_main_job(dir_.file("link"));
}

TEST_F(Archives, TheDebNeedsOnlyTheCLibrary) {
  if (run({"sh", "-c", "command -v dpkg-shlibdeps && command -v file"}).status != 0) {
    GTEST_SKIP() << "dpkg-dev or file is not installed";
  }
  const std::string deb = pack("DEB", ".deb");
  EXPECT_THAT(run({"dpkg-deb", "--field", deb, "Depends"}).out,
              testing::MatchesRegex("libc6 \\(>= [0-9.]+\\)\n"));
  ASSERT_TRUE(succeeded(run({"dpkg-deb", "--extract", deb, root_})));
  expect_whole(root_ + "/usr");
  expect_main_job(root_ + "/usr/bin/ptxprobe");
}

}  // namespace
}  // namespace ptxprobe::test
