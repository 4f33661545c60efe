// One probe's rows, histograms, first events and findings, as the page shows them.
#pragma once

#include "probes/spec.h"
#include "report/first_events.h"
#include "report/html/page_json.h"
#include "report/results.h"

namespace ptxprobe::cli::html {

inline constexpr size_t kMostTableRows = 1000;
inline constexpr size_t kMostHistogramRows = 12;
inline constexpr size_t kMostFindings = 200;

/// The row's aggregate at `index`; for a histogram, how many values it holds.
abi::Value weight_of(const probes::Probe& probe, const collector::Row& row, size_t index);

/// Values are text, so that all their digits reach the page. Where rows must be left out, those
/// with the largest first aggregate stay.
Object probe_json(const probes::Probe& probe, const ProbeResult& result,
                  const std::vector<KeptEvent>& events);

}  // namespace ptxprobe::cli::html
