// Keeps a failure of the scratch file from the threads that feed a report, and for its end.
#pragma once

#include <exception>
#include <mutex>

namespace ptxprobe::cli::exports {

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

}  // namespace ptxprobe::cli::exports
