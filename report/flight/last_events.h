// Keeps the latest record of each warp that has not ended, from twins that write end marks
// (runtime/abi/layout.h).
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/collector/record.h"

namespace ptxprobe::cli {

/// A warp of one launch, ordered as threads are numbered.
struct WarpName {
  uint32_t pid = 0;
  uint32_t device = 0;
  uint64_t launch = 0;
  uint32_t block_z = 0;
  uint32_t block_y = 0;
  uint32_t block_x = 0;
  uint32_t warp = 0;

  auto operator<=>(const WarpName&) const = default;
};

/// What is needed of a twin's table to read a record after the twin is gone.
struct EventSource {
  std::string kernel;
  abi::Emitter emitter;
};

struct LastEvent {
  std::shared_ptr<const EventSource> source;
  uint32_t lanes = 0;
  std::vector<uint64_t> words;  ///< Those of each firing lane in turn.
  std::string phase;            ///< As in collector::Record.

  /// `rank` counts the firing lanes from 0.
  std::vector<collector::CapturedValue> fields(uint32_t rank) const;
};

struct UnfinishedWarps {
  std::map<WarpName, LastEvent> warps;
  uint64_t omitted = 0;  ///< Records of further warps, for which there was no room.
};

/// Thread-safe. It holds only warps that are on a GPU, unless end marks are lost.
class LastEvents {
 public:
  /// Far more than eight GPUs run at once.
  static constexpr size_t kMaxWarps = size_t{1} << 17;
  static constexpr size_t kMaxWords = size_t{1} << 25;

  /// A sink that notes each record, and passes all but end marks on to `next`. It must not outlive
  /// this.
  std::unique_ptr<collector::RecordSink> open(const collector::Origin& origin,
                                              std::unique_ptr<collector::RecordSink> next);

  UnfinishedWarps unfinished() const;

 private:
  class Sink;

  void note(const WarpName& warp, const collector::Record& record,
            const std::shared_ptr<const EventSource>& source);
  void end(const WarpName& warp);

  mutable std::mutex mutex_;
  UnfinishedWarps unfinished_;
  size_t words_ = 0;
};

}  // namespace ptxprobe::cli
