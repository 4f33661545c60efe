// Makes traces on the stand-in, and reports on them.
#pragma once

#include <algorithm>
#include <sstream>

#include "tests/session/standin_run.h"

namespace ptxprobe::test {

inline constexpr const char* kFillSpec = PTXPROBE_SOURCE_DIR "/tests/recording/fill.yaml";

/// The JSON lines of one type.
inline std::vector<Json> lines_of(const std::string& text, const std::string& type) {
  std::vector<Json> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    Json object = Json::parse(line);
    if (object.at("type") == type) lines.push_back(std::move(object));
  }
  return lines;
}

class TraceFixture : public testing::Test {
 protected:
  /// Returns the trace's path. The run's own JSON results are left in live_.
  std::string record(const std::string& name, const Args& options, const Args& command) {
    const Args outputs = {"--trace", dir_.file(name), "--format", "json", "-o", dir_.file("live")};
    const RunResult result = run_text(outputs + options, command);
    EXPECT_EQ(result.status, 0) << brief(result);
    live_ = read_file(dir_.file("live"));
    return dir_.file(name);
  }

  /// With no driver to be found.
  static RunResult report(const Args& words) { return run(Args{PTXPROBE, "report"} + words); }

  static std::string json_report(const Args& traces) {
    const RunResult result = report(traces + Args{"--format", "json"});
    EXPECT_EQ(result.status, 0) << brief(result);
    return result.out;
  }

  TempDir dir_;
  std::string live_;
};

}  // namespace ptxprobe::test
