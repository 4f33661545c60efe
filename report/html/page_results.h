// Results as the page's script reads them.
#pragma once

#include "results/results.h"

namespace ptxprobe::report {

inline constexpr size_t kMostTableRows = 1000;

/// One probe's rows, histograms, first events and findings.
Json probe_json(const SpecResults& spec, const ProbeResults& probe);

/// Launches and events, all that was skipped or lost, where the time went, and the run's tables.
Json run_json(const Results& results);

}  // namespace ptxprobe::report
