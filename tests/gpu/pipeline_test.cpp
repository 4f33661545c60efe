// Probes that `rewrite` embedded come alive with no spec, also where no PTX is left.
#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

class EmbeddedProbes : public GpuTest {
 protected:
  /// One block of 1,024 threads lowers the numbers from 0 to 999 to at most 900.
  void expect_alive(const std::string& file) {
    SCOPED_TRACE(file);
    const Probed probed =
        probe({}, {program("sample-pipeline"), program("../../share/ptxprobe/tests/" + file)});
    EXPECT_EQ(probed.process.out, "clipped 99, sum 494550\n");
    ASSERT_EQ(probed.summary.launches_probed, 1U)
        << testing::PrintToString(probed.summary.warnings)
        << (probed.summary.skipped.empty() ? "" : probed.summary.skipped[0].reason);
    EXPECT_EQ(probed.value("clipped", "n"), 99);
    EXPECT_EQ(probed.value("clipped", "first"), 901);
    EXPECT_TRUE(
        has_events(probed, "largest", {"thread", "value"}, {{997, 997}, {998, 998}, {999, 999}}));
  }
};

TEST_F(EmbeddedProbes, InPtx) { expect_alive("clip.ptx"); }

TEST_F(EmbeddedProbes, InMachineCode) {
  if (gpu().major_version != 9 || on_standin()) GTEST_SKIP() << "it is built for sm_90";
  expect_alive("clip.cubin");
  expect_alive("clip.fatbin");
}

}  // namespace
}  // namespace ptxprobe::test
