// The text of source lines, for showing beside results.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "results/location.h"

namespace ptxprobe::report {

/// Reads each file once.
class SourceLines {
 public:
  /// Without its indentation, and cut if it is long. Empty if there is no such line, or the file is
  /// not a readable, regular file.
  std::string text(const Location& location);

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace ptxprobe::report
