// Results for other programs to read. docs/exports.md describes the formats.
//
// Each gathers its results in a scratch file, and writes them to `output` in finish(). Making one
// throws std::runtime_error if there can be no scratch file, and finish() does if that has failed.
#pragma once

#include "report/report.h"

namespace ptxprobe::cli {

std::unique_ptr<Report> make_csv_report(Output& output);
std::unique_ptr<Report> make_sqlite_report(Output& output);
std::unique_ptr<Report> make_perfetto_report(Output& output);

}  // namespace ptxprobe::cli
