// Faults and migrations of unified memory, from CUPTI's activity records.
#pragma once

#include <map>

#include "runtime/agent/client.h"
#include "runtime/agent/profile/cupti.h"

namespace ptxprobe::agent {

/// Thread-safe. A process may have only one, which must never be destroyed.
class PageWatch : NonCopyable {
 public:
  /// Throws CuptiError.
  PageWatch(Cupti cupti, Client& client);

  struct Allocation {
    uint64_t bytes = 0;
    uint32_t device = 0;
    uint32_t stack = 0;
  };
  void add(uint64_t address, const Allocation& allocation);
  /// These throw CuptiError. Any other address is ignored.
  void remove(uint64_t address);
  void collect();
  void finish(bool is_exiting);

 private:
  /// Sends what a buffer of records adds to each allocation.
  void take(uint8_t* records, size_t bytes);

  const Cupti cupti_;
  Client& client_;
  Guarded<std::map<uint64_t, Allocation>> allocations_;
  std::atomic<bool> is_finished_ = false;
};

}  // namespace ptxprobe::agent
