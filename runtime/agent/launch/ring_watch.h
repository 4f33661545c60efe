// A watchdog for rings whose state a stray store has overwritten. They can never be shipped, so
// writers and the flush kernel would wait for them for ever, and the program too.
#pragma once

#include <cstdint>
#include <utility>

#include "runtime/abi/layout.h"
#include "support/handles.h"

namespace ptxprobe::agent {

/// One thread at a time. It makes no driver call.
class RingWatch {
 public:
  /// Checks are counted, not timed, so that stopping the process does no harm.
  static constexpr int kMaxFailures = 20;

  /// Silences the heartbeat in `mirrors` once flushes have kept failing to ship anything although
  /// the mirrors are empty. `running_flush` numbers the flush that has started and is being waited
  /// for; 0 if there is none.
  void check(const Mapping& mirrors, abi::MirrorLayout layout, abi::FlushStatus& status,
             uint32_t running_flush) {
    const uint32_t unshipped = shared(status.unshipped).load();
    const bool has_failed_again = std::exchange(unshipped_, unshipped) != unshipped;
    const bool is_stuck =
        std::exchange(running_flush_, running_flush) == running_flush && running_flush != 0;
    if (!has_failed_again && !is_stuck) {
      // The next flush may not have run yet.
      if (shared(status.started).load() - unshipped > 1) failures_ = 0;
      return;
    }
    uint64_t progress = 0;
    bool is_empty = true;
    for (uint32_t ring = 0; ring < layout.ring_count; ++ring) {
      const uint32_t published = shared(mirrors.at<uint32_t>(layout.published())[ring]).load();
      is_empty &= published == shared(mirrors.at<uint32_t>(layout.drained())[ring]).load();
      progress += published;
    }
    failures_ = std::exchange(progress_, progress) == progress && is_empty ? failures_ + 1 : 0;
    if (failures_ >= kMaxFailures) {
      shared(*mirrors.at<uint32_t>()).store(abi::kSilencedHeartbeat);
    }
  }

 private:
  uint32_t unshipped_ = 0;
  uint32_t running_flush_ = 0;
  uint64_t progress_ = 0;
  int failures_ = 0;
};

}  // namespace ptxprobe::agent
