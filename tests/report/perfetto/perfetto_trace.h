// A Perfetto trace as Perfetto's own trace processor reads it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ptxprobe::test {

struct Slice {
  std::string track;  ///< The names from the root, with / between them.
  uint64_t row = 0;   ///< The track's id.
  std::string name;
  uint64_t begin = 0;
  uint64_t end = 0;
  bool is_instant = false;  ///< Or a slice with no length.
  std::string parent;       ///< The name of the slice in which it is nested.
  uint64_t flow = 0;
  std::map<std::string, std::string> arguments;
};

struct PerfettoTrace {
  /// Whether scripts/judges.sh has installed the trace processor.
  static bool can_be_read();

  /// Throws if the trace processor counts any error or loss, or a slice has no end.
  explicit PerfettoTrace(const std::string& path);

  /// Those on `track` and below it, in the order of time.
  std::vector<Slice> on(const std::string& track) const;
  /// The same, each as "NAME BEGIN..END", with " in PARENT" if it is nested, or "NAME at TIME".
  std::vector<std::string> shown_on(const std::string& track) const;

  std::vector<Slice> slices;
  std::map<std::string, std::vector<double>> counters;  ///< By the names of their tracks.
};

}  // namespace ptxprobe::test
