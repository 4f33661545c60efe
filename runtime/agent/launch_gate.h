// Keeps all threads' launches out of the driver for a moment. CUPTI deadlocks with a launch that
// comes while it starts or stops measuring.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>

#include "runtime/agent/utilities.h"

namespace ptxprobe::agent {

/// There is one for the process. No wait at it lasts longer than 10 s.
class LaunchGate {
 public:
  /// Until then, a Pass costs nothing.
  static void arm() { is_armed_ = true; }

  /// Is held during a call of that driver function. Fills and copies may be kernels too, and CUPTI
  /// watches loads of code as it does launches.
  class Pass : NonCopyable {
   public:
    explicit Pass(const char* function)
        : is_held_(is_armed_.load(std::memory_order_relaxed) && depth_ == 0 && is_gated(function)) {
      if (!is_held_) return;
      ++depth_;
      ++passing_;
      poll([] {
        if (closings_ == 0) return true;
        --passing_;
        std::this_thread::sleep_for(kPeriod);
        ++passing_;
        return false;
      });
    }
    ~Pass() {
      if (!is_held_) return;
      --passing_;
      --depth_;
    }

   private:
    const bool is_held_;
  };

  /// While it lives, only this thread launches. It must not wait for a lock that others hold
  /// while they launch.
  class Closed : NonCopyable {
   public:
    Closed() {
      ++depth_;
      ++closings_;
      poll([] {
        if (passing_ == 0) return true;
        std::this_thread::yield();
        return false;
      });
    }
    ~Closed() {
      --closings_;
      --depth_;
    }
  };

 private:
  static constexpr std::chrono::microseconds kPeriod{200};
  static constexpr std::chrono::seconds kTimeout{10};

  static bool is_gated(std::string_view function) {
    constexpr std::array kPrefixes = {"cuLaunch",      "cuGraphLaunch",  "cuMemset",
                                      "cuMemcpy",      "cuModuleLoad",   "cuModuleUnload",
                                      "cuLibraryLoad", "cuLibraryUnload"};
    return std::ranges::any_of(kPrefixes,
                               [&](const char* prefix) { return function.starts_with(prefix); });
  }

  static void poll(const auto& is_done) {
    if (is_done()) return;
    for (const auto end = Clock::now() + kTimeout; !is_done() && Clock::now() < end;) {
    }
  }

  static inline constinit std::atomic<bool> is_armed_ = false;
  static inline constinit std::atomic<int> passing_ = 0;
  static inline constinit std::atomic<int> closings_ = 0;
  static inline constinit thread_local int depth_ = 0;  ///< Of either kind of object.
};

}  // namespace ptxprobe::agent
