// Reads a source file into the page. Its name comes from the program or from a trace, which may be
// somebody else's, so it may name anything.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "results/probe_tables.h"

namespace ptxprobe::report {

inline constexpr size_t kMostSourceBytes = size_t{1} << 20;

struct SourceFile {
  std::vector<std::string> lines;  ///< With tabs expanded.
  size_t bytes = 0;
  std::string problem;  ///< Why there are no lines. It follows "The file ".
};

/// Takes only a regular text file of at most kMostSourceBytes whose real name, after any links,
/// ends as those of source files do.
SourceFile read_source_file(const std::string& path);

/// The counts by file, with the files' lines, up to a bound on their total size.
Json sources_json(const std::vector<LineCounts>& columns);

}  // namespace ptxprobe::report
