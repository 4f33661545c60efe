// All contexts in which twins run, and when their results are flushed.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "runtime/agent/context.h"

namespace ptxprobe::agent {

/// A stream as a call names it.
struct Stream {
  CUstream handle = nullptr;

  /// `per_thread` says what the null stream means to the call.
  static Stream of(CUstream handle, bool per_thread) {
    return {handle == nullptr && per_thread ? CU_STREAM_PER_THREAD : handle};
  }
  StreamKey key() const;
};

/// Thread-safe. Must never be destroyed once start_timer() has been called.
class Contexts {
 public:
  explicit Contexts(const Driver& driver) : driver_(driver) {}

  IdleWaits& idle_waits() { return idle_waits_; }

  /// Null if the handle is new, or now means another context.
  std::shared_ptr<Context> find(CUcontext handle);
  /// Throws DriverError.
  std::shared_ptr<Context> add(CUcontext handle, Session& session);
  void forget(CUcontext handle);

  /// Draw this before waiting: what the wait proves complete is what was launched up to it.
  uint64_t ticket() const { return tickets_; }
  /// The program has waited for a stream, for a context (null: the current one), or for something
  /// that says nothing about any one stream.
  void synchronized(Stream stream, uint64_t ticket);
  void synchronized(CUcontext handle, uint64_t ticket);
  void flush_all();
  /// A copy has returned that may have waited for the stream. Unless `is_blocking`, it has done so
  /// only if it is complete itself.
  void copied(Stream stream, uint64_t ticket, bool is_blocking);
  /// Programs poll events, so of the queries that find one complete, only the first flushes, and
  /// only if there were results to flush when the event was recorded.
  void event_recorded(CUevent event);
  void event_seen_complete(CUevent event);
  /// Returns whether a query would have flushed.
  bool forget_event(CUevent event);
  void stream_destroyed(Stream stream);

  /// Frees the twins that nothing uses any more. They stay if the program's kernels keep running.
  void collect_garbage();
  /// The same for what was allocated in green contexts that are gone.
  void collect_bequests();

  /// From now on flushes now and then, each time after calling `tidy`.
  void start_timer(std::function<void()> tidy);
  /// Keeps the timer out of all contexts while one is being destroyed.
  [[nodiscard]] std::unique_lock<std::mutex> pause_timer() {
    return std::unique_lock(timer_mutex_);
  }
  /// Precedes the end of a context.
  void drain(CUcontext handle);
  /// Stops the timer for good and drains every context.
  void drain_at_exit();
  bool is_exiting() const { return is_exiting_; }

 private:
  /// What a green context has left in its primary one. While that lives, memory that is still
  /// pinned there must not be unmapped.
  struct Bequest {
    ContextLife primary;
    std::shared_ptr<Garbage> garbage;
  };

  std::vector<std::shared_ptr<Context>> all();

  const Driver& driver_;
  IdleWaits idle_waits_{driver_};
  std::mutex mutex_;
  std::vector<std::shared_ptr<Context>> contexts_;
  std::vector<Bequest> bequests_;
  std::atomic<uint64_t> tickets_ = 0;
  std::mutex events_mutex_;
  std::unordered_set<CUevent> recorded_events_;
  std::mutex timer_mutex_;
  std::atomic<bool> is_exiting_ = false;
};

}  // namespace ptxprobe::agent
