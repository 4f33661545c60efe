// The measurements of `--stalls`, `--counters` and `ptxprobe profile` as metrics.
#pragma once

#include "report/prometheus/exposition.h"
#include "results/verdict/evidence.h"

namespace ptxprobe::report {

void add_measured_metrics(Exposition& out, const Measured& measured);

}  // namespace ptxprobe::report
