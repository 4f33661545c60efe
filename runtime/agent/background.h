// Keeps the agent's exceptions, threads and own driver calls from affecting the program.
#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <thread>
#include <utility>

namespace ptxprobe::agent {

struct NonCopyable {
  NonCopyable() = default;
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;
};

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

}  // namespace ptxprobe::agent
