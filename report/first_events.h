// Keeps the first few events of each probe. Rings are drained in no useful order, so "first" goes
// by launch, block and warp, which also makes it the same in every run.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "report/host/allocations.h"
#include "runtime/collector/record.h"

namespace ptxprobe::cli {

/// A warp of one launch, ordered as threads are numbered.
struct WarpPosition {
  uint32_t pid = 0;
  uint64_t launch = 0;
  uint32_t block_z = 0;
  uint32_t block_y = 0;
  uint32_t block_x = 0;
  uint32_t warp = 0;

  auto operator<=>(const WarpPosition&) const = default;
};

struct KeptEvent {
  WarpPosition position;
  uint32_t lane = 0;
  std::string kernel;
  abi::Site site;
  std::vector<collector::CapturedValue> fields;
  /// For each field: what held its value as an address. Empty if no allocation was known.
  std::vector<std::optional<Allocation>> holders;
};

class FirstEvents {
 public:
  static constexpr size_t kKept = 10;

  /// `allocations`, if given, must outlive this.
  explicit FirstEvents(size_t probes, const Allocations* allocations = nullptr)
      : allocations_(allocations), kept_(probes) {}

  /// As collector::EventSink::open. The sink must not outlive this.
  std::unique_ptr<collector::RecordSink> open(collector::Origin origin);

  /// One warp's events are in the order of their arrival. Not while a sink is in use.
  const std::vector<KeptEvent>& of(size_t probe) const { return kept_.at(probe); }

 private:
  class Sink;

  /// Returns the position at and after which no event of this probe can be kept any more.
  WarpPosition offer(const collector::Record& record, WarpPosition position,
                     const collector::Origin& origin);
  void find_holders(KeptEvent& event, const collector::Origin& origin) const;

  const Allocations* allocations_;
  std::mutex mutex_;
  std::vector<std::vector<KeptEvent>> kept_;
};

}  // namespace ptxprobe::cli
