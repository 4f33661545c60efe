// Empties one context's mirrors: the collector's half of the protocol in runtime/abi/layout.h.
//
// One thread does it all while it keeps up. When a backlog builds, it lends shares of the rings to
// helper threads, each with a sink of its own, and each gives its share back when it is idle.
// A sink is flushed before a ring passes from it to another, so a ring's records stay in order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "runtime/collector/mirrors.h"

namespace ptxprobe::collector {

/// Three quarters of the cores that the process may use, rounded up, and at most 12.
uint32_t default_drain_threads();

struct DrainThreads {
  uint32_t most = 1;  ///< The one that calls run() included.
  /// Makes a helper's sink. It must be set if there can be helpers.
  std::function<std::unique_ptr<RecordSink>()> open_sink;
  /// If a sweep finds more, helpers are started.
  uint64_t backlog_bytes = uint64_t{512} << 10;
};

/// Its memory use is bounded: a slow sink just leaves the mirrors full.
class Drain {
 public:
  /// `region` has layout.size() bytes; it, `tables` and `sink` must outlive the drain. Throws
  /// std::invalid_argument for a layout that no channel can have.
  Drain(std::byte* region, abi::MirrorLayout layout, const TwinTables& tables, RecordSink& sink,
        DrainThreads threads = {});
  ~Drain();

  /// Visits every mirror once. Returns whether any had something. Not during run().
  bool sweep();

  /// Sweeps until `stop`, without a pause while data flows. What was published before the stop was
  /// requested has reached the sinks when it returns. It throws what any sink has thrown.
  void run(const std::stop_token& stop);

  /// May be called while another thread runs. When it returns, what was published before has been
  /// flushed from the sinks, and twins that had left the tables are no longer pointed to.
  void settle();

  /// The bytes that were not valid records, and those of records whose end has not come. Not during
  /// run().
  uint64_t undecoded_bytes() const;

 private:
  /// A thread that locks it in a loop does not starve another.
  class FairMutex {
   public:
    std::unique_lock<std::mutex> lock() {
      const std::lock_guard waiting(next_in_line_);
      return std::unique_lock(mutex_);
    }

   private:
    std::mutex next_in_line_;
    std::mutex mutex_;
  };
  struct Helper;

  RingShare share(size_t index) const;
  void sweep_until(const std::stop_token& stop);
  bool sweep_or_lend();
  void lend_shares();
  /// False if there can be no thread for it.
  bool start(Helper& helper, RingShare its);
  void help(Helper& helper, RingShare its, const std::stop_token& stop) const;
  void stop_helpers();
  void rethrow_failure() const;

  const TwinTables& tables_;
  RecordSink& sink_;
  const DrainThreads threads_;
  Mirrors mirrors_;
  FairMutex
      reader_mutex_;  ///< For `reader_`, `sink_` and the shares that are not lent. Locked first.
  MirrorReader reader_;
  /// Helper i may have share i + 1. Share 0 is never lent.
  std::vector<std::unique_ptr<Helper>> helpers_;
};

}  // namespace ptxprobe::collector
