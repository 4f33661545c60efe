// The agent as the dynamic loader and a program's look-ups see it.
#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "runtime/agent/hooks/hook_list.h"
#include "tests/support/process.h"

namespace ptxprobe::agent {
namespace {

// Nothing here launches a kernel, so nothing connects.
const test::RunOptions kProbed{.environment = {"LD_PRELOAD=" AGENT, "PTXPROBE_SOCKET=unused"}};
const test::RunOptions kPreloaded{.environment = {"LD_PRELOAD=" AGENT}};

std::string look_up(std::vector<std::string> steps, const test::RunOptions& options = kProbed) {
  steps.insert(steps.begin(), LOOKUP_PROGRAM);
  const test::RunResult result = test::run(steps, options);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
  return result.out;
}

TEST(Preload, ExportsExactlyTheHooks) {
  std::istringstream listing(test::run({NM, "-D", "--defined-only", "-j", AGENT}).out);
  std::set<std::string> exported;
  for (std::string name; listing >> name;) exported.insert(name);
#define NAME(name, suffix, version, count, when, handler, ...) \
  #name #suffix, __VA_OPT__(#name #suffix #__VA_ARGS__, )
  // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): the macro joins names and suffixes.
  std::set<std::string> expected = {PTXPROBE_HOOKS(NAME)};
  expected.insert("InitializeInjectionNvtx2");
  expected.insert({"dlmopen", "dlopen", "dlsym", "execl", "execle", "execlp", "execv", "execve",
                   "execvp", "execvpe", "fexecve", "popen", "posix_spawn", "posix_spawnp",
                   "system"});
  expected.insert({"ptxprobe_mark_phase", "ptxprobe_python_add_ptx", "ptxprobe_python_autotuning",
                   "ptxprobe_python_module_bytes", "ptxprobe_python_read_cache",
                   "ptxprobe_python_warn", "ptxprobe_python_write_cache",
                   "ptxprobe_python_yield_cupti"});
  expected.insert({"ptxprobe_python_add_compiled", "ptxprobe_python_adopt_layer",
                   "ptxprobe_python_follow_torch", "ptxprobe_python_forget_layer",
                   "ptxprobe_python_set_module_call"});
  expected.insert({"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                   "ptxprobe_python_add_tensor", "ptxprobe_python_free_tensor",
                   "ptxprobe_python_hide_jax_arrays", "ptxprobe_python_learn_tensor_sizes"});
  expected.insert({"ptxprobe_python_attach", "ptxprobe_python_detach", "ptxprobe_python_import",
                   "ptxprobe_python_update_torch"});
  EXPECT_EQ(exported, expected);
}

TEST(Preload, NeedsNeitherTheDriverNorACxxLibrary) {
  if (IS_SANITIZED) GTEST_SKIP() << "a sanitized agent shares the program's C++ library";
  const std::string section = test::run({READELF, "-d", AGENT}).out;
  EXPECT_NE(section.find("libc.so"), std::string::npos);
  for (const char* library : {"libcuda", "libstdc++", "libgcc_s"}) {
    EXPECT_EQ(section.find(library), std::string::npos) << library;
  }
}

TEST(Preload, GivesAProgramWithoutCudaNoThreadsOrDescriptors) {
  if (IS_SANITIZED) GTEST_SKIP() << "a sanitized agent cannot be loaded into sh";
  const std::vector<std::string> command = {
      "sh", "-c", "ls /proc/self/fd; grep Threads /proc/self/status; exit 7"};
  const test::RunResult plain = test::run(command);
  const test::RunResult probed = test::run(command, kProbed);
  EXPECT_EQ(probed.status, 7);
  EXPECT_EQ(probed.out, plain.out);
  EXPECT_EQ(probed.err, "");
}

TEST(Dlsym, NextIsRelativeToTheCaller) {
  // Relative to the agent, the first library would find itself.
  EXPECT_EQ(look_up({"next-place"}), "second\n");
}

TEST(Dlsym, InventsNothingWithoutADriver) {
  for (const char* scope : {"default", "next", "self"}) {
    EXPECT_EQ(look_up({scope, "cuLaunchKernel"}), "null, error\n") << scope;
  }
}

TEST(Dlsym, InventsNothingThatTheDriverLacks) {
  for (const char* scope : {"default", "next", "self", "opened"}) {
    EXPECT_EQ(look_up({"global", TINY_DRIVER, scope, "cuLaunchKernel"}), "null, error\n") << scope;
  }
}

TEST(Dlsym, KeepsALocalDriverOutOfTheGlobalScope) {
  EXPECT_EQ(look_up({"local", TINY_DRIVER, "default", "cuCtxSynchronize"}), "null, error\n");
}

TEST(Dlsym, GivesHooksThatReachTheDriver) {
  for (const char* scope : {"default", "next", "self", "opened"}) {
    EXPECT_EQ(look_up({"global", TINY_DRIVER, scope, "cuCtxSynchronize", "call"}),
              "agent cuCtxSynchronize\n1001\n")
        << scope;
  }
  EXPECT_EQ(look_up({"local", TINY_DRIVER, "opened", "cuStreamQuery_ptsz", "call"}),
            "agent cuStreamQuery_ptsz\n1006\n");
}

TEST(Dlsym, LeavesOtherDriverFunctionsAlone) {
  EXPECT_EQ(look_up({"local", TINY_DRIVER, "opened", "cuInit"}), "library cuInit\n");
}

TEST(Dlsym, SubstitutesNothingOutsidePtxprobe) {
  EXPECT_EQ(look_up({"local", TINY_DRIVER, "opened", "cuCtxSynchronize", "entry", "cuStreamQuery",
                     "12000", "0"},
                    kPreloaded),
            "library cuCtxSynchronize\nlibrary cuStreamQuery\n");
}

std::string entry(const char* name, const char* version, const char* flags = "0") {
  return look_up({"local", TINY_DRIVER, "entry", name, version, flags});
}

TEST(GetProcAddress, PicksTheHookByVersionAndStream) {
  EXPECT_EQ(entry("cuCtxSynchronize", "12040"), "agent cuCtxSynchronize\n");
  EXPECT_EQ(entry("cuCtxSynchronize", "13000"), "agent cuCtxSynchronize_v2\n");
  EXPECT_EQ(entry("cuStreamQuery", "13000"), "agent cuStreamQuery\n");
  EXPECT_EQ(entry("cuStreamQuery", "13000", "2"), "agent cuStreamQuery_ptsz\n");
  EXPECT_EQ(entry("cuGetProcAddress", "13000"), "agent cuGetProcAddress_v2\n");
}

TEST(GetProcAddress, LeavesAloneWhatItDoesNotKnow) {
  EXPECT_EQ(entry("cuCtxSynchronize", "99000"), "library ?\n");
  EXPECT_EQ(entry("cuInit", "13000"), "library cuInit\n");
  EXPECT_EQ(entry("cuLaunchKernel", "13000"), "null\n");
}

}  // namespace
}  // namespace ptxprobe::agent
