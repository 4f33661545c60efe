// A decoded record: the events of one warp execution of one probe. Also who receives them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "runtime/collector/captures.h"
#include "runtime/collector/twin_tables.h"

namespace ptxprobe::collector {

/// One captured word of every firing lane.
struct LaneWords {
  uint64_t first = 0;
  uint64_t step = 0;
  const uint64_t* raw = nullptr;  ///< If set, a word for each firing lane.

  /// `rank` counts the firing lanes from 0.
  uint64_t at(uint32_t rank) const { return raw != nullptr ? raw[rank] : first + step * rank; }
};

/// As std::popcount, which is a call into libgcc unless the build is for newer processors only.
constexpr uint32_t count_lanes(uint32_t lanes) {
  if (lanes == UINT32_MAX) return 32;
  lanes -= lanes >> 1 & 0x55555555;
  lanes = (lanes & 0x33333333) + (lanes >> 2 & 0x33333333);
  return ((lanes + (lanes >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
}

/// What every record has besides its words. Each set bit of `lanes` is one event.
struct RecordHead {
  const EmitterInfo* source = nullptr;
  uint32_t lanes = 0;
  uint32_t warp = 0;
  uint64_t launch = 0;
  std::array<uint32_t, 3> block = {};

  const abi::Site& site() const { return source->emitter->site; }
};

/// Valid only during the call that it is passed to.
struct Record : RecordHead {
  std::array<LaneWords, abi::kMaxRecordWords> columns;  ///< The first source->word_count are set.
  std::string_view phase;  ///< The path that its Phase words name, if any does.
};

/// Records of one warp, with the same lanes, whose emitters follow `source` in memory and by
/// number. Each has just one captured word, which is no phase. A trace of addresses has hundreds of
/// millions a second, so they are passed on in batches.
struct RecordRun : RecordHead {
  std::span<const LaneWords> words;  ///< One for each record; from 1 to abi::kMaxBundleWords.

  uint32_t events() const { return count_lanes(lanes) * words.size(); }
};

/// The captures of the event at `rank`. It allocates: sinks that take every event read the columns
/// instead.
std::vector<CapturedValue> captured_values(const Record& record, uint32_t rank);

/// For an object that a drain's thread writes to at every record: no other thread's data then
/// shares its cache lines, which are fetched in pairs.
inline constexpr size_t kUnsharedAlignment = 128;

/// Receives records of one context, on one thread at a time. It may block, which makes the GPU wait
/// or drop.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void take(const Record& record) = 0;
  /// As take() for each record. There is at least one, and all have one site table and one probe.
  virtual void take_batch(std::span<const RecordRun> runs) {
    for (const RecordRun& run : runs) {
      static_cast<RecordHead&>(widened_) = run;
      for (const LaneWords& word : run.words) {
        widened_.columns[0] = word;
        take(widened_);
        ++widened_.source;
      }
    }
  }
  /// Called when the flow pauses, at times while it lasts, and after the last record.
  virtual void flush() {}
  /// Called after a flush: what the records so far have pointed to may now be freed.
  virtual void forget() {}

 private:
  Record widened_;  ///< It is too large to make for each batch.
};

/// Where a context is.
struct Origin {
  uint32_t pid = 0;
  uint32_t device = 0;
  std::string host;  ///< Empty unless the traces of several hosts are merged.

  /// By host, process and device.
  bool operator<(const Origin& other) const {
    return std::tie(host, pid, device) < std::tie(other.host, other.pid, other.device);
  }
  bool operator==(const Origin&) const = default;
};

/// Receives the records of one spec.
class EventSink {
 public:
  virtual ~EventSink() = default;
  /// Called from any thread. The sinks that it returns are used concurrently, and a busy context
  /// has several.
  virtual std::unique_ptr<RecordSink> open(Origin origin) = 0;
};

}  // namespace ptxprobe::collector
