// Which of a kernel's cache configurations applies.
#include <gtest/gtest.h>

#include "runtime/agent/launch/kernel.h"

namespace ptxprobe::agent {
namespace {

TEST(CachePreferences, AFunctionsOverridesItsKernelsInItsOwnContext) {
  int contexts[2];
  const auto first = reinterpret_cast<CUcontext>(&contexts[0]);
  const auto second = reinterpret_cast<CUcontext>(&contexts[1]);
  CachePreferences preferences;
  preferences.by_scope[first] = CU_FUNC_CACHE_PREFER_L1;
  preferences.by_scope[CUdevice{0}] = CU_FUNC_CACHE_PREFER_SHARED;
  EXPECT_EQ(preferences.in(first, 0), CU_FUNC_CACHE_PREFER_L1);
  EXPECT_EQ(preferences.in(second, 0), CU_FUNC_CACHE_PREFER_SHARED);
  EXPECT_EQ(preferences.in(second, 1), std::nullopt);
}

}  // namespace
}  // namespace ptxprobe::agent
