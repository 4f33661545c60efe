// The contexts in which twins run, and the policy for when to flush their results.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {

/// A stream handle in which null always means the legacy default stream.
struct Stream {
  CUstream handle = nullptr;

  StreamKey key() const;
  /// Also asks the driver whether a stream that the program created is blocking.
  StreamKey key_with_kind(const Driver& driver) const;
};

/// Thread-safe.
class Contexts {
 public:
  Contexts(const Driver& driver, IdleWaits& idle_waits)
      : driver_(driver), idle_waits_(idle_waits) {}

  /// Null if the handle is new, or now means another context.
  std::shared_ptr<Context> find(CUcontext handle);
  /// Throws DriverError.
  std::shared_ptr<Context> add(CUcontext handle, Client& client);
  void forget(CUcontext handle);

  /// Read this before a wait, which proves complete only the launches up to it.
  uint64_t ticket() const { return tickets_; }
  /// The program has waited for a stream, or for a context (null: the current one).
  void synchronized(Stream stream, uint64_t ticket);
  void synchronized(CUcontext handle, uint64_t ticket);
  void flush_all() {
    for (const auto& context : contexts_.copy()) quietly([&] { context->flush(); });
  }

  /// Follows a copy that may have waited for the stream's kernels. An asynchronous one (not
  /// `is_blocking`) is taken to have done so only if the stream is now idle.
  void copied(Stream stream, uint64_t ticket, bool is_blocking);
  void stream_destroyed(Stream stream) {
    for (const auto& context : contexts_.copy()) context->backlog()->orphan(stream.key());
  }

  /// Frees the twins that nothing uses any more. They stay if the program's kernels keep running.
  void collect_garbage();
  /// The same for what was allocated in green contexts that are gone.
  void collect_green_garbage();

  /// These two are for timers. The first calls `tidy` and then flushes.
  void flush_on_timer(const std::function<void()>& tidy);
  void watch();
  /// Keeps the timer out of all contexts while one is being destroyed.
  [[nodiscard]] std::unique_lock<std::mutex> pause_timer() {
    return std::unique_lock(timer_mutex_);
  }
  /// Precedes the end of a context.
  void drain(CUcontext handle);
  /// Stops the timer permanently and drains every context.
  void drain_at_exit();
  bool is_exiting() const { return is_exiting_; }
  /// Waits for each for a while.
  bool are_idle();
  /// Restores the stack limits, for which they must be idle. The result has all that they hold once
  /// this is destroyed.
  std::vector<ContextGarbage> release();

 private:
  const Driver& driver_;
  IdleWaits& idle_waits_;
  Guarded<std::vector<std::shared_ptr<Context>>> contexts_;
  /// That of destroyed green contexts. It belongs to their primary ones, and pinned memory must
  /// stay mapped while those live.
  Guarded<std::vector<ContextGarbage>> green_garbage_;
  std::atomic<uint64_t> tickets_ = 0;
  std::mutex timer_mutex_;
  std::atomic<bool> is_exiting_ = false;
};

}  // namespace ptxprobe::agent
