// One probe's rows as a table, and the findings that its report made of them.
#pragma once

#include <string>
#include <vector>

#include "probes/spec.h"
#include "report/results.h"
#include "report/source_lines.h"

namespace ptxprobe::cli {

inline constexpr size_t kMaxTextRows = 30;
/// Where a row has histograms, and above a report's findings.
inline constexpr size_t kFewTextRows = 8;

/// The rows with the largest first aggregate, then their histograms, and a count of the rest.
/// A probe with a report gets only a few rows, and no histograms.
std::string aggregate_table(const probes::Probe& probe, const std::vector<collector::Row>& rows,
                            SourceLines& sources);

/// The first few rows of that table with the values of each device or process side by side, after
/// a blank line. Empty if there is only one.
std::string spread_table(const probes::Probe& probe, const ProbeResult& result);

/// The findings in order, each with its source line and the first with its histograms; or a line
/// that says that there are none.
std::string findings_list(const probes::Probe& probe, const ProbeResult& result,
                          SourceLines& sources);

}  // namespace ptxprobe::cli
