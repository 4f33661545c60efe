// A histogram as bars.
#pragma once

#include <string>

#include "probes/spec.h"
#include "runtime/collector/accumulator.h"

namespace ptxprobe::cli {

/// A line for each bucket that is not empty, and "..." for each run of empty ones between them.
std::string histogram_bars(const probes::Aggregate& histogram, const collector::Buckets& buckets,
                           const std::string& indent);

}  // namespace ptxprobe::cli
