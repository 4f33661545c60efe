// The formats that `run` and `report` write. An `output` must outlive its format.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "results/diff/comparison.h"
#include "results/format.h"
#include "support/output.h"

namespace ptxprobe::report {

enum class ReportFormat { Text, Json, Csv, Sqlite, Html, Perfetto, Pprof };

/// As --format takes them.
std::vector<std::pair<std::string, ReportFormat>> report_format_names();

/// Whether it can be read while the run goes on. The others write everything at the end.
constexpr bool is_streamed(ReportFormat format) {
  return format == ReportFormat::Text || format == ReportFormat::Json;
}

/// Throws std::runtime_error if `output` holds a trace.
void refuse_to_overwrite_trace(const Output& output);

/// Throws std::runtime_error if `output` holds a trace, or cannot show the format: a terminal, say.
std::unique_ptr<Format> make_format(ReportFormat format, Output& output, bool is_verbose = false);

std::unique_ptr<Format> make_text_format(Output& output, bool is_verbose);
std::unique_ptr<Format> make_json_format(Output& output);
std::unique_ptr<Format> make_html_format(Output& output);
std::unique_ptr<Format> make_pprof_format(Output& output);

// These gather in a scratch file. They throw std::runtime_error if there can be none, and finish()
// does if it has failed.
std::unique_ptr<Format> make_csv_format(Output& output);
std::unique_ptr<Format> make_sqlite_format(Output& output);
std::unique_ptr<Format> make_perfetto_format(Output& output);

/// What `ptxprobe diff` prints.
std::string comparison_text(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);

/// Goes with a format that is not streamed, so that a hung program's last events can be seen.
std::unique_ptr<Format> make_last_events_on_stderr();

}  // namespace ptxprobe::report
