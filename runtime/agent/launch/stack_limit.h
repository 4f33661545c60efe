// Raises a context's CU_LIMIT_STACK_SIZE for twins with recursion, and hides that from the program.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "runtime/abi/messages.h"
#include "runtime/agent/driver.h"

namespace ptxprobe::agent {

/// Keeps the program's own limit apart from the one in force. Thread-safe.
class StackLimit {
 public:
  explicit StackLimit(const Driver& driver) : driver_(driver) {}

  /// Raises the limit of the current context if it is too low for such a twin, which waits for
  /// the context's kernels. `before_raising` may throw to prevent that. Throws std::runtime_error
  /// if the driver refuses.
  void make_room(const abi::StackGrowth& growth, const std::function<void()>& before_raising);

  /// The program has set a limit, which replaces any raised one.
  void set_by_program();
  /// What the program would have read without probes, where the driver reports `in_force`.
  size_t own(size_t in_force);

 private:
  struct Raise {
    size_t from = 0;
    size_t to = 0;
  };

  /// Nothing if the limit in force will do. Needs mutex_.
  std::optional<Raise> raise_for(const abi::StackGrowth& growth) const;
  size_t own_locked(size_t in_force) const;

  const Driver& driver_;
  std::mutex mutex_;
  std::optional<Raise> raise_;
};

}  // namespace ptxprobe::agent
