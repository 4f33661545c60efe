// Inputs that once showed a fault, run through the fuzzers' own targets.
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::fuzz {
namespace {

void replay(const std::string& folder, void (*target)(std::string_view)) {
  const std::filesystem::directory_iterator inputs(PTXPROBE_SOURCE_DIR "/tests/fuzz/regressions/" +
                                                   folder);
  ASSERT_NE(inputs, end(inputs));
  for (const auto& input : inputs) {
    EXPECT_NO_THROW(target(test::read_file(input.path()))) << input.path();
  }
}

TEST(FuzzRegressions, Ptx) { replay("ptx", ptx); }
TEST(FuzzRegressions, Image) { replay("image", image); }
TEST(FuzzRegressions, Listing) { replay("listing", listing); }
TEST(FuzzRegressions, Spec) { replay("spec", spec); }
TEST(FuzzRegressions, Trace) { replay("trace", trace); }

}  // namespace
}  // namespace ptxprobe::fuzz
