// A probe's `report`, which turns the rows of its table into findings on the host.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "probes/scalar_value.h"
#include "probes/spec.h"

namespace ptxprobe::probes {

struct ReportRow {
  std::vector<ScalarValue> key;     ///< As in Probe::by.
  std::vector<ScalarValue> values;  ///< As in Probe::aggregates; null for a histogram.
};

struct FindingRule {
  size_t row = 0;
  std::string message;
  std::vector<std::pair<std::string, ScalarValue>> lets;
};

struct Findings {
  std::vector<FindingRule> top;  ///< In the report's order.
  size_t omitted = 0;            ///< Rows that met `having` but not `top`.
};

/// None if the probe has no report. It cannot fail.
Findings make_findings(const Probe& probe, const std::vector<ReportRow>& rows);

}  // namespace ptxprobe::probes
