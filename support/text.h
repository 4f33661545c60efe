// Small pieces of text for messages and tables. Names come from the probed program, and so may
// hold any bytes.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace ptxprobe {

/// Safe for a terminal: control characters, and bytes that are not UTF-8, are written as \xNN. Tabs
/// and line ends become spaces.
std::string printable(std::string_view text);

/// With U+FFFD for each NUL, and for each byte that is not UTF-8.
std::string valid_utf8(std::string text);

/// At most `bytes` long, and ending in `mark` if it was longer. No character is split.
std::string truncated(std::string text, size_t bytes, std::string_view mark = "...");

/// "-1234567.5" as "-1,234,567.5".
std::string with_separators(std::string number);

/// "1 launch", "2,048 launches". An empty `plural` adds an s.
std::string counted(uint64_t count, std::string_view singular, std::string_view plural = "");

inline std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// Hands out names that differ even to a reader that ignores case, as SQL does.
class UniqueNames {
 public:
  UniqueNames(std::initializer_list<std::string> taken = {}) : taken_(taken) {}

  /// `wish` as valid UTF-8; if that is taken, with the first free one of _2, _3 and so on.
  std::string take(const std::string& wish);

 private:
  std::set<std::string> taken_;  ///< In lower case.
};

}  // namespace ptxprobe
