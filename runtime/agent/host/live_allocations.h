// The program's live allocations, for the host trace. Changes are logged in the order they are
// made.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/agent/host/host_log.h"

namespace ptxprobe::agent {

struct LiveAllocation {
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
  /// The kind of the one that holds `address`, or None.
  abi::MemoryKind memory_at(uint64_t address) {
    const std::lock_guard lock(mutex_);
    const auto place = first_from(address);
    const bool holds = place != table_.end() && place->first <= address;
    return holds ? place->second.memory : abi::MemoryKind::None;
  }

  /// `call` is an Allocate.
  void add(const abi::HostEvent& call, CUcontext owner) {
    if (call.bytes == 0) return;
    const std::lock_guard lock(mutex_);
    // Whatever overlaps has been freed: by a call that has yet to return, or one that has no hook.
    auto place = first_from(call.address);
    while (place != table_.end() && place->first < call.address + call.bytes) {
      place = drop(
          place, {.begin = call.end, .end = call.end, .name = "(unknown)", .launch = call.launch});
    }
    table_[call.address] = {call.bytes, call.memory, call.device, owner, ++version_};
    abi::HostEntry entry{.event = call};
    log_.write(entry);
  }

  /// `call` is a Free of all that start at `call.address`, or less than `call.bytes` above it. By
  /// now another thread may have been given the same place, so those added after `version` stay.
  void remove(const abi::HostEvent& call, uint64_t version) {
    const std::lock_guard lock(mutex_);
    const uint64_t end = call.address + std::max<uint64_t>(call.bytes, 1);
    abi::HostEvent part = call;
    for (auto place = table_.lower_bound(call.address);
         place != table_.end() && place->first < end;) {
      if (place->second.version > version) {
        ++place;
      } else {
        place = drop(place, part);
        part.begin = part.end;  // The call's time counts once.
      }
    }
  }

  void remove_all_of(CUcontext owner, const abi::HostEvent& call) {
    const std::lock_guard lock(mutex_);
    for (auto place = table_.begin(); place != table_.end();) {
      place = place->second.owner == owner ? drop(place, call) : std::next(place);
    }
  }

 private:
  using Table = std::map<uint64_t, LiveAllocation>;

  /// The first that ends after `address`. Needs mutex_.
  Table::iterator first_from(uint64_t address) {
    const auto next = table_.upper_bound(address);
    if (next == table_.begin()) return next;
    const auto before = std::prev(next);
    return address - before->first < before->second.bytes ? before : next;
  }

  /// Logs it as freed by `call`, and returns the next. Needs mutex_.
  Table::iterator drop(Table::iterator place, abi::HostEvent call) {
    const LiveAllocation& allocation = place->second;
    call.kind = abi::HostKind::Free;
    call.address = place->first;
    call.bytes = allocation.bytes;
    call.memory = allocation.memory;
    call.device = allocation.device;
    abi::HostEntry entry{.event = std::move(call)};
    log_.write(entry);
    ++version_;
    return table_.erase(place);
  }

  HostLog& log_;
  std::mutex mutex_;
  Table table_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace ptxprobe::agent
