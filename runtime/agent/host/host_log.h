// The agent's end of the log of host events (runtime/abi/host_log.h).
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <string>

#include "runtime/abi/host_log.h"
#include "runtime/agent/client.h"
#include "support/thread_id.h"

namespace ptxprobe::agent {

/// gettid(), cached.
inline uint32_t thread_id() {
  thread_local uint32_t id = 0;
  if (id == 0) {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { id = 0; });
    id = kernel_thread_id();
  }
  return id;
}

/// Thread-safe.
class HostLog {
 public:
  /// Allocates the log and announces it to ptxprobe. Throws.
  explicit HostLog(Client& client)
      : client_(client), memory_(client.allocate(abi::kHostLogStart + abi::kHostLogBytes)) {
    client.send(abi::AddHostLog{memory_.offset()});
  }

  /// For HostEntry::id.
  static uint64_t next_id() {
    static constinit std::atomic<uint64_t> last = 0;
    return ++last;
  }

  /// Returns false, and counts it, if it was dropped.
  bool write(abi::HostEntry& entry) {
    const abi::HostKind kind = entry.event.kind;
    const bool is_memory = kind == abi::HostKind::Allocate || kind == abi::HostKind::Free;
    // Those are never dropped: other events' addresses would then be attributed wrongly.
    if (!append(entry, is_memory || client_.settings().overflow == abi::Overflow::Block)) {
      count(&abi::HostCounts::dropped);
      return false;
    }
    if (is_memory) {
      const std::lock_guard lock(mutex_);
      memory_written_ = written_;
    }
    return true;
  }

  /// These wait for room whatever the policy, as long as ptxprobe lives.
  void write(abi::HostEnding ending) { append(ending, true); }
  void write(abi::ClockEntry clock) { append(clock, true); }

  void count(uint64_t abi::HostCounts::* which, uint64_t more = 1) {
    shared(header().counts.*which).fetch_add(more, std::memory_order_relaxed);
  }

  /// Returns once ptxprobe has taken all allocations and frees so far, or is gone.
  void sync_allocations() {
    if (shared(header().read).load() < memory_written_) await_reader();
  }

 private:
  template <class Entry>
  bool append(Entry& entry, bool waits) {
    const std::lock_guard lock(mutex_);
    buffer_.resize(sizeof(abi::EntryHeader));
    abi::encode(buffer_, entry);
    const abi::EntryHeader start{Entry::kType,
                                 static_cast<uint32_t>(buffer_.size() - sizeof start)};
    std::memcpy(buffer_.data(), &start, sizeof start);
    const auto fits = [&] {
      const uint64_t read = shared(header().read).load(std::memory_order_acquire);
      return written_ - read + buffer_.size() <= abi::kHostLogBytes;
    };
    if (!fits() && !(waits && await_reader() && fits())) return false;

    char* ring = memory_.at<char>(abi::kHostLogStart);
    const uint64_t at = written_ % abi::kHostLogBytes;
    const uint64_t before_wrap = std::min<uint64_t>(buffer_.size(), abi::kHostLogBytes - at);
    std::copy_n(buffer_.data(), before_wrap, ring + at);
    std::copy_n(buffer_.data() + before_wrap, buffer_.size() - before_wrap, ring);
    written_ += buffer_.size();
    shared(header().written).store(written_, std::memory_order_release);
    return true;
  }

  /// Makes ptxprobe read all that is written. Returns whether it could.
  bool await_reader() {
    return quietly([&] { client_.ask(abi::ReadHostLog{}); });
  }

  abi::HostLogHeader& header() const { return *memory_.at<abi::HostLogHeader>(); }

  Client& client_;
  Mapping memory_;
  std::mutex mutex_;
  std::string buffer_;
  uint64_t written_ = 0;
  std::atomic<uint64_t> memory_written_ = 0;  ///< Just after the latest allocation or free.
};

}  // namespace ptxprobe::agent
