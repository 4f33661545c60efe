// What the text format says of one spec's probes. Each section starts with a blank line.
#pragma once

#include <string>

#include "report/text/source_lines.h"
#include "results/results.h"

namespace ptxprobe::report {

/// The warps that have not ended, under --flight-recorder.
std::string last_events_text(const SpecResults& spec, SourceLines& sources);

/// For each probe with a report: its findings with their source lines, or how much it looked at.
std::string findings_text(const SpecResults& spec, SourceLines& sources);

/// Each probe's rows, histograms and first events. Those marked `detail` need `is_verbose`.
std::string probe_tables_text(const SpecResults& spec, bool is_verbose, SourceLines& sources);

/// What bounds a profile's run, and its findings.
std::string verdict_text(const Verdict& verdict, SourceLines& sources);

}  // namespace ptxprobe::report
