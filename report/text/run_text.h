// What the text format says of the run as a whole.
#pragma once

#include <string>

#include "results/results.h"

namespace ptxprobe::report {

/// "4 launches probed, 1 unprobed".
std::string launch_totals(const Results& results);

/// One line: the launches that were probed and not, and the events that were delivered and lost.
std::string coverage_line(const Results& results);

/// A section for each reason. However many kernels it has, it names only the most launched.
std::string unprobed_text(const Results& results);

/// A line for each warning and gap. Unless `is_verbose`, those that differ only in their subject
/// and their numbers share one.
std::string warnings_text(const Results& results, bool is_verbose);

/// For results that go to a file: repeats on stderr what nobody should have to look for there.
void print_concerns(const Results& results, bool is_verbose);

/// What `ptxprobe ctl PID status` prints.
std::string text_status(const Results& so_far);

}  // namespace ptxprobe::report
