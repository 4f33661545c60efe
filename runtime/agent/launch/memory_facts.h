// Uploads the memory map for the launches of twins that use `bounds` or `allocation`.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/memory_map.h"
#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {

/// Also warns about what the map may lack. Thread-safe.
class MemoryFacts {
 public:
  /// `sees_allocations`: the hooks that feed the map are active.
  MemoryFacts(MemoryMap& map, std::atomic<const char*>& missing, bool sees_allocations)
      : sees_allocations_(sees_allocations), map_(map), missing_(missing) {}

  MemoryMap& map() { return map_; }
  /// The program now has memory that the map lacks. `cause` is a string literal for the warning.
  void mark_incomplete(const char* cause) { missing_ = cause; }

  /// Sets the members that describe the map, which it uploads if it has changed. The result must
  /// be held until the driver has the launch. Throws.
  std::shared_ptr<void> fill(abi::LaunchFacts& facts, const LoadedTwin& twin, Context& context) {
    const std::lock_guard lock(mutex_);
    if (twin.code().needs.uses_heap) mark_incomplete("kernels use the device's heap");
    MapBuffer& buffer = buffer_of(context);
    const Untracked untracked = untracked_for(twin, buffer, context.client());
    const auto known = buffer.latest.find(untracked);
    if (known == buffer.latest.end() || known->second.version != map_.version()) {
      const uint64_t version = map_.version();
      std::vector<uint64_t> words = map_.entries(untracked);
      const std::vector<uint64_t> second = map_.allocation_entries();
      const size_t length = std::max(words.size(), second.size());
      words.resize(2 * length, UINT64_MAX);
      std::ranges::copy(second, &words[length]);
      buffer.latest.erase(untracked);
      const DeviceTable table = context.tables().upload(context, std::as_bytes(std::span(words)));
      buffer.latest[untracked] = {version, table, static_cast<uint32_t>(length - 1)};
    }
    const Upload& latest = buffer.latest.at(untracked);
    facts.memory_map = latest.table.address;
    facts.map_entries = latest.entries;
    facts.first_step = std::bit_floor(latest.entries);
    return latest.table.memory;
  }

 private:
  struct Upload {
    uint64_t version = 0;
    DeviceTable table;
    uint32_t entries = 0;
  };
  struct MapBuffer {
    std::weak_ptr<Garbage> context;  ///< Its garbage(), which no other context shares.
    bool reaches_host_memory = false;
    std::map<Untracked, Upload> latest;
  };

  // These need mutex_.
  MapBuffer& buffer_of(Context& context) {
    for (MapBuffer& buffer : buffers_) {
      if (buffer.context.lock() == context.garbage()) return buffer;
    }
    int is_pageable = 0;
    context.driver().device_attribute(&is_pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                                      context.device().ordinal);
    return buffers_.emplace_back(MapBuffer{context.garbage(), is_pageable != 0});
  }

  Untracked untracked_for(const LoadedTwin& twin, const MapBuffer& buffer, Client& client) {
    if (!sees_allocations_) {
      warn("",
           "allocations were not watched; start the program with a spec that names it, or with "
           "--host-trace",
           client);
      return Untracked::Anything;
    }
    const char* cause = missing_;
    if (cause == nullptr && twin.code().needs.uses_driver_memory) {
      cause =
          "a kernel takes a parameter's address or synchronises its grid (in such kernels only)";
    }
    if (cause != nullptr) {
      warn(" beyond the padding of known allocations", cause, client);
      return Untracked::Anything;
    }
    if (!buffer.reaches_host_memory) return Untracked::None;
    warn(" far from known allocations", "the GPU can use ordinary host memory", client);
    return Untracked::HostMemory;
  }

  void warn(const char* where, const char* cause, Client& client) {
    if (!reported_causes_.insert(cause).second) return;
    client.send(abi::Warn{std::string("`bounds` is \"unknown\"") + where +
                          ", and `allocation` is 0, so accesses there are not checked: " + cause});
  }

  const bool sees_allocations_;
  MemoryMap& map_;
  std::atomic<const char*>& missing_;

  std::mutex mutex_;
  std::list<MapBuffer> buffers_;
  std::set<const char*> reported_causes_;
};

}  // namespace ptxprobe::agent
