// Results as a trace holds them, and back.
#pragma once

#include <functional>

#include "recording/format/payloads.h"
#include "report/results.h"

namespace ptxprobe::cli {

/// But for its serial and its count of chunks.
trace::Totals stored_totals(const SpecResults& results);

/// Every share's rows, and the findings, in payloads of a modest size.
std::vector<std::string> stored_rows(const SpecResults& results, uint64_t serial);

/// Throws trace::FormatError unless `probe` could have these.
void check_rows(const trace::Rows& rows, const probes::Probe& probe);
/// `rows` have passed that check for the table's probe.
void add_rows(collector::Table& table, const std::vector<trace::Row>& rows);

trace::Summary stored_summary(const Results& results, trace::Occasion occasion, double seconds);

/// Adds the launches, the skipped kernels and the disturbances. `spec_number` turns the run's
/// numbers into those of the results.
void add_summary(Results& results, const trace::Summary& summary,
                 const std::function<uint32_t(uint32_t)>& spec_number);

}  // namespace ptxprobe::cli
