// Running the real ptxprobe program on files in a scratch folder.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/cli/example_ptx.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

using Words = std::vector<std::string>;

inline constexpr const char* kCountLoads = "name: loads, at: load, aggregate: {n: count()}";
inline constexpr const char* kCaptureStores = "name: stores, at: store, capture: [addr, value]";

RunResult ptxprobe(Words arguments, const RunOptions& options = {});

/// Runs a program of the CUDA toolkit.
RunResult cuda_tool(const std::string& name, Words arguments);

::testing::AssertionResult has(std::string_view text, std::string_view part);
/// Status 0.
::testing::AssertionResult succeeded(const RunResult& result);
/// That status, `message` on stderr, and nothing on stdout.
::testing::AssertionResult failed(const RunResult& result, int status, std::string_view message);

class CommandTest : public ::testing::Test {
 protected:
  TempDir dir_;
  std::string input_ = dir_.write("in.ptx", kTwoKernels);
  std::string output_ = dir_.file("out.ptx");
};

inline constexpr const char* kStandin = "LD_LIBRARY_PATH=" STANDIN_DIR;

}  // namespace ptxprobe::test
