// Fills in abi::LaunchFacts: the phase of a launch, and the memory map that holds at it.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "runtime/abi/launch_facts.h"
#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/memory_map.h"

namespace ptxprobe::agent {

/// Also tells ptxprobe the path of each phase number. Thread-safe.
class PhaseFacts {
 public:
  /// Sets `phase` and `phase_tests` for the calling thread. Throws Detached.
  void fill(abi::LaunchFacts& facts, const abi::LaunchNeeds& needs, Client& client);

 private:
  std::atomic<bool> has_checked_nvtx_ = false;
  std::mutex mutex_;
  std::vector<bool> is_announced_;  ///< By number.
};

/// Also warns about what the map may lack. Thread-safe.
class MemoryFacts {
 public:
  /// `sees_allocations`: the hooks that feed the map are active.
  explicit MemoryFacts(bool sees_allocations) : sees_allocations_(sees_allocations) {}

  MemoryMap& map() { return map_; }
  /// The program now has memory that the map lacks. `cause` is a literal that ends a sentence.
  void mark_incomplete(const char* cause) { unseen_ = cause; }

  /// Sets the members that describe the map, which it uploads if it has changed. The result must
  /// be held until the driver has the launch. Throws.
  std::shared_ptr<void> fill(abi::LaunchFacts& facts, LoadedTwin& twin, Context& context);

 private:
  struct Upload {
    uint64_t version = 0;
    CUdeviceptr address = 0;
    uint32_t entries = 0;
  };
  /// A running kernel may be reading any of a context's maps, so none is ever overwritten.
  struct MapBuffer {
    std::weak_ptr<Garbage> context;  ///< Its garbage(), which no other context shares.
    bool reaches_host_memory = false;
    std::shared_ptr<DeviceResources> memory;
    CUdeviceptr next = 0;
    size_t room = 0;
    std::map<Untracked, Upload> latest;
  };

  // These need mutex_.
  MapBuffer& buffer_of(Context& context);
  Untracked untracked_for(const LoadedTwin& twin, const MapBuffer& buffer, Client& client);
  void upload(MapBuffer& buffer, Untracked untracked, Context& context);
  void warn(const char* where, const char* cause, Client& client);

  const bool sees_allocations_;
  MemoryMap map_;
  std::atomic<const char*> unseen_ = nullptr;

  std::mutex mutex_;
  std::list<MapBuffer> buffers_;
  std::set<const char*> causes_told_;
};

}  // namespace ptxprobe::agent
