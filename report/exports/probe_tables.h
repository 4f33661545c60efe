// The tables of one spec's probes.
#pragma once

#include "probes/spec.h"
#include "report/exports/table_store.h"
#include "report/results.h"
#include "runtime/collector/record.h"

namespace ptxprobe::cli::exports {

/// Adds `events`. `spec` and `store` must outlive it.
std::unique_ptr<collector::EventSink> make_event_tables(const probes::Spec& spec, uint32_t number,
                                                        TableStore& store);

/// Adds `aggregates`, `histograms`, `findings` and `devices`. `snapshot` is 0 for totals.
void write_total_tables(const probes::Spec& spec, const SpecResults& results, uint64_t snapshot,
                        TableStore& store);

}  // namespace ptxprobe::cli::exports
