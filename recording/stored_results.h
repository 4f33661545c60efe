// Converts between results and the payloads of a trace's chunks.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "recording/format/payloads.h"
#include "results/results.h"

namespace ptxprobe::recording {

/// The counts of each probe. The caller sets `serial` and `row_chunks`.
trace::Totals stored_totals(const SpecResults& results);

/// The payloads of the Rows chunks: each device's rows, and the findings.
std::vector<std::string> stored_rows(const SpecResults& results, uint64_t serial);

/// Throws trace::FormatError unless the rows have `probe`'s keys, aggregates and buckets.
void check_rows(const trace::Rows& rows, const probes::Probe& probe);
/// Merges rows that have passed check_rows() into `table`.
void add_rows(collector::RowTable& table, const std::vector<trace::Row>& rows);

trace::Summary stored_summary(const Results& results, trace::Occasion occasion);

/// Adds the launches, the skipped kernels and the disturbances. `spec_number` turns the run's
/// numbers into those of the results.
void add_summary(Results& results, const trace::Summary& summary,
                 const std::function<uint32_t(uint32_t)>& spec_number);

}  // namespace ptxprobe::recording
