// The formats that `run` and `report` write, by name.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "report/report.h"

namespace ptxprobe::cli {

enum class ReportFormat { Text, Json, Csv, Sqlite, Html, Perfetto };

/// As --format takes them.
std::vector<std::pair<std::string, ReportFormat>> report_format_names();

/// `output` must outlive it. Throws std::runtime_error if the format is not for reading on a
/// terminal and `output` is one, or is stderr.
std::unique_ptr<Report> make_report(ReportFormat format, Output& output);

}  // namespace ptxprobe::cli
