// A run's results so far as metrics. docs/exports.md lists them.
#pragma once

#include <string>

#include "report/prometheus/exposition.h"
#include "results/results.h"

namespace ptxprobe::report {

/// Of the aggregates of one spec. Its probes that have any get equal parts.
inline constexpr size_t kMaxSeries = 10'000;

std::string metrics_text(const Results& so_far, Dialect dialect);

}  // namespace ptxprobe::report
