// Where a spec's aggregates meet the collector's tables.
#pragma once

#include <vector>

#include "probes/report.h"
#include "probes/spec.h"
#include "runtime/collector/totals.h"

namespace ptxprobe::cli {

/// What the collector needs to know of each probe.
std::vector<collector::ProbeShape> probe_shapes(const probes::Spec& spec);

bool is_histogram(const probes::Aggregate& aggregate);

/// What the probe's `report` makes of `rows`.
probes::Findings findings_in(const probes::Probe& probe, const std::vector<collector::Row>& rows);

}  // namespace ptxprobe::cli
