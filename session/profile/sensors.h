// Power, temperature, clocks and link traffic, from the driver's NVML library.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "results/gatherer.h"
#include "session/run_notes.h"

namespace ptxprobe::session {

/// Thread-safe. The arguments must outlive it.
class Sensors {
 public:
  Sensors(Gatherer& gatherer, RunNotes& notes) : gatherer_(gatherer), notes_(notes) {}

  /// Reads the device now and then, until forget(). If NVML fails, that becomes a warning.
  void watch(const collector::Origin& origin, const std::string& pci_bus_id);
  void forget(uint32_t pid);

 private:
  Gatherer& gatherer_;
  RunNotes& notes_;
  std::mutex mutex_;
  std::map<collector::Origin, std::jthread> readers_;
};

}  // namespace ptxprobe::session
