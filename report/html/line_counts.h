// The numbers that stand beside source lines, and the files that they belong to.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "report/html/page_json.h"
#include "runtime/collector/totals.h"

namespace ptxprobe::cli::html {

struct Place {
  std::string file;  ///< For a line of PTX, the kernel.
  bool is_ptx = false;
  uint64_t line = 0;

  auto operator<=>(const Place&) const = default;
};

Place place_of(const std::string& kernel, const abi::Site& site);
/// None unless the probe's `by` has both a file and a line.
std::optional<Place> place_of(const probes::Probe& probe, const collector::Row& row);
Json to_json(const Place& place);

/// One column beside the source.
struct LineCounts {
  std::string probe;
  std::string unit;
  std::map<Place, abi::Value> values;
};

/// The probe's first count or sum, added up for each line. Failing that its first aggregate: the
/// extreme for each line, or how many values a histogram has.
LineCounts counts_by_line(const probes::Probe& probe, const std::vector<collector::Row>& rows);

/// Reads the files that `columns` name, up to a bound on their total size.
Json sources_json(const std::vector<LineCounts>& columns);

}  // namespace ptxprobe::cli::html
