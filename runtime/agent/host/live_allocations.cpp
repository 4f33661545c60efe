#include "runtime/agent/host/live_allocations.h"

#include <algorithm>

namespace ptxprobe::agent {

std::optional<LiveAllocation> LiveAllocations::find(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto next = table_.upper_bound(address);
  if (next == table_.begin()) return {};
  const LiveAllocation& before = std::prev(next)->second;
  return address - before.address < before.bytes ? std::optional(before) : std::nullopt;
}

void LiveAllocations::add(const abi::HostEvent& call, CUcontext owner) {
  if (call.bytes == 0) return;
  const std::lock_guard lock(mutex_);
  // Whatever overlaps has been freed: by a call that has yet to return, or one that has no hook.
  auto place = table_.lower_bound(call.address);
  if (place != table_.begin()) {
    const LiveAllocation& before = std::prev(place)->second;
    if (call.address - before.address < before.bytes) --place;
  }
  while (place != table_.end() && place->first < call.address + call.bytes) {
    place = drop(place,
                 {.begin = call.end, .end = call.end, .name = "(unknown)", .launch = call.launch});
  }
  table_[call.address] = {call.address, call.bytes, call.memory, call.device, owner, ++version_};
  abi::HostEntry entry{.event = call};
  log_.write(entry);
}

void LiveAllocations::remove(const abi::HostEvent& call, uint64_t version) {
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

void LiveAllocations::remove_all_of(CUcontext owner, const abi::HostEvent& call) {
  const std::lock_guard lock(mutex_);
  for (auto place = table_.begin(); place != table_.end();) {
    place = place->second.owner == owner ? drop(place, call) : std::next(place);
  }
}

LiveAllocations::Table::iterator LiveAllocations::drop(Table::iterator place, abi::HostEvent call) {
  const LiveAllocation& allocation = place->second;
  call.kind = abi::HostKind::Free;
  call.address = allocation.address;
  call.bytes = allocation.bytes;
  call.memory = allocation.memory;
  call.device = allocation.device;
  abi::HostEntry entry{.event = std::move(call)};
  log_.write(entry);
  ++version_;
  return table_.erase(place);
}

}  // namespace ptxprobe::agent
