// The call stacks of the program's launches. PyTorch's operators need them long before the driver
// is loaded, so this is a root object of its own, beside the Agent.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/agent/client.h"
#include "runtime/agent/stacks/layers.h"

namespace ptxprobe::agent {

/// Never changes, and is never freed.
struct HostStack {
  uint32_t number = 0;
  std::vector<const abi::Frame*> python;  ///< Innermost first.
  std::vector<uintptr_t> native;          ///< Only in a thread that runs no Python.
  const HostStack* outer = nullptr;       ///< In a backward pass, that of the forward operator.
  std::string op;
  std::string module;
};

/// Thread-safe.
class HostStacks {
 public:
  static constexpr size_t kMostStacks = size_t{1} << 17;
  static constexpr size_t kMostFrames = 256;

  /// Made at the first call, and never destroyed.
  static HostStacks& get() {
    static auto* const stacks = new HostStacks;
    return *stacks;
  }

  /// The calling thread's.
  const HostStack& take();
  /// Stands for any that there is no room for.
  const HostStack& later_stacks() const { return *later_; }
  const HostStack* at(uint32_t number);

  /// Frames of this code are those of torch.nn.Module's call.
  void set_module_call(const void* code) { module_call_ = code; }
  void change_layers(const auto& change) {
    const std::lock_guard lock(mutex_);
    change(layers_);
  }

 private:
  HostStacks();

  std::mutex mutex_;
  std::deque<HostStack> stacks_;  ///< By number, from 1.
  const HostStack* later_;
  std::unordered_map<uint64_t, const HostStack*> by_key_;
  std::set<abi::Frame> frames_;
  Layers layers_;
  std::atomic<const void*> module_call_ = nullptr;
};

/// Tells ptxprobe of each stack before its number is used. Thread-safe.
class StackAnnouncer {
 public:
  /// These two don't wait for ptxprobe. They throw Detached.
  void announce(const HostStack& stack, Client& client);
  /// For a stack that no result shows, and that only leads to a compiled kernel's lines.
  void announce_for_lines(const HostStack& stack, Client& client);
  /// Of a stack that was announced. The result lives as long as this. Throws Detached.
  const abi::StackTexts& texts_of(const HostStack& stack, Client& client);

 private:
  void announce_locked(const HostStack& stack, Client& client);

  std::once_flag warns_;
  std::mutex mutex_;
  std::unordered_map<uint32_t, std::optional<abi::StackTexts>> announced_;
};

}  // namespace ptxprobe::agent
