#include "session/host_reader.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "injector/kernel_names.h"
#include "runtime/abi/wire.h"
#include "support/sleep.h"
#include "support/text.h"

namespace ptxprobe::session {
namespace {

using abi::HostKind;

constexpr std::chrono::milliseconds kReadPeriod{5};
constexpr size_t kMostShortNames = size_t{1} << 14;

/// From the log's clock to the time of day, as that was when this was first called.
uint64_t axis_offset() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  static const uint64_t offset = std::chrono::nanoseconds(now).count() - abi::log_time();
  return offset;
}

bool runs_on_gpu(const abi::HostEvent& event) {
  const auto is_on_host = [](abi::MemoryKind kind) {
    return kind == abi::MemoryKind::Host || kind == abi::MemoryKind::Pinned;
  };
  if (event.kind == HostKind::Copy) {
    return !is_on_host(event.memory) || !is_on_host(event.source_memory);
  }
  return event.kind == HostKind::Launch || event.kind == HostKind::GraphLaunch ||
         event.kind == HostKind::Fill;
}

}  // namespace

uint64_t host_time_now() { return abi::log_time() + axis_offset(); }

HostReader::HostReader(Services services, uint32_t pid, const ProcessStacks& stacks,
                       const Descriptor& memory, abi::AddHostLog log)
    : services_(services),
      pid_(pid),
      stacks_(stacks),
      memory_(memory.get(), log.offset, abi::kHostLogStart + abi::kHostLogBytes),
      header_(*memory_.at<abi::HostLogHeader>()),
      thread_([this](const std::stop_token& stop) {
        while (sleep_unless_stopped(stop, kReadPeriod)) catch_up();
      }) {}

void HostReader::catch_up() {
  const std::lock_guard lock(mutex_);
  try {
    if (failure_.empty()) return read_entries();
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  // Nothing more is read, and the program must not wait for it.
  shared(header_.read).store(shared(header_.written).load());
}

void HostReader::read_entries() {
  const uint64_t written = shared(header_.written).load(std::memory_order_acquire);
  std::string bytes;
  while (read_ != written) {
    abi::EntryHeader entry;
    copy_out(read_, &entry, sizeof entry);
    if (written - read_ > abi::kHostLogBytes || sizeof entry + entry.bytes > written - read_) {
      throw std::runtime_error("the log is damaged");
    }
    bytes.resize(entry.bytes);
    copy_out(read_ + sizeof entry, bytes.data(), entry.bytes);
    switch (entry.type) {
      case abi::EntryType::Event:
        if (!take(abi::from_bytes<abi::HostEntry>(bytes))) return;
        break;
      case abi::EntryType::Ending: take(abi::from_bytes<abi::HostEnding>(bytes)); break;
      case abi::EntryType::Clock: take(abi::from_bytes<abi::ClockEntry>(bytes)); break;
      default: throw std::runtime_error("the log is damaged");
    }
    read_ += sizeof entry + entry.bytes;
    shared(header_.read).store(read_, std::memory_order_release);
  }
}

void HostReader::copy_out(uint64_t position, void* to, uint64_t bytes) const {
  const char* ring = memory_.at<char>(abi::kHostLogStart);
  const uint64_t at = position % abi::kHostLogBytes;
  const uint64_t before_wrap = std::min(bytes, abi::kHostLogBytes - at);
  std::copy_n(ring, bytes - before_wrap,
              std::copy_n(ring + at, before_wrap, static_cast<char*>(to)));
}

bool HostReader::take(abi::HostEntry entry) {
  if (entry.event.kind > HostKind::GraphLaunch) throw std::runtime_error("the log is damaged");
  entry.event.stack = stacks_.find(entry.stack);
  if (entry.stack != 0 && !entry.event.stack && !has_ended_) return false;
  if (entry.id == 0) {
    deliver(std::move(entry.event));
  } else {
    open_.emplace(entry.id, std::move(entry.event));
  }
  return true;
}

void HostReader::take(const abi::HostEnding& ending) {
  const auto open = open_.extract(ending.id);
  if (!open) return;  // Its beginning was dropped.
  abi::HostEvent& event = open.mapped();
  if (event.kind == HostKind::Phase) {
    event.end = ending.end;
    if (ending.is_unpopped && unpopped_++ == 0) first_unpopped_ = event.phase;
  } else {
    event.gpu_begin = ending.begin;
    event.gpu_end = ending.end;
  }
  deliver(std::move(event));
}

void HostReader::take(abi::ClockEntry entry) {
  abi::ClockAlignment& clock = entry.clock;
  if (entry.has_offset) clock.offset = static_cast<int64_t>(clock.offset + axis_offset());
  uint64_t& worst = clock_errors_[clock.device];
  clock.error = worst = std::max(worst, clock.error);
  services_.gatherer.add_clock({pid_, clock.device}, clock);
}

void HostReader::deliver(abi::HostEvent event) {
  if (runs_on_gpu(event) && !event.is_timed()) ++untimed_;

  const uint64_t offset = axis_offset();
  event.begin += offset;
  event.end += offset;
  if (event.is_timed()) {
    event.gpu_begin += offset;
    event.gpu_end += offset;
  }
  if (event.kind == HostKind::Launch) event.name = short_name(event.name);
  services_.gatherer.add_host_event({pid_, event.device}, event);
}

const std::string& HostReader::short_name(const std::string& kernel) {
  if (const auto found = short_names_.find(kernel); found != short_names_.end()) {
    return found->second;
  }
  if (short_names_.size() == kMostShortNames) short_names_.clear();
  return short_names_[kernel] = injector::kernel_names(kernel).short_name;
}

void HostReader::finish() {
  const uint64_t now = abi::log_time();
  thread_.request_stop();
  thread_.join();
  has_ended_ = true;
  catch_up();
  try {
    while (!open_.empty()) {
      const auto& [id, event] = *open_.begin();
      const bool is_phase = event.kind == HostKind::Phase;
      take(abi::HostEnding{id, 0, is_phase ? std::max(now, event.begin) : 0, is_phase});
    }
  } catch (const std::exception& error) {
    if (failure_.empty()) failure_ = error.what();
  }
  report_problems();
}

void HostReader::report_problems() {
  const abi::HostCounts counts = header_.counts;
  const std::string who = fmt::format("process {}: ", pid_);
  const auto warn = [&](uint64_t count, std::string_view singular, std::string_view plural,
                        const std::string& rest) {
    if (count != 0) services_.notes.warn(who + counted(count, singular, plural) + ' ' + rest);
  };
  warn(unpopped_, "phase was", "phases were",
       fmt::format("never popped, and ended with the thread or process; the first is '{}'",
                   first_unpopped_));
  warn(counts.unmatched_pops, "pop", "pops", "had no phase to end");
  warn(counts.ignored_ranges, "range was", "ranges were", "ignored, as 64 were open already");
  warn(untimed_, "launch or transfer has", "launches or transfers have",
       "no GPU time: the program ended or the GPU faulted first, or the work could not be timed");
  warn(counts.serialised, "programmatic dependent launch", "programmatic dependent launches",
       "could not overlap with the kernel before, because --host-trace records events in between");
  warn(counts.unaligned, "context's", "contexts'",
       "%globaltimer could not be read, so the `time` field may not be on the host's axis");
  if (counts.dropped != 0) {
    services_.collector.add_gap(
        who + counted(counts.dropped, "host event was", "host events were") +
        " dropped (--overflow drop, very many phases before any CUDA call, or lost contact)");
  }
  if (!failure_.empty()) {
    services_.collector.add_gap(who + "its host events could not all be read: " + failure_);
  }
}

}  // namespace ptxprobe::session
