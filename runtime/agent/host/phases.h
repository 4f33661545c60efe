// The program's open NVTX and ptxprobe/phase.h ranges. They may begin long before the driver is
// loaded, so this is a root object of its own, beside the Agent.
#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "runtime/agent/host/host_log.h"

namespace ptxprobe::agent {

/// The names of a thread's open ranges, such as "epoch 3/backward". Thread-safe.
struct PhasePath {
  /// The last number, which all further paths share.
  static constexpr uint32_t kUnnumbered = UINT16_MAX;

  PhasePath(std::string names, uint32_t id) : text(std::move(names)), number(id) {}

  const std::string text;
  const uint32_t number;  ///< From 1, in the order in which the process first entered its paths.
  /// Whether a glob matches one of its names, or several in a row. The globs are those of the
  /// client's settings.
  bool is_selected_for(const Client& client) const;

 private:
  mutable std::atomic<uint64_t> answer_ = 0;  ///< Twice the client's number, and 1 for yes.
};

/// A thread's path is made of the ranges that it has pushed and those that any thread has started,
/// in the order in which they began. Thread-safe.
class Phases {
 public:
  /// The limit on a thread's pushed ranges, and on started ones. More are counted and ignored.
  static constexpr size_t kMaxOpen = 64;
  static constexpr size_t kMaxNameBytes = 256;

  /// Made at the first call, and never destroyed.
  static Phases& get() {
    static auto* const phases = new Phases;
    return *phases;
  }

  /// The calling thread's path, or null if it is in no phase. Takes no lock in a program that
  /// has none.
  static std::shared_ptr<const PhasePath> current();

  /// Each `domain` has its own stack. Both return the range's level in it; -1 if there is none.
  int push(const void* domain, std::string_view name);
  int pop(const void* domain);
  /// Returns what end() takes, which is never 0.
  uint64_t start(std::string_view name);
  void end(uint64_t id);

  /// Interns `text`. The copy is never freed.
  const char* intern(std::string text) {
    const std::lock_guard lock(mutex_);
    return interned_.insert(std::move(text)).first->c_str();
  }

  /// Ranges go to `log`, and the first time the earlier ones too; nowhere if it is null.
  static void record_in(HostLog* log);

 private:
  struct Range {
    uint64_t id = 0;  ///< Grows with time.
    const void* domain = nullptr;
    std::string name;
    uint32_t logged_in = 0;  ///< A value of destination_, or 0.
  };
  struct Thread {
    std::vector<Range> pushed;
    uint64_t ignored = 0;  ///< Pushed on top of those.
    std::shared_ptr<const PhasePath> path;
    uint64_t path_epoch = 0;  ///< `path` holds while this is started_epoch_.
  };

  Phases();
  static void on_thread_end(void* state);
  void on_fork_in_child();

  // These need mutex_.
  Thread& this_thread();
  std::shared_ptr<const PhasePath> intern_path(std::string text);
  const std::shared_ptr<const PhasePath>& path_of(Thread& thread);
  void log_beginning(Range& range, Thread& thread);
  void log_ending(const Range& range, bool is_unpopped);
  void count(uint64_t abi::HostCounts::* which) {
    if (log_ != nullptr) return log_->count(which);
    if (!has_destination_) ++(early_counts_.*which);
  }

  std::mutex mutex_;
  pthread_key_t thread_key_{};  ///< Unlike a thread_local, it outlives the destructors of statics.
  std::unordered_map<std::string_view, std::shared_ptr<const PhasePath>> paths_;
  std::set<std::string> interned_;
  std::vector<Range> started_;
  uint64_t started_epoch_ = 1;

  bool has_destination_ = false;  ///< record_in() has been called.
  uint32_t destination_ = 1;      ///< Grows when ranges that were logged can no longer be ended.
  HostLog* log_ = nullptr;
  std::vector<std::variant<abi::HostEntry, abi::HostEnding>> early_entries_;
  abi::HostCounts early_counts_;
};

/// Gives launches their phase, and tells ptxprobe the path of each number. Thread-safe.
class PhaseFacts {
 public:
  /// As Phases::current(), once ptxprobe knows the path. Throws Detached.
  std::shared_ptr<const PhasePath> current(Client& client);

 private:
  std::atomic<bool> has_checked_nvtx_ = false;
  std::mutex mutex_;
  std::vector<bool> is_announced_;  ///< By number.
};

}  // namespace ptxprobe::agent
