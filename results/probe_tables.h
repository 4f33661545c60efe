// A probe's rows and events as tables for people. probe_exports.h has those for programs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "results/results.h"

namespace ptxprobe {

/// Where the row's key says that it is. Without a file and a line there, it has at most a kernel.
Location location_of(const probes::Probe& probe, const collector::Row& row);
Location location_of(const ProbeResults& results, const Finding& finding);

/// The column of a key or a capture, with the unit that suits its expression.
Column column_of(const probes::NamedExpr& named);

/// The `most` rows with the largest first aggregate. Histograms are left out.
Table row_table(const ProbeResults& results, size_t most);

/// For each aggregate of those rows, the values of the first `most_shares` devices side by side.
/// Empty if there is only one.
Table spread_table(const ProbeResults& results, size_t most, size_t most_shares);

Table event_table(const ProbeResults& results);

/// For each launch that has not ended, a table for each site that some of its warps reached last.
std::vector<Table> last_event_tables(const SpecResults& spec);

struct Histogram {
  struct Bucket {
    std::string range;  ///< "32..63", "[0.5, 1)".
    uint64_t count = 0;
    bool follows_gap = false;  ///< There are empty buckets between it and the one before.
  };

  std::string name;
  Table key;                    ///< One row.
  std::vector<Bucket> buckets;  ///< None is empty.
};

std::vector<Histogram> histograms_of(const ProbeResults& results, const collector::Row& row);
/// Those of the `most` rows with the largest first aggregate.
std::vector<Histogram> histograms_of(const ProbeResults& results, size_t most);
/// Of all rows.
size_t histogram_count(const ProbeResults& results);

/// A number for each source line.
struct LineCounts {
  std::string probe;
  std::string unit;
  std::map<Location, Value> values;  ///< By Location::whole_line().
};

/// The probe's first count or sum, added up for each line. Failing that its first aggregate: the
/// extreme for each line, or how many values a histogram has.
LineCounts counts_by_line(const ProbeResults& results);

}  // namespace ptxprobe
