// The program's live allocations, for the host trace. Changes are logged in the order they are
// made.
#pragma once

#include <cuda.h>

#include <map>
#include <mutex>
#include <optional>

#include "runtime/agent/host/host_log.h"

namespace ptxprobe::agent {

struct LiveAllocation {
  uint64_t address = 0;
  uint64_t bytes = 0;
  abi::MemoryKind memory = abi::MemoryKind::None;
  uint32_t device = 0;
  CUcontext owner = nullptr;  ///< Null if it outlives all contexts.
  uint64_t version = 0;       ///< Of the table, once this was added.
};

/// Thread-safe.
class LiveAllocations {
 public:
  explicit LiveAllocations(HostLog& log) : log_(log) {}

  /// Grows with each change.
  uint64_t version() const { return version_; }
  /// The one that holds `address`.
  std::optional<LiveAllocation> find(uint64_t address);

  /// `call` is an Allocate.
  void add(const abi::HostEvent& call, CUcontext owner);
  /// `call` is a Free of all that start at `call.address`, or less than `call.bytes` above it. By
  /// now another thread may have been given the same place, so it spares those after `version`.
  void remove(const abi::HostEvent& call, uint64_t version);
  void remove_all_of(CUcontext owner, const abi::HostEvent& call);

 private:
  using Table = std::map<uint64_t, LiveAllocation>;

  /// Needs mutex_. Returns the next.
  Table::iterator drop(Table::iterator place, abi::HostEvent call);

  HostLog& log_;
  std::mutex mutex_;
  Table table_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace ptxprobe::agent
