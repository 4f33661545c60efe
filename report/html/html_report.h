// Results as one page that needs no network.
#pragma once

#include "report/report.h"

namespace ptxprobe::cli {

/// Nothing is written before finish(). `output` must outlive it.
std::unique_ptr<Report> make_html_report(Output& output);

}  // namespace ptxprobe::cli
