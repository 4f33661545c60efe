#include "runtime/agent/host/host_log.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {

uint32_t thread_id() {
  thread_local uint32_t id = 0;
  if (id == 0) {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { id = 0; });
    id = gettid();
  }
  return id;
}

HostLog::HostLog(Client& client)
    : client_(client), memory_(client.allocate(abi::kHostLogStart + abi::kHostLogBytes)) {
  client.send(abi::AddHostLog{memory_.offset()});
}

uint64_t HostLog::next_id() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

bool HostLog::write(abi::HostEntry& entry) {
  const abi::HostKind kind = entry.event.kind;
  const bool is_memory = kind == abi::HostKind::Allocate || kind == abi::HostKind::Free;
  // Without one of those, other events' addresses would be given a wrong meaning.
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

void HostLog::count(uint64_t abi::HostCounts::* which, uint64_t more) {
  shared(header().counts.*which).fetch_add(more, std::memory_order_relaxed);
}

void HostLog::sync_allocations() {
  if (shared(header().read).load() < memory_written_) await_reader();
}

template <class Entry>
bool HostLog::append(Entry& entry, bool waits) {
  const std::lock_guard lock(mutex_);
  buffer_.resize(sizeof(abi::EntryHeader));
  abi::encode(buffer_, entry);
  const abi::EntryHeader start{Entry::kType, static_cast<uint32_t>(buffer_.size() - sizeof start)};
  std::memcpy(buffer_.data(), &start, sizeof start);
  if (!make_room(buffer_.size(), waits)) return false;

  char* ring = memory_.at<char>(abi::kHostLogStart);
  const uint64_t at = written_ % abi::kHostLogBytes;
  const uint64_t before_wrap = std::min<uint64_t>(buffer_.size(), abi::kHostLogBytes - at);
  std::copy_n(buffer_.data(), before_wrap, ring + at);
  std::copy_n(buffer_.data() + before_wrap, buffer_.size() - before_wrap, ring);
  written_ += buffer_.size();
  shared(header().written).store(written_, std::memory_order_release);
  return true;
}

template bool HostLog::append(abi::HostEnding&, bool);
template bool HostLog::append(abi::ClockEntry&, bool);

bool HostLog::make_room(uint64_t bytes, bool waits) {
  const auto fits = [&] {
    const uint64_t read = shared(header().read).load(std::memory_order_acquire);
    return written_ - read + bytes <= abi::kHostLogBytes;
  };
  return fits() || (waits && await_reader() && fits());
}

bool HostLog::await_reader() {
  return quietly([&] { client_.ask(abi::ReadHostLog{}); });
}

}  // namespace ptxprobe::agent
