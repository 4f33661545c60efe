// What --flight-recorder adds to results: the last event of each warp that has not ended.
#pragma once

#include <memory>
#include <string>

#include "report/flight/last_events.h"
#include "report/formats.h"
#include "report/report.h"

namespace ptxprobe::cli {

/// `report` sees no end marks. Text and JSON get the last events after the spec's findings; with
/// another `format` they go to stderr as text, and HTML gets that text too.
/// `spec` must outlive what is returned.
std::unique_ptr<SpecReport> with_last_events(std::unique_ptr<SpecReport> report,
                                             const probes::Spec& spec, ReportFormat format);

/// Both are empty if every warp has ended.
std::string text_last_events(const UnfinishedWarps& unfinished, const probes::Spec& spec,
                             bool is_partial);
std::string json_last_events(const UnfinishedWarps& unfinished, const probes::Spec& spec,
                             uint32_t spec_number, bool is_partial);

}  // namespace ptxprobe::cli
