// The page's data for the flame graph.
#pragma once

#include "results/results.h"
#include "support/json.h"

namespace ptxprobe::report {

/// Its boxes, each before those below it, with their depths. Null if no launch was timed.
Json flame_graph_json(const Results& results);

}  // namespace ptxprobe::report
