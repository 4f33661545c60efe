// The agent's end of the log of host events (runtime/abi/host_log.h).
#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "runtime/abi/host_log.h"
#include "runtime/agent/client.h"

namespace ptxprobe::agent {

/// gettid(), cached.
uint32_t thread_id();

/// Thread-safe.
class HostLog {
 public:
  /// Tells ptxprobe where it is. Throws.
  explicit HostLog(Client& client);

  /// For HostEntry::id.
  static uint64_t next_id();

  /// Returns false, and counts it, if it was dropped.
  bool write(abi::HostEntry& entry);
  /// These wait for room whatever the policy, as long as ptxprobe lives.
  void write(abi::HostEnding ending) { append(ending, true); }
  void write(abi::ClockEntry clock) { append(clock, true); }

  void count(uint64_t abi::HostCounts::* which, uint64_t more = 1);

  /// Returns once ptxprobe has taken all allocations and frees so far, or is gone.
  void sync_allocations();

 private:
  template <class Entry>
  bool append(Entry& entry, bool waits);
  bool make_room(uint64_t bytes, bool waits);
  /// Makes ptxprobe read all that is written. Returns whether it could.
  bool await_reader();
  abi::HostLogHeader& header() const { return *memory_.at<abi::HostLogHeader>(); }

  Client& client_;
  Mapping memory_;
  std::mutex mutex_;
  std::string buffer_;
  uint64_t written_ = 0;
  std::atomic<uint64_t> memory_written_ = 0;  ///< Just after the latest allocation or free.
};

}  // namespace ptxprobe::agent
