// A profile's verdict, stalls and roofline as the page's script reads them.
#pragma once

#include "results/probe_tables.h"

namespace ptxprobe::report {

/// Null if the run was no profile.
Json verdict_json(const Results& results);

/// Each line's samples, and those of the commonest reasons.
std::vector<LineCounts> stalls_by_line(const Results& results);

/// What the findings on each line would save. Nothing if there are none.
std::vector<LineCounts> gains_by_line(const Results& results);

/// The kernels that have the counters for it.
Json roofline_json(const Results& results);

}  // namespace ptxprobe::report
