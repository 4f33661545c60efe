#include "runtime/agent/launch/memory_map.h"

#include <algorithm>

#include "runtime/abi/launch_facts.h"

namespace ptxprobe::agent {
namespace {

using abi::Bounds;

uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

/// A sweep over overlapping ranges. An address that is held is inside, even if it is also ruled
/// out.
class Layers {
 public:
  void hold(uint64_t begin, uint64_t end) { add(begin, end, &Depth::held); }
  void rule_out(uint64_t begin, uint64_t end) { add(begin, end, &Depth::ruled_out); }

  std::vector<uint64_t> flatten(Bounds elsewhere) const {
    std::vector<uint64_t> entries;
    Depth depth;
    Bounds previous = elsewhere;
    for (const auto& [address, change] : changes_) {
      depth.held += change.held;
      depth.ruled_out += change.ruled_out;
      const Bounds unheld = depth.ruled_out != 0 ? Bounds::Outside : elsewhere;
      const Bounds bounds = depth.held != 0 ? Bounds::Inside : unheld;
      if (entries.empty() || bounds != previous) entries.push_back(map_entry(address, bounds));
      previous = bounds;
    }
    entries.push_back(UINT64_MAX);
    return entries;
  }

 private:
  struct Depth {
    int held = 0;
    int ruled_out = 0;
  };

  void add(uint64_t begin, uint64_t end, int Depth::* layer) {
    ++(changes_[begin].*layer);
    --(changes_[end].*layer);
  }

  std::map<uint64_t, Depth> changes_;
};

}  // namespace

void MemoryMap::add(uint64_t address, uint64_t bytes, Padding padding) {
  if (bytes == 0) return;
  const std::lock_guard lock(mutex_);
  auto first = allocations_.lower_bound(address);
  if (first != allocations_.begin() && std::prev(first)->second.end > address) --first;
  allocations_.erase(first, allocations_.lower_bound(address + bytes));
  allocations_[address] = {address + bytes, padding, ++version_};
}

void MemoryMap::add_variable(uint64_t address, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  uint64_t& end = variables_.try_emplace(address, address).first->second;
  if (end >= address + bytes) return;
  end = address + bytes;
  ++version_;
}

void MemoryMap::remove(uint64_t address, uint64_t bytes, uint64_t version) {
  const std::lock_guard lock(mutex_);
  const auto last = allocations_.lower_bound(address + std::max<uint64_t>(bytes, 1));
  for (auto place = allocations_.lower_bound(address); place != last;) {
    place = place->second.version > version ? std::next(place) : allocations_.erase(place);
  }
  ++version_;
}

std::vector<uint64_t> MemoryMap::entries(Untracked untracked) const {
  Layers layers;
  layers.rule_out(0, kNullBytes);
  const std::lock_guard lock(mutex_);
  for (const auto& [address, end] : variables_) layers.hold(address, end);
  for (const auto& [address, allocation] : allocations_) {
    layers.hold(address, allocation.end);
    if (allocation.padding == Padding::Block && untracked == Untracked::HostMemory) {
      layers.rule_out(address / kBlockBytes * kBlockBytes, round_up(allocation.end, kBlockBytes));
    } else if (allocation.padding != Padding::Unknown) {
      layers.rule_out(allocation.end, round_up(allocation.end, kAlignment));
    }
  }
  return layers.flatten(untracked == Untracked::None ? Bounds::Outside : Bounds::Unknown);
}

}  // namespace ptxprobe::agent
