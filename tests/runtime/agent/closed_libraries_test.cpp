// Which images are NVIDIA's own.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "runtime/agent/launch/image.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::agent {
namespace {

TEST(ClosedLibraries, AreKnownByTheirFilesNames) {
  const test::TempDir dir;
  for (const auto& [name, is_closed] :
       {std::pair("libcublasLt.so.13", true), std::pair("libcudnn_ops.so.9", true),
        std::pair("libmy_cublas.so", false)}) {
    std::filesystem::copy(TINY_DRIVER, dir.file(name));
    void* library = dlopen(dir.file(name).c_str(), RTLD_LAZY);
    ASSERT_NE(library, nullptr);
    EXPECT_EQ(comes_from_closed_library(dlsym(library, "cuInit")), is_closed) << name;
  }
  EXPECT_FALSE(comes_from_closed_library(nullptr));
}

}  // namespace
}  // namespace ptxprobe::agent
