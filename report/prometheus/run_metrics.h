// A run's results so far as metrics. docs/exports.md lists them.
#pragma once

#include "probes/spec.h"
#include "report/prometheus/exposition.h"
#include "report/results.h"

namespace ptxprobe::cli::metrics {

/// Of the aggregates of one spec. Its probes that have any get equal parts.
inline constexpr size_t kMaxSeries = 10'000;

void add_spec_metrics(Exposition& out, const probes::Spec& spec, const SpecResults& results);
void add_run_metrics(Exposition& out, const Status& status);

}  // namespace ptxprobe::cli::metrics
