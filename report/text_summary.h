// What the text report says of the run as a whole.
#pragma once

#include <string>
#include <vector>

#include "report/results.h"

namespace ptxprobe::cli {

/// A group for each reason. However many kernels it has, it names only the most launched.
std::string skipped_section(const std::vector<SkippedKernel>& skipped);

/// The warnings, the gaps and the totals.
std::string summary_section(const Results& results);

/// "4 launches probed, 1 unprobed".
std::string launch_totals(const Results& results);

/// "found nothing in 3 of 5 launches; 2 ran unprobed".
std::string found_nothing(const Reach& reach);

/// The first of `warnings`, and one that counts the rest.
std::vector<std::string> first_warnings(std::vector<std::string> warnings);

/// For results that go elsewhere: prints on stderr what should not have to be looked for there.
void print_concerns(const Results& results);

/// `kernel`, cut to fit a line.
std::string short_kernel_name(const std::string& kernel);

}  // namespace ptxprobe::cli
