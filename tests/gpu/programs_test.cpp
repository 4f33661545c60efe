// Programs that are built, or that load the driver, in unusual ways. `Programs` also run on the
// stand-in.
#include <gmock/gmock.h>

#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint64_t kProgramLanes = 32;

class Programs : public GpuTest {
 protected:
  static Words counting() { return inline_spec({"{name: n, at: store, aggregate: {n: count()}}"}); }

  void expect_both_launches(const Words& command) {
    const Probed run = probe(counting(), command);
    EXPECT_EQ(run.summary.launches_probed, 2U) << command.back();
    EXPECT_EQ(run.total("n", "n"), 2 * kProgramLanes) << command.back();
  }
};

TEST_F(Programs, ALibraryThatBindsDeeplyIsProbed) {
  expect_both_launches({program("plugin-host"), "deep"});
}

TEST_F(Programs, ALibraryInANamespaceOfItsOwnIsAGap) {
  const Probed run = probe_only(counting(), {program("plugin-host"), "namespace"});
  EXPECT_FALSE(run.summary.complete);
  EXPECT_THAT(run.summary.gaps, ElementsAre(HasSubstr("libplugin.so are not seen")));
}

TEST_F(Programs, OneWithAddressSanitizerStarts) {
  // CUDA needs the first setting with or without ptxprobe.
  expect_both_launches({"env", "ASAN_OPTIONS=protect_shadow_gap=0:detect_leaks=0",
                        program("plugin-host-asan"), "plain"});
}

TEST_F(Programs, OneThatClearsItsEnvironmentIsProbedAndSoAreItsChildren) {
  for (const char* how : {"cleared", "execl", "execle", "execlp", "execv", "execve", "execvp",
                          "execvpe", "fexecve", "posix_spawn", "posix_spawnp"}) {
    expect_both_launches({program("plugin-host"), how});
  }
}

TEST_F(Programs, AWrappersOwnPreloadIsKeptBesideTheAgent) {
  const Probed run = probe_only(counting(), {"env", "LD_PRELOAD=" + program("liblaunch-logger.so"),
                                             program("process-scenarios"), "stamp"});
  EXPECT_THAT(run.process.out, testing::StartsWith("launch of "));
  EXPECT_EQ(run.summary.launches_probed, 1U);
}

TEST_F(Programs, AShellCommandWithoutTheAgentIsAGap) {
  const Probed run = probe_only(counting(), {program("plugin-host"), "system"});
  EXPECT_THAT(run.summary.gaps, ElementsAre(HasSubstr("system()")));
}

using OldTargets = GpuTest;

TEST_F(OldTargets, KeepTheirWarpsInLockStep) {
  constexpr std::uint64_t kAtomics = 50UL * 16 * 16;  // In each round, 1 + 3 + ... + 31.
  const Probed run =
      probe(inline_spec({"{name: events, at: atomic, capture: [addr, lane]}",
                         "{name: keyed, at: atomic, by: [addr], aggregate: {n: count()}}"},
                        {"-p", "coalescing", "-p", "bank-conflicts", "--ring-size", "1024"}),
            {program("plugin-host"), "plain", "swap_in_lock_step"});
  EXPECT_EQ(run.events_of("events").size(), kAtomics);
  EXPECT_EQ(run.rows("keyed").size(), kProgramLanes / 2);
  EXPECT_EQ(run.total("keyed", "n"), kAtomics);
}

}  // namespace
}  // namespace ptxprobe::test
