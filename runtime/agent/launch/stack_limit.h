// Raises a context's CU_LIMIT_STACK_SIZE for twins with recursion, and hides that from the program.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/abi/messages.h"
#include "runtime/agent/driver.h"

namespace ptxprobe::agent {

/// Remembers the program's own limit while a higher one is in force. Thread-safe.
class StackLimit {
 public:
  explicit StackLimit(const Driver& driver) : driver_(driver) {}

  /// Raises the limit of the current context if it is too low for such a twin, which waits for
  /// the context's kernels. `before_raising` may throw to prevent that. Throws std::runtime_error
  /// if the driver refuses.
  void make_room(const abi::StackGrowth& growth, const std::function<void()>& before_raising) {
    std::unique_lock lock(mutex_);
    if (!raise_for(growth)) return;
    lock.unlock();  // Twins that have room are launched meanwhile.
    before_raising();
    lock.lock();
    const std::optional<Raise> needed = raise_for(growth);
    if (!needed) return;
    const auto [from, wanted] = *needed;

    const RelaxedCapture relaxed(driver_);
    if (const CUresult result = driver_.set_limit(CU_LIMIT_STACK_SIZE, wanted);
        result != CUDA_SUCCESS) {
      throw std::runtime_error("with probes its recursion or alloca needs a stack of " +
                               std::to_string(wanted) + " bytes per thread, not " +
                               std::to_string(from) + ", and " +
                               DriverError("cuCtxSetLimit", result).what());
    }
    raise_ = {from, wanted};
    driver_.get_limit(&raise_->to, CU_LIMIT_STACK_SIZE);  // The driver may round.
  }

  /// Gives the current context the program's own limit again.
  void restore() {
    const std::lock_guard lock(mutex_);
    if (raise_)
      driver_.set_limit(CU_LIMIT_STACK_SIZE,
                        own_locked(driver_.get_limit.get<size_t>(CU_LIMIT_STACK_SIZE)));
    raise_.reset();
  }

  /// The program has set a limit, which replaces any raised one.
  void set_by_program() {
    const std::lock_guard lock(mutex_);
    raise_.reset();
  }

  /// What the program would have read without probes, where the driver reports `in_force`.
  size_t own(size_t in_force) {
    const std::lock_guard lock(mutex_);
    return own_locked(in_force);
  }

 private:
  struct Raise {
    size_t from = 0;
    size_t to = 0;
  };

  /// Nothing if the limit in force will do. Needs mutex_.
  std::optional<Raise> raise_for(const abi::StackGrowth& growth) const {
    const auto in_force = driver_.get_limit.get<size_t>(CU_LIMIT_STACK_SIZE);
    const size_t from = own_locked(in_force);
    const size_t wanted = growth.limit_for(from);
    if (wanted <= in_force) return {};
    return Raise{from, wanted};
  }

  size_t own_locked(size_t in_force) const {
    // The driver also raises the limit by itself, for kernels with large frames.
    return raise_ && raise_->to == in_force ? raise_->from : in_force;
  }

  const Driver& driver_;
  std::mutex mutex_;
  std::optional<Raise> raise_;
};

}  // namespace ptxprobe::agent
