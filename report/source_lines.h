// The text of source lines, for showing beside results.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ptxprobe::cli {

/// Reads each file once.
class SourceLines {
 public:
  /// Without its indentation, and cut if it is long. Empty if there is no such line, or `file` is
  /// not a readable, regular file.
  std::string text(const std::string& file, uint64_t line);

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace ptxprobe::cli
