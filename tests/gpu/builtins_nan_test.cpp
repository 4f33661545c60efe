// The built-in `nan` names the lines that make a NaN or an Inf, and none that passes one on.
#include <algorithm>

#include "tests/gpu/builtins_test.h"

namespace ptxprobe::test {
namespace {

using BuiltinNan = BuiltinTest;

/// A line, and in how many warp executions it made one.
using Origins = std::multimap<int, int>;

Origins origins(const Results& results) {
  Origins found;
  for (const Row& finding : results.findings_of("nan")) {
    found.emplace(finding.key.at("line"), results.value("nan", "times", finding.key));
  }
  return found;
}

TEST_F(BuiltinNan, FindsTheOverflowButNeitherTheMaskNorTheDivisionThatFollows) {
  const Probed run = find_planted("nan");
  EXPECT_EQ(origins(run), (Origins{{marked_line("nan"), 1}}));
  const Probed fixed = probe({"-p", "nan"}, problem_command("nan", true));
  EXPECT_EQ(fixed.summary.launches_probed, 1U);
  EXPECT_EQ(messages(fixed), Words());
}

TEST_F(BuiltinNan, SeesEveryTypeWithTheFirstNanFirst) {
  const auto at = [](const char* label) { return marked_line("nan-types", label); };
  const Probed run = probe({"-p", "nan"}, problem_command("nan-types"));
  EXPECT_EQ(origins(run), (Origins{{at("f16"), 1},
                                   {at("f16x2"), 1},
                                   {at("bf16"), 1},
                                   {at("f32"), 1},
                                   {at("f64"), 1},
                                   {at("narrowing"), 1},
                                   {at("integer"), 1},
                                   {at("logarithm"), 1},
                                   {at("masked row"), 1}}));
  std::vector<std::pair<bool, std::uint64_t>> order;
  order.reserve(run.findings.size());
  for (const Row& finding : run.findings) {
    const Json nan_time = run.value("nan", "nan_time", finding.key);
    order.emplace_back(nan_time.is_null(),
                       nan_time.is_null() ? run.value("nan", "first_time", finding.key) : nan_time);
  }
  EXPECT_TRUE(std::ranges::is_sorted(order)) << testing::PrintToString(order);
}

TEST_F(BuiltinNan, FindsANanThatCameFromAMask) {
  const Probed run =
      probe_only({"-p", "nan", "--kernel", "masked_row"}, problem_command("nan-types"));
  EXPECT_EQ(origins(run), (Origins{{marked_line("nan-types", "masked row"), 1}}));
  EXPECT_NE(run.findings.at(0).message.find("made a NaN from an Inf"), std::string::npos);
}

TEST_F(BuiltinNan, IsQuietOnFiniteValuesOfEveryType) {
  const Probed run = probe_only({"-p", "nan"}, problem_command("nan-types", true));
  EXPECT_EQ(run.summary.launches_probed, 2U);
  EXPECT_EQ(messages(run), Words());
}

TEST_F(BuiltinNan, SeesTensorCoreResults) {
  if (on_standin() || !supports("warp_specialised")) GTEST_SKIP() << "needs compute capability 9.0";
  const Probed run = probe({"-p", "nan", "-p", "inst-mix"}, problem_command("nan-tensor"));
  EXPECT_EQ(origins(run), (Origins{{marked_line("nan-tensor", "argument"), 1},
                                   {marked_line("nan-tensor", "mma"), 1},
                                   {marked_line("nan-tensor", "wgmma"), 4}}));
  EXPECT_EQ(run.value("inst_mix", "tensor", {{"kernel", "mma_product"}}), 2);
  EXPECT_EQ(run.value("inst_mix", "tensor", {{"kernel", "wgmma_product"}}), 4);
  const Probed fixed = probe_only({"-p", "nan"}, problem_command("nan-tensor", true));
  EXPECT_EQ(fixed.summary.launches_probed, 3U);
  EXPECT_EQ(origins(fixed), (Origins{{marked_line("nan-tensor", "argument"), 1}}));
}

}  // namespace
}  // namespace ptxprobe::test
