// The tables of what programs do on the host: host_events and clocks.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "report/exports/table_store.h"
#include "runtime/collector/host_sink.h"

namespace ptxprobe::cli::exports {

/// A host, a process and a device.
using DeviceKey = std::tuple<std::string, uint32_t, uint32_t>;

class HostTables : public collector::HostSink {
 public:
  /// `store` must outlive it.
  explicit HostTables(TableStore& store) : store_(store) {}

  void take(const collector::Origin& origin, const abi::HostEvent& event) override;
  void align(const collector::Origin& origin, const abi::ClockAlignment& clock) override;
  /// After the last event.
  void finish();

 private:
  /// Opened late, so that the probes' columns come first in CSV.
  Table& events();

  TableStore& store_;
  std::mutex mutex_;
  Table* events_ = nullptr;
  std::map<DeviceKey, abi::ClockAlignment> clocks_;
};

}  // namespace ptxprobe::cli::exports
