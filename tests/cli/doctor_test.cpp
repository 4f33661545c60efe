// `doctor`, on the stand-in driver, and how the program finds its own files.
#include <filesystem>
#include <sstream>

#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;

using Doctor = CommandTest;

TEST_F(Doctor, ListsWhatItFinds) {
  const RunResult result = ptxprobe({"doctor"}, {{kStandin, "PTXPROBE_STANDIN_DEVICES=2"}});
  EXPECT_EQ(result.status, 0) << result.out;
  for (const char* line : {"ok       driver", "ok       GPU 1", "ptxas", "NVRTC", "CUPTI",
                           "ok       agent", "ok       probing"}) {
    EXPECT_TRUE(has(result.out, line));
  }
  EXPECT_FALSE(has(result.out, "GPU 2"));
}

TEST_F(Doctor, AKernelThatCannotBeProbedIsAProblem) {
  const RunResult result = ptxprobe({"doctor"}, {{kStandin, "PTXPROBE_STANDIN_PINNED_KB=1"}});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.out, "PROBLEM  probing"));
  EXPECT_TRUE(has(result.out, "driver_error"));
}

TEST_F(Doctor, TheFlushKernelHasMachineCodeForEveryFamilyThatNvccKnows) {
  const std::string fatbin = PTXPROBE_BINARY_DIR "/runtime/device/flush.fatbin";
  const std::string listed = ptxprobe({"list", "--format", "json", fatbin}).out;
  const std::string machine_code = listed.substr(listed.find("machine_code"));
  const std::string known = cuda_tool("nvcc", {"--list-gpu-code"}).out;
  for (const std::string family : {"sm_75", "sm_80", "sm_90", "sm_100", "sm_120"}) {
    if (has(known, family + '\n')) {
      EXPECT_TRUE(has(machine_code, '"' + family + '"'));
    }
  }
}

TEST_F(Doctor, ADriverThatDoesNotLoadIsAProblem) {
  dir_.write("libcuda.so.1", "not a library");
  const RunResult result = ptxprobe({"doctor"}, {{"LD_LIBRARY_PATH=" + dir_.path().string()}});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.out, "PROBLEM  driver"));
  EXPECT_TRUE(has(result.out, "fix: install the NVIDIA driver"));
}

TEST_F(Doctor, LooksForPtxasInOrder) {
  for (const char* root : {"on_path", "home", "path"}) {
    fs::create_directories(dir_.path() / root / "bin");
    fs::create_symlink(PTXPROBE_CUDA_BIN_DIR "/ptxas", dir_.path() / root / "bin/ptxas");
  }
  const auto report = [&](const char* on_path, const char* home, const Words& arguments) {
    return ptxprobe(arguments, {{kStandin, "PATH=" + dir_.file(on_path) + "/bin",
                                 "CUDA_HOME=" + dir_.file(home), "CUDA_PATH=" + dir_.file("path")}})
        .out;
  };
  const std::string last = dir_.file("path/bin/ptxas");
  EXPECT_TRUE(has(report("on_path", "home", {"doctor", "--assembler", last}), last));
  EXPECT_TRUE(has(report("on_path", "home", {"doctor"}), dir_.file("on_path/bin/ptxas")));
  EXPECT_TRUE(has(report("none", "home", {"doctor"}), dir_.file("home/bin/ptxas")));
  EXPECT_TRUE(has(report("none", "none", {"doctor"}), last));
}

TEST_F(Doctor, ABadAssemblerIsAProblem) {
  const RunResult result = ptxprobe({"doctor", "--assembler", dir_.file("absent")}, {{kStandin}});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.out, "PROBLEM  ptxas"));
}

TEST_F(Doctor, AProgramCopiedAloneMissesItsFiles) {
  fs::create_directory(dir_.file("bin"));
  const std::string copy = dir_.file("bin/ptxprobe");
  fs::copy_file(PTXPROBE, copy);
  const RunResult result = run({copy, "doctor"}, {{kStandin}});
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.out, "PROBLEM  agent"));
  EXPECT_TRUE(failed(run({copy, "check", "-p", "mem-bytes"}), 1, "none is installed"));
}

TEST_F(Doctor, ALinkToTheProgramFindsItsFiles) {
  fs::create_symlink(PTXPROBE, dir_.file("link"));
  EXPECT_TRUE(succeeded(run({dir_.file("link"), "check", "-p", "mem-bytes"})));
}

TEST(Program, NeedsOnlyTheCLibrary) {
  const RunResult result = run({"readelf", "--dynamic", PTXPROBE}, {{"LC_ALL=C"}});
  ASSERT_TRUE(has(result.out, "[libc.so"));
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    if (!has(line, "(NEEDED)")) continue;
    EXPECT_TRUE(has(line, "[libc.so") || has(line, "[libm.so") || has(line, "[ld-linux")) << line;
  }
}

}  // namespace
}  // namespace ptxprobe::test
