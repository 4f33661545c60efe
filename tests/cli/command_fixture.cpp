#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {

RunResult ptxprobe(Words arguments, const RunOptions& options) {
  arguments.insert(arguments.begin(), PTXPROBE);
  return run(arguments, options);
}

RunResult cuda_tool(const std::string& name, Words arguments) {
  arguments.insert(arguments.begin(), PTXPROBE_CUDA_BIN_DIR "/" + name);
  return run(arguments);
}

::testing::AssertionResult has(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no '" << part << "' in:\n" << text.substr(0, 4000);
}

::testing::AssertionResult succeeded(const RunResult& result) {
  if (result.status == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << result.status << ":\n"
                                       << result.err.substr(0, 2000);
}

::testing::AssertionResult failed(const RunResult& result, int status, std::string_view message) {
  if (result.status == status && result.out.empty()) return has(result.err, message);
  return ::testing::AssertionFailure() << "status " << result.status << ", stdout '"
                                       << result.out.substr(0, 200) << "', stderr:\n"
                                       << result.err;
}

}  // namespace ptxprobe::test
