// The captures of events as cells.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "report/exports/cell.h"
#include "runtime/collector/record.h"

namespace ptxprobe::cli::exports {

class EventCells {
 public:
  /// One cell for each of the probe's captures. A list is text, as JSON results have it. The vector
  /// is valid until the next call, and its text until clear().
  const std::vector<Cell>& read(const probes::Probe& probe, const collector::Record& record,
                                uint32_t rank);
  void clear() { lists_.clear(); }

 private:
  std::vector<Cell> cells_;
  std::deque<std::string> lists_;
};

}  // namespace ptxprobe::cli::exports
