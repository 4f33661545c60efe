#include "results/host/allocations.h"

#include <bit>
#include <mutex>

namespace ptxprobe {

std::optional<Allocation> Allocations::apply(const collector::Origin& origin,
                                             const abi::HostEvent& event) {
  if (event.kind != abi::HostKind::Allocate && event.kind != abi::HostKind::Free) return {};
  const std::lock_guard lock(mutex_);
  Process& process = processes_[{origin.host, origin.pid}];
  if (event.kind == abi::HostKind::Allocate) {
    is_empty_ = false;
    return add(process, event);
  }
  if (!process.live.contains(event.address)) return {};
  return end(process, event.address, event.launch);
}

Allocation Allocations::add(Process& process, const abi::HostEvent& event) {
  // Whatever was there has been freed unseen.
  while (true) {
    auto next = process.live.upper_bound(event.address);
    if (next != process.live.begin()) {
      const Allocation& before = std::prev(next)->second;
      if (before.address == event.address || before.offset_of(event.address) < before.bytes) {
        end(process, before.address, event.launch);
        continue;
      }
    }
    if (next == process.live.end() || next->first - event.address >= event.bytes) break;
    end(process, next->first, event.launch);
  }
  return process.live[event.address] = {.number = ++process.count,
                                        .address = event.address,
                                        .bytes = event.bytes,
                                        .memory = event.memory,
                                        .device = event.device,
                                        .time = event.end,
                                        .first_launch = event.launch,
                                        .phase = event.phase};
}

Allocation Allocations::end(Process& process, uint64_t address, uint64_t launch) {
  Allocation ended = std::move(process.live.extract(address).mapped());
  ended.end_launch = launch;
  if (ended.first_launch >= launch) return ended;  // No launch can have used it.
  const auto [kept, is_new] =
      process.freed[std::bit_width(ended.bytes)].try_emplace({address, ended.first_launch}, ended);
  if (is_new) process.oldest_first.push_back(kept);
  if (process.oldest_first.size() > kFreedKept) {
    const History::iterator oldest = process.oldest_first.front();
    process.freed[std::bit_width(oldest->second.bytes)].erase(oldest);
    process.oldest_first.pop_front();
  }
  return ended;
}

std::optional<Allocation> Allocations::find(const collector::Origin& origin, uint64_t address,
                                            uint64_t launch) const {
  const std::shared_lock lock(mutex_);
  const auto found = processes_.find({origin.host, origin.pid});
  if (found == processes_.end()) return {};
  const Process& process = found->second;
  if (auto next = process.live.upper_bound(address); next != process.live.begin()) {
    if ((--next)->second.holds(address, launch)) return next->second;
  }
  for (size_t width = 1; width < process.freed.size(); ++width) {
    const History& history = process.freed[width];
    // Each turn looks at one start address, and at the last allocation there before the launch.
    for (auto next = history.upper_bound({address, UINT64_MAX}); next != history.begin();) {
      const uint64_t start = std::prev(next)->first.first;
      if (static_cast<size_t>(std::bit_width(address - start)) > width) break;
      auto later = history.upper_bound({start, launch});
      if (later != history.begin() && std::prev(later)->second.holds(address, launch)) {
        return std::prev(later)->second;
      }
      next = history.lower_bound({start, 0});
    }
  }
  return {};
}

}  // namespace ptxprobe
