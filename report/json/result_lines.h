// Everything but probes' events as JSON lines. docs/results.md lists their keys.
#pragma once

#include <optional>
#include <string>

#include "results/results.h"

namespace ptxprobe::report {

/// The `aggregate` and `spread` lines, and the `finding` and `last_event` lines.
std::string aggregate_lines(const SpecResults& spec);
std::string finding_lines(const SpecResults& spec);

std::string host_event_line(const collector::Origin& origin, const abi::HostEvent& event,
                            const std::optional<Allocation>& allocation);

}  // namespace ptxprobe::report
