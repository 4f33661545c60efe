// A thread that does work in the order in which it was given.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "support/subprocess.h"

namespace ptxprobe {

/// Thread-safe. Destroying it drops the work that has not begun, and stops the tools of that which
/// has, and waits for it.
class WorkQueue {
 public:
  /// The future has the result, or what `work` has thrown. `work` is destroyed once it has run.
  template <class Work>
  auto add(Work work) {
    std::promise<decltype(work())> promise;
    auto result = promise.get_future();
    const std::lock_guard lock(mutex_);
    waiting_.emplace_back([work = std::move(work), promise = std::move(promise)]() mutable {
      try {
        promise.set_value(work());
      } catch (...) {
        promise.set_exception(std::current_exception());
      }
    });
    if (!thread_.joinable())
      thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    has_work_.notify_one();
    return result;
  }

 private:
  void run(const std::stop_token& stop) {
    const ToolPatience patience([&] { return !stop.stop_requested(); });
    while (true) {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, stop, [&] { return !waiting_.empty(); });
      if (stop.stop_requested()) return;
      std::packaged_task<void()> next = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      next();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::packaged_task<void()>> waiting_;
  std::jthread thread_;
};

}  // namespace ptxprobe
