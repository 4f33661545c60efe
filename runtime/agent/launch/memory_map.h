// The address ranges of global memory that the program may use, as the `bounds` field searches
// them.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace ptxprobe::agent {

/// What may lie where no known allocation does.
enum class Untracked {
  None,
  HostMemory,  ///< The process's ordinary memory, which is never in the driver's blocks.
  Anything,    ///< Except at null, and in the padding after an allocation.
};

/// What is known to be unused around an allocation.
enum class Padding {
  Unknown,
  Aligned,  ///< Up to the next multiple of kAlignment, as the driver chose its address.
  Block,    ///< The same in device memory, where the driver reserves whole blocks of addresses.
};

/// Thread-safe.
class MemoryMap {
 public:
  static constexpr uint64_t kAlignment = 256;
  static constexpr uint64_t kBlockBytes = uint64_t{2} << 20;
  static constexpr uint64_t kNullBytes = 4096;

  /// Replaces overlapping allocations, which must have been freed with their context.
  void add(uint64_t address, uint64_t bytes, Padding padding);
  /// A module's variable. It is never removed, and may lie in an allocation.
  void add_variable(uint64_t address, uint64_t bytes);
  /// Removes those that start at `address`, or less than `bytes` above it. By now another thread
  /// may have been given the same place, so it spares those added after `version`.
  void remove(uint64_t address, uint64_t bytes, uint64_t version);

  /// Grows with each change.
  uint64_t version() const { return version_; }
  /// As abi::LaunchFacts::memory_map has them. Neighbours differ in their abi::Bounds.
  std::vector<uint64_t> entries(Untracked untracked) const;

 private:
  struct Allocation {
    uint64_t end = 0;
    Padding padding = Padding::Unknown;
    uint64_t version = 0;
  };

  mutable std::mutex mutex_;
  std::map<uint64_t, Allocation> allocations_;
  std::map<uint64_t, uint64_t> variables_;  ///< Their ends.
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace ptxprobe::agent
