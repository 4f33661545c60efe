// One probe's first events as a table.
#pragma once

#include <string>
#include <vector>

#include "probes/spec.h"
#include "report/first_events.h"
#include "report/source_lines.h"

namespace ptxprobe::cli {

/// `events`, which is not empty, and then the source lines that they came from.
std::string event_table(const probes::Probe& probe, const std::vector<KeptEvent>& events,
                        SourceLines& sources);

}  // namespace ptxprobe::cli
