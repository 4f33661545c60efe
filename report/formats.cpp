#include "report/formats.h"

#include <algorithm>
#include <stdexcept>

#include "recording/format/chunks.h"

namespace ptxprobe::report {

std::vector<std::pair<std::string, ReportFormat>> report_format_names() {
  return {{"text", ReportFormat::Text},  {"json", ReportFormat::Json},
          {"csv", ReportFormat::Csv},    {"sqlite", ReportFormat::Sqlite},
          {"html", ReportFormat::Html},  {"perfetto", ReportFormat::Perfetto},
          {"pprof", ReportFormat::Pprof}};
}

void refuse_to_overwrite_trace(const Output& output) {
  if (trace::starts_a_trace(output.old_start())) {
    throw std::runtime_error("the results would overwrite a trace, " + output.name() +
                             "; give -o another name, or remove it");
  }
}

std::unique_ptr<Format> make_format(ReportFormat format, Output& output, bool is_verbose) {
  const bool is_lines = is_streamed(format) || format == ReportFormat::Csv;
  if (!is_lines && (output.is_terminal() || output.is_stderr())) {
    const auto names = report_format_names();
    const auto entry = std::ranges::find(names, format, &decltype(names)::value_type::second);
    throw std::runtime_error("--format " + entry->first + " is not written to " +
                             (output.is_terminal() ? "a terminal" : "stderr") + ": give -o FILE");
  }
  refuse_to_overwrite_trace(output);

  switch (format) {
    case ReportFormat::Text: return make_text_format(output, is_verbose);
    case ReportFormat::Json: return make_json_format(output);
    case ReportFormat::Csv: return make_csv_format(output);
    case ReportFormat::Sqlite: return make_sqlite_format(output);
    case ReportFormat::Html: return make_html_format(output);
    case ReportFormat::Perfetto: return make_perfetto_format(output);
    case ReportFormat::Pprof: return make_pprof_format(output);
  }
  throw std::invalid_argument("no such format");
}

}  // namespace ptxprobe::report
