// Globs, for kernel patterns and for `~`, and the parts of a path.
#pragma once

#include <fnmatch.h>

#include <string>

namespace ptxprobe::probes {

/// Shell patterns over the whole of `text`; `*` also matches `/`. A name always matches itself,
/// even if it has brackets.
inline bool glob_matches(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

/// The last part of a POSIX or Windows path.
inline std::string base_name(const std::string& path) {
  return path.substr(path.find_last_of("/\\") + 1);
}

/// Whether `holds` for `path` or for a suffix that follows a slash, since tables show short paths.
template <class Test>
bool some_tail_of(const std::string& path, const Test& holds) {
  for (size_t start = 0; !holds(path.substr(start)); ++start) {
    start = path.find('/', start);
    if (start == std::string::npos) return false;
  }
  return true;
}

}  // namespace ptxprobe::probes
