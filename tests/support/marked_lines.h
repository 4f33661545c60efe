// Lines of a test's program that end in a comment such as "Here: NAME".
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

inline int line_marked(const std::string& file, const std::string& name,
                       const std::string& mark = "Here: ") {
  std::istringstream lines(read_file(file));
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line.ends_with(mark + name)) return number;
  }
  throw std::runtime_error("no line is marked " + name);
}

/// As `caller` gives it.
inline std::string place_marked(const std::string& file, const std::string& name) {
  return file + ':' + std::to_string(line_marked(file, name));
}

}  // namespace ptxprobe::test
