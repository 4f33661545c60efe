#include "runtime/collector/drain.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "support/cores.h"

namespace ptxprobe::collector {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A blocked warp sleeps up to a quarter of a millisecond, so a shorter gap is not yet a pause.
constexpr Clock::duration kBusyFor = 300us;
constexpr Clock::duration kLongestSleep = 1ms;
/// A slow, steady flow could otherwise wait minutes in a sink's buffer.
constexpr Clock::duration kLongestHeld = 100ms;

/// More would mostly wait for the file, or for memory.
constexpr uint32_t kMostThreads = 12;

// A helper never spins, since the rings hold milliseconds of data. It sleeps after a sweep that
// finds less than this fraction of a backlog, and gives its share back after so many of those in a
// row.
constexpr uint64_t kIdleFraction = 32;
constexpr Clock::duration kHelperSleep = 100us;
constexpr int kMostIdleSweeps = 16;

}  // namespace

uint32_t default_drain_threads() {
  const uint32_t cores = usable_cores();
  return std::clamp(cores - cores / 4, 1U, kMostThreads);
}

struct Drain::Helper {
  FairMutex reader_mutex;  ///< For `sink`, `reader` and, while it is lent, the share.
  std::unique_ptr<RecordSink> sink;
  std::optional<MirrorReader> reader;

  /// Set under `mutex` and the drain's reader mutex; cleared under the helper's.
  std::atomic<bool> is_lent = false;
  std::mutex mutex;
  std::condition_variable_any lent;

  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  bool cannot_start = false;
  std::jthread thread;
};

Drain::Drain(std::byte* region, abi::MirrorLayout layout, const TwinTables& tables,
             RecordSink& sink, DrainThreads threads)
    : tables_(tables),
      sink_(sink),
      threads_(std::move(threads)),
      mirrors_(region, layout),
      reader_(mirrors_, tables, sink),
      helpers_(std::clamp(threads_.most, 1U, mirrors_.most_shares()) - 1) {
  std::ranges::generate(helpers_, std::make_unique<Helper>);
}

Drain::~Drain() = default;

RingShare Drain::share(size_t index) const {
  return {static_cast<uint32_t>(index), static_cast<uint32_t>(helpers_.size() + 1)};
}

bool Drain::sweep() {
  const auto lock = reader_mutex_.lock();
  return reader_.sweep({}) != 0;
}

void Drain::settle() {
  const auto lock = reader_mutex_.lock();
  reader_.sweep(share(0));
  for (size_t i = 0; i < helpers_.size(); ++i) {
    Helper& helper = *helpers_[i];
    const auto its_lock = helper.reader_mutex.lock();
    (helper.is_lent ? *helper.reader : reader_).sweep(share(i + 1));
    if (helper.reader) helper.reader->settle();
  }
  reader_.settle();
}

void Drain::run(const std::stop_token& stop) {
  try {
    sweep_until(stop);
  } catch (...) {
    stop_helpers();
    throw;
  }
  stop_helpers();
  rethrow_failure();
  settle();
}

void Drain::sweep_until(const std::stop_token& stop) {
  Clock::time_point last_data;
  std::optional<Clock::time_point> held_since;
  while (!stop.stop_requested()) {
    rethrow_failure();
    const bool has_data = sweep_or_lend();
    const Clock::time_point now = Clock::now();
    if (has_data) last_data = now;
    if (has_data && !held_since) held_since = now;
    const Clock::duration idle = now - last_data;
    if (held_since && (idle >= kBusyFor || now - *held_since >= kLongestHeld)) {
      held_since.reset();
      const auto lock = reader_mutex_.lock();
      sink_.flush();
    } else if (idle >= kBusyFor) {
      std::this_thread::sleep_for(std::min(idle / 4, kLongestSleep));
    } else if (!has_data) {
      std::this_thread::yield();
    }
  }
}

bool Drain::sweep_or_lend() {
  const auto lock = reader_mutex_.lock();
  uint64_t bytes = 0;
  // Its own share comes last, so that the helpers don't wait for that.
  for (size_t i = 0; i < helpers_.size(); ++i) {
    if (helpers_[i]->is_lent) continue;
    const uint64_t backlog = mirrors_.backlog(share(i + 1));
    if (backlog == 0) continue;
    if (bytes + backlog > threads_.backlog_bytes) lend_shares();
    if (!helpers_[i]->is_lent) bytes += reader_.sweep(share(i + 1));
  }
  bytes += reader_.sweep(share(0));
  if (bytes > threads_.backlog_bytes) lend_shares();
  return bytes != 0;
}

void Drain::lend_shares() {
  bool has_flushed = false;
  for (size_t i = 0; i < helpers_.size(); ++i) {
    Helper& helper = *helpers_[i];
    if (helper.is_lent || mirrors_.backlog(share(i + 1)) == 0 || !start(helper, share(i + 1))) {
      continue;
    }
    if (!std::exchange(has_flushed, true)) sink_.flush();
    {
      const std::lock_guard lock(helper.mutex);
      helper.is_lent = true;
    }
    helper.lent.notify_one();
  }
}

bool Drain::start(Helper& helper, RingShare its) {
  if (helper.thread.joinable() || helper.cannot_start) return !helper.cannot_start;
  if (!helper.reader) {
    helper.sink = threads_.open_sink();
    helper.reader.emplace(mirrors_, tables_, *helper.sink);
  }
  try {
    helper.thread = std::jthread(
        [this, &helper, its](const std::stop_token& stop) { help(helper, its, stop); });
  } catch (const std::system_error&) {
    helper.cannot_start = true;
  }
  return !helper.cannot_start;
}

void Drain::help(Helper& helper, RingShare its, const std::stop_token& stop) const try {
  const auto await_share = [&] {
    std::unique_lock lock(helper.mutex);
    return helper.lent.wait(lock, stop, [&] { return helper.is_lent.load(); });
  };
  for (int idle_sweeps = 0; await_share();) {
    const bool is_last = stop.stop_requested();
    auto lock = helper.reader_mutex.lock();
    if (helper.reader->sweep(its) > threads_.backlog_bytes / kIdleFraction && !is_last) {
      idle_sweeps = 0;
    } else if (is_last || idle_sweeps++ == kMostIdleSweeps) {
      idle_sweeps = 0;
      helper.sink->flush();
      helper.is_lent = false;
    } else {
      lock.unlock();
      std::this_thread::sleep_for(kHelperSleep);
    }
  }
} catch (...) {
  helper.failure = std::current_exception();
  helper.has_failed = true;
}

void Drain::stop_helpers() {
  for (const auto& helper : helpers_) helper->thread.request_stop();
  for (const auto& helper : helpers_) helper->thread = {};
}

void Drain::rethrow_failure() const {
  for (const auto& helper : helpers_) {
    if (helper->has_failed) std::rethrow_exception(helper->failure);
  }
}

uint64_t Drain::undecoded_bytes() const {
  uint64_t bytes = mirrors_.unfinished_bytes() + reader_.damaged_bytes();
  for (const auto& helper : helpers_) bytes += helper->reader ? helper->reader->damaged_bytes() : 0;
  return bytes;
}

}  // namespace ptxprobe::collector
