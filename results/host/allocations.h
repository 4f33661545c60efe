// Gives an address its meaning: which allocation held it during a launch, and at what offset.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>

#include "runtime/abi/host_events.h"
#include "runtime/collector/record.h"

namespace ptxprobe {

struct Allocation {
  uint64_t number = 0;  ///< From 1 in each process.
  uint64_t address = 0;
  uint64_t bytes = 0;
  abi::MemoryKind memory = abi::MemoryKind::None;
  uint32_t device = 0;
  uint64_t time = 0;                 ///< When the call that made it ended.
  uint64_t first_launch = 0;         ///< The first that could use it.
  uint64_t end_launch = UINT64_MAX;  ///< The first that could not.
  std::string phase;

  bool holds(uint64_t place, uint64_t launch) const {
    return place - address < bytes && launch >= first_launch && launch < end_launch;
  }
  uint64_t offset_of(uint64_t place) const { return place - address; }
};

/// Thread-safe. It knows every live allocation and the latest kFreedKept freed ones of each
/// process, so look an address up when its record arrives, not at the end of the run.
class Allocations {
 public:
  static constexpr size_t kFreedKept = size_t{1} << 16;

  /// Returns the allocation that the event has made or freed, if any.
  std::optional<Allocation> apply(const collector::Origin& origin, const abi::HostEvent& event);

  /// Whether there never was one. It takes no lock.
  bool empty() const { return is_empty_; }
  /// `origin.device` does not matter: a process has one address space.
  std::optional<Allocation> find(const collector::Origin& origin, uint64_t address,
                                 uint64_t launch) const;

 private:
  /// By address and first launch.
  using History = std::map<std::pair<uint64_t, uint64_t>, Allocation>;
  struct Process {
    uint64_t count = 0;
    std::map<uint64_t, Allocation> live;
    /// By the bit width of their size, which bounds how far below an address its holder starts.
    std::array<History, 65> freed;
    std::deque<History::iterator> oldest_first;
  };

  static Allocation add(Process& process, const abi::HostEvent& event);
  static Allocation end(Process& process, uint64_t address, uint64_t launch);

  mutable std::shared_mutex mutex_;
  std::map<std::pair<std::string, uint32_t>, Process> processes_;  ///< By host and pid.
  std::atomic<bool> is_empty_ = true;
};

}  // namespace ptxprobe
