// A twin's counters and emitters. Where results name the user's line, the launches from each call
// stack have a set of their own, so that telling them apart costs the GPU nothing.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/abi/messages.h"
#include "runtime/agent/launch/device_memory.h"
#include "runtime/agent/launch/row_shards.h"

namespace ptxprobe::agent {

class Context;

struct TwinPart {
  abi::LaunchContext launch_context{};  ///< All but the launch's number.
  abi::FoldJob fold{};                  ///< `totals` is 0 if it has nothing to fold.
  uint32_t stack = 0;
  std::shared_ptr<RowShards> row_shards;  ///< Null if the twin has no abi::ShardedRow.

  bool emits_events() const { return launch_context.channel != 0; }
};

/// Thread-safe.
class TwinParts : NonCopyable {
 public:
  /// `code` must outlive it. The context must be current, and its stream is to be waited for.
  /// Throws DriverError.
  TwinParts(Context& context, const abi::TwinCode& code, const abi::LaunchContext& common);
  ~TwinParts();

  /// For the stack with that number, which ptxprobe knows, or 0. Null if a new one would take more
  /// than the context may spend on them, unless it `is_needed`. Throws.
  const TwinPart* find_or_add(Context& context, uint32_t stack, bool is_needed);

 private:
  /// Zeroed memory for one part.
  struct Room {
    CUdeviceptr counters = 0;
    Pinned totals;
    uint64_t totals_offset = 0;  ///< In that.
  };

  void add_rooms(Context& context, uint64_t count);
  /// Adds as many as there are. False if the context may not.
  bool grow(Context& context, bool is_needed);

  const abi::TwinCode& code_;
  const abi::LaunchContext common_;
  const uint64_t counter_bytes_;
  const uint64_t device_bytes_;  ///< Of each room: those, and any RowShards.
  const uint64_t host_bytes_;
  DeviceResources allocations_;
  const std::shared_ptr<std::atomic<uint64_t>> context_bytes_;
  uint64_t grown_bytes_ = 0;  ///< Its own share of those.

  std::mutex mutex_;
  std::deque<Room> rooms_;  ///< Not yet in use.
  bool is_zeroing_ = false;
  std::map<uint32_t, TwinPart> parts_;
};

}  // namespace ptxprobe::agent
