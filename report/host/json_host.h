// Host events and their totals as JSON lines.
#pragma once

#include <string>

#include "report/host/host_summary.h"
#include "report/output.h"

namespace ptxprobe::cli {

/// Writes a line for each event as it comes. `output` must outlive it.
class JsonHost : public collector::HostSink {
 public:
  explicit JsonHost(Output& output) : output_(output) {}

  void take(const collector::Origin& origin, const abi::HostEvent& event) override;
  void align(const collector::Origin& origin, const abi::ClockAlignment& clock) override {
    summary_.align(origin, clock);
  }

  const Allocations& allocations() const { return summary_.allocations(); }
  /// The `host_summary` line, or nothing if there was no event.
  std::string summary_line() const;

 private:
  Output& output_;
  HostSummary summary_;
};

}  // namespace ptxprobe::cli
