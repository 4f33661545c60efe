// The totals of host events as tables for people.
#pragma once

#include <string>

#include "report/host/host_totals.h"

namespace ptxprobe::cli {

/// Each section starts with a blank line. Those with nothing to say are left out.
std::string text_host_sections(const HostTotals& totals);

}  // namespace ptxprobe::cli
