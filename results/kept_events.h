// The few events that results keep: each probe's first ones, and with --flight-recorder the last
// one of each warp that has not ended.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "results/host/allocations.h"
#include "runtime/collector/record.h"

namespace ptxprobe {

/// A warp of one launch. They sort as threads are numbered.
struct WarpId {
  uint32_t pid = 0;
  uint64_t launch = 0;
  uint32_t block_z = 0;
  uint32_t block_y = 0;
  uint32_t block_x = 0;
  uint32_t warp = 0;
  uint32_t device = 0;

  static WarpId of(const collector::Origin& origin, const collector::Record& record) {
    const auto [x, y, z] = record.block;
    return {origin.pid, record.launch, z, y, x, record.warp, origin.device};
  }
  std::string block_text() const;

  auto operator<=>(const WarpId&) const = default;
};

struct KeptEvent {
  WarpId warp;
  uint32_t lane = 0;
  std::string kernel;
  abi::Site site;
  std::vector<collector::CapturedValue> fields;
  /// For each field, the allocation that held its value as an address.
  std::vector<std::optional<Allocation>> allocations;
};

/// Rings are drained in no useful order, so "first" goes by WarpId, which also makes it the same in
/// every run. Thread-safe.
class FirstEvents {
 public:
  static constexpr size_t kKept = 10;
  static constexpr WarpId kAfterAll = {.pid = UINT32_MAX, .launch = UINT64_MAX};

  /// `allocations` must outlive it.
  FirstEvents(size_t probes, const Allocations& allocations)
      : allocations_(allocations), kept_(probes) {}

  /// Returns the warp from which on it wants no more records of this probe.
  WarpId offer(const collector::Origin& origin, const collector::Record& record);

  /// One warp's events are in the order of their arrival.
  std::vector<KeptEvent> of(size_t probe) const;

 private:
  const Allocations& allocations_;
  mutable std::mutex mutex_;
  std::vector<std::vector<KeptEvent>> kept_;
};

/// A copy of a record, which outlives its twin.
struct LastEvent {
  struct Source {
    std::string kernel;
    abi::Emitter emitter;
  };

  std::shared_ptr<const Source> source;
  uint32_t lanes = 0;
  std::vector<uint64_t> words;  ///< Those of each firing lane in turn.
  std::string phase;            ///< As in collector::Record.

  /// `rank` counts the firing lanes from 0.
  std::vector<collector::CapturedValue> fields(uint32_t rank) const;
};

struct UnfinishedWarps {
  std::map<WarpId, LastEvent> warps;
  uint64_t omitted = 0;  ///< Records of further warps, for which there was no room.
};

/// For twins that write end marks (runtime/abi/layout.h). It holds only warps that are on
/// a GPU, unless marks are lost. Thread-safe.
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

  /// Nothing ends the warp.
  void replace(const WarpId& warp, std::optional<LastEvent> event);

  mutable std::mutex mutex_;
  UnfinishedWarps unfinished_;
  size_t words_ = 0;
};

}  // namespace ptxprobe
