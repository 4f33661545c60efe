// Holds a scratch file's first error until the format's end, so that it never stops a drain thread.
#pragma once

#include <exception>
#include <mutex>

namespace ptxprobe::report {

class FirstFailure {
 public:
  /// Runs `work`, one at a time, unless an earlier one has thrown. What it throws is kept.
  template <class F>
  void attempt(F work) {
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    try {
      work();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }

  /// Throws what was kept, if anything.
  void rethrow() {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace ptxprobe::report
