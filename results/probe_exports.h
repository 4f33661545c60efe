// A probe's rows and events as tables for programs. docs/results.md lists their columns.
#pragma once

#include <cstdint>
#include <vector>

#include "results/results.h"

namespace ptxprobe {

/// `aggregates`, `histograms`, `findings` and `devices`, where they apply. Unless `snapshot` is 0,
/// their names start with `partial_`, and they have its number.
std::vector<Table> export_tables(const SpecResults& spec, const ProbeResults& results,
                                 uint64_t snapshot);

/// One capture of one event. A list is an array, or an object if its elements have names.
Json capture_json(const probes::NamedExpr& capture, const collector::CapturedValue& value);

/// The captures of the event at `rank`. A list is JSON text.
std::vector<Value> capture_cells(const probes::Probe& probe, const collector::Record& record,
                                 uint32_t rank);

}  // namespace ptxprobe
