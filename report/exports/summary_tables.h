// The tables that say what a run covered, and what it skipped, lost and sampled.
#pragma once

#include "report/exports/table_store.h"
#include "report/results.h"

namespace ptxprobe::cli::exports {

/// Adds summary, specs, probes, skipped, gaps and warnings.
void write_summary_tables(const Results& results, TableStore& store);

/// Adds a row to snapshots.
void write_snapshot_row(uint64_t number, const Status& status, TableStore& store);

}  // namespace ptxprobe::cli::exports
