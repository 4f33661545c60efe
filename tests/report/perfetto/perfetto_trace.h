// Reads a Perfetto trace through protoc, and pairs its events as Perfetto does.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ptxprobe::test {

/// Text is as protoc escapes it.
struct Slice {
  std::string track;  ///< The names from the root, with / between them.
  uint64_t row = 0;   ///< The track's uuid.
  std::string name;
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_instant = false;
  std::string parent;  ///< The name of the slice in which it is nested.
  uint64_t flow = 0;
  std::map<std::string, std::string> arguments;
};

struct PerfettoTrace {
  /// Throws for an unknown field or track, time that runs backwards on a track, and a beginning or
  /// an end without the other.
  explicit PerfettoTrace(const std::string& path);

  /// Those on `track` and below it, in the order of the file.
  std::vector<Slice> on(const std::string& track) const;
  /// The same, each as "NAME BEGIN..END", with " in PARENT" if it is nested, or "NAME at TIME".
  std::vector<std::string> shown_on(const std::string& track) const;

  std::vector<Slice> slices;
};

}  // namespace ptxprobe::test
