// Small tools: for keeping exceptions and threads from affecting the program, and for shared state.
#pragma once

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace ptxprobe::agent {

using Clock = std::chrono::steady_clock;

struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

constexpr uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }

/// Runs bookkeeping whose failure must not reach the program. Returns whether it succeeded.
template <class Work>
bool quietly(Work&& work) {
  try {
    std::forward<Work>(work)();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// Marks a thread as being inside the agent. Hooks that it reaches from there, through the driver
/// or another tool, only pass the call on.
class InsideAgent : NonCopyable {
 public:
  InsideAgent() : is_nested_(std::exchange(is_inside_, true)) {}
  ~InsideAgent() { is_inside_ = is_nested_; }

  bool is_nested() const { return is_nested_; }

 private:
  static inline thread_local bool is_inside_ = false;
  bool is_nested_;
};

/// Starts a detached thread that takes none of the program's signals.
template <class Work>
void run_in_background(Work work) {
  struct BlockedSignals {
    sigset_t before{};
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const inherited;
  std::thread([task = std::move(work)]() mutable {
    const InsideAgent inside;
    pthread_setname_np(pthread_self(), "ptxprobe");
    quietly(task);
  }).detach();
}

/// A value that can only be reached with its mutex held. `guarded->member()` holds it until the end
/// of the full expression.
template <class T>
class Guarded {
 public:
  struct Access {
    std::lock_guard<std::mutex> lock;
    T& value;

    T& operator*() const { return value; }
    T* operator->() const { return &value; }
  };

  [[nodiscard]] Access lock() { return {std::lock_guard(mutex_), value_}; }
  Access operator->() { return lock(); }
  T copy() { return *lock(); }

 private:
  std::mutex mutex_;
  T value_;
};

/// A copy, which stays valid once the map's lock is released.
template <class Map>
typename Map::mapped_type find_or_default(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type{};
}

}  // namespace ptxprobe::agent
