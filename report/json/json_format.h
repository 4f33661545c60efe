// Results as JSON lines. report/formats.h makes the format itself.
#pragma once

#include <string>

#include "results/results.h"

namespace ptxprobe::report {

/// What `ptxprobe ctl PID status --format json` prints.
std::string json_status(Results so_far);

}  // namespace ptxprobe::report
