// Running a tool whose input and output files live in memory, so that nothing is left on disk.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxprobe {

/// The names under which the tool finds its input and leaves its output.
inline constexpr const char* kToolInput = "/proc/self/fd/0";
inline constexpr const char* kToolOutput = "/proc/self/fd/3";

struct ToolResult {
  std::string failure;  ///< "exited with status 1" and the like. Empty on success.
  std::string log;      ///< Its stdout and stderr.
  std::string output;   ///< What it wrote to kToolOutput.
};

/// A tool was killed because its result is no longer wanted, which says nothing of its input.
class ToolStopped : public std::exception {
 public:
  const char* what() const noexcept override { return "a tool was stopped"; }
};

/// While it lives, the tools that this thread runs are killed as soon as `is_wanted` gives false.
class ToolPatience {
 public:
  explicit ToolPatience(std::function<bool()> is_wanted);
  ~ToolPatience();
  ToolPatience(const ToolPatience&) = delete;
  ToolPatience& operator=(const ToolPatience&) = delete;

  /// The test of this thread's innermost one, for a helper thread to use too.
  static std::function<bool()> of_this_thread();

 private:
  std::function<bool()> is_wanted_;
  const ToolPatience* outer_;
};

/// Runs `command`, whose first word is a path, with default signal handling and in a process group
/// of its own, which the terminal's Ctrl-C does not reach. The group is killed after `timeout`.
/// Safe in any thread. Throws ToolStopped, or std::system_error if this process is out of
/// resources.
ToolResult run_tool(const std::vector<std::string>& command, std::string_view input,
                    std::chrono::milliseconds timeout);

/// Where only one thread runs tools: SIGINT, SIGTERM and SIGHUP end its tool with it.
void end_tools_on_signals();

}  // namespace ptxprobe
