// What the checks need in one context, whichever twin runs.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/agent/checks/hang_watch.h"
#include "runtime/agent/launch/device_memory.h"

namespace ptxprobe::agent {

/// Thread-safe.
class CheckMemory {
 public:
  explicit CheckMemory(Context& context) : context_(context) {}

  /// Allocates what is missing. The context must be current, and its stream is to be waited for.
  /// Throws.
  void prepare(const abi::CheckNeeds& needs);

  /// These follow prepare(). The first sets the scratch memory, once for each launch.
  void fill(abi::CheckFacts& facts);
  CUdeviceptr write_list(abi::BufferList list, std::span<const abi::BufferNote> notes);

  /// Null until a twin has needed it.
  HangWatch* watch() { return is_watching_ ? &watch_.value() : nullptr; }

 private:
  Context& context_;
  std::mutex mutex_;
  std::optional<DeviceResources> allocations_;
  std::array<CUdeviceptr, std::size(abi::CheckFacts().scratch)> scratch_{};
  Pinned lists_;
  size_t next_list_ = 0;
  std::optional<HangWatch> watch_;
  std::atomic<bool> is_watching_ = false;
};

}  // namespace ptxprobe::agent
