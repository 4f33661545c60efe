// What holds for the run as a whole, as the page shows it.
#pragma once

#include "report/host/host_totals.h"
#include "report/html/page_json.h"
#include "report/results.h"

namespace ptxprobe::cli::html {

/// Launches, events, and all that was skipped or lost.
Json results_json(const Results& results);

/// Phases, and where the time went.
Json host_totals_json(const HostTotals& totals);

}  // namespace ptxprobe::cli::html
