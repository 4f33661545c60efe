// The address ranges of global memory that the program may use, as the fields `bounds` and
// `allocation` search them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/abi/launch_facts.h"
#include "runtime/agent/utilities.h"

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
  void add(uint64_t address, uint64_t bytes, Padding padding) {
    if (bytes == 0) return;
    const std::lock_guard lock(mutex_);
    auto first = allocations_.lower_bound(address);
    if (first != allocations_.begin() && std::prev(first)->second.end > address) --first;
    allocations_.erase(first, allocations_.lower_bound(address + bytes));
    allocations_[address] = {address + bytes, padding, ++version_};
  }

  /// A module's variable. It is never removed, and may lie in an allocation.
  void add_variable(uint64_t address, uint64_t bytes) {
    const std::lock_guard lock(mutex_);
    uint64_t& end = variables_.try_emplace(address, address).first->second;
    if (end >= address + bytes) return;
    end = address + bytes;
    ++version_;
  }

  /// Removes those that start at `address`, or less than `bytes` above it. By now another thread
  /// may have been given the same place, so those added after `version` stay.
  void remove(uint64_t address, uint64_t bytes, uint64_t version) {
    const std::lock_guard lock(mutex_);
    const auto last = allocations_.lower_bound(address + std::max<uint64_t>(bytes, 1));
    for (auto place = allocations_.lower_bound(address); place != last;) {
      place = place->second.version > version ? std::next(place) : allocations_.erase(place);
    }
    ++version_;
  }

  /// Grows with each change.
  uint64_t version() const { return version_; }
  /// The table for `bounds`. Neighbours differ in their abi::Bounds.
  std::vector<uint64_t> entries(Untracked untracked) const {
    // Ranges overlap, so this sweeps over their ends and counts how many cover each address.
    using abi::Bounds;
    std::map<uint64_t, std::array<int, 2>> changes;  // Of ranges that are inside, and outside.
    const auto mark = [&](Bounds bounds, uint64_t begin, uint64_t end) {
      ++changes[begin][static_cast<size_t>(bounds)];
      --changes[end][static_cast<size_t>(bounds)];
    };
    mark(Bounds::Outside, 0, kNullBytes);
    const std::lock_guard lock(mutex_);
    for (const auto& [address, end] : variables_) mark(Bounds::Inside, address, end);
    for (const auto& [address, allocation] : allocations_) {
      mark(Bounds::Inside, address, allocation.end);
      if (allocation.padding == Padding::Block && untracked == Untracked::HostMemory) {
        mark(Bounds::Outside, address - address % kBlockBytes,
             round_up(allocation.end, kBlockBytes));
      } else if (allocation.padding != Padding::Unknown) {
        mark(Bounds::Outside, allocation.end, round_up(allocation.end, kAlignment));
      }
    }

    std::vector<uint64_t> words;
    std::optional<Bounds> previous;
    int inside = 0;
    int outside = untracked == Untracked::None ? 1 : 0;
    for (const auto& [address, change] : changes) {
      inside += change[0];
      outside += change[1];
      const Bounds bounds = inside != 0    ? Bounds::Inside
                            : outside != 0 ? Bounds::Outside
                                           : Bounds::Unknown;
      if (std::exchange(previous, bounds) != bounds) words.push_back(map_entry(address, bounds));
    }
    words.push_back(UINT64_MAX);
    return words;
  }

  /// The table for `allocation`. Each has an entry of its own.
  std::vector<uint64_t> allocation_entries() const {
    using enum abi::Bounds;
    std::vector<uint64_t> words = {map_entry(0, Outside)};
    const std::lock_guard lock(mutex_);
    for (const auto& [address, allocation] : allocations_) {
      if (words.back() == map_entry(address, Outside)) words.pop_back();
      words.insert(words.end(), {map_entry(address, Inside), map_entry(allocation.end, Outside)});
    }
    words.push_back(UINT64_MAX);
    return words;
  }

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
