// Numbers the places at which the program allocates, frees, copies and launches.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <tuple>

#include "runtime/agent/stacks/host_stacks.h"

namespace ptxprobe::agent {

/// Thread-safe. Its members throw Detached.
class Places {
 public:
  explicit Places(StackAnnouncer& stacks) : stacks_(stacks) {}

  uint32_t number_of(abi::PlaceKind kind, std::string_view name, const HostStack& stack,
                     Client& client) {
    const std::tuple key(stack.number, kind, std::hash<std::string_view>()(name));
    const std::lock_guard lock(mutex_);
    if (const auto known = numbers_.find(key); known != numbers_.end()) return known->second;
    stacks_.announce(stack, client);
    const uint32_t number = ++last_number_;
    client.send(abi::AddPlace{number, kind, std::string(name), stack.number});
    return numbers_[key] = number;
  }

  void add_flow(uint32_t from, uint32_t to, Client& client) {
    if (from == 0 || from == to) return;
    const std::lock_guard lock(mutex_);
    if (flows_.emplace(from, to).second) client.send(abi::AddFlow{from, to});
  }

 private:
  /// Shared, since a graph keeps notes with those of an earlier ptxprobe.
  static inline constinit std::atomic<uint32_t> last_number_ = 0;

  StackAnnouncer& stacks_;
  std::mutex mutex_;
  std::map<std::tuple<uint32_t, abi::PlaceKind, size_t>, uint32_t> numbers_;
  std::set<std::pair<uint32_t, uint32_t>> flows_;
};

}  // namespace ptxprobe::agent
