// Reads records from one context's mirrors: the copies of its rings in pinned host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/collector/decoder.h"

namespace ptxprobe::collector {

/// One of `count` disjoint sets of rings. Rings are dealt out 64 at a time: that is a
/// multiprocessor's on most GPUs, and keeps the shares' positions on separate cache lines.
struct RingShare {
  static constexpr uint32_t kDealtRings = 64;

  uint32_t index = 0;
  uint32_t count = 1;
};

/// How far each ring has been read. A ring is used by one thread at a time.
class Mirrors {
 public:
  /// `region` has layout.size() bytes, and must outlive it. Throws std::invalid_argument for a
  /// layout that no channel can have.
  Mirrors(std::byte* region, abi::MirrorLayout layout);

  /// With more, some would be empty.
  uint32_t most_shares() const { return (layout_.ring_count - 1) / RingShare::kDealtRings + 1; }
  /// The bytes that are published and not yet read.
  uint64_t backlog(RingShare share) const;
  /// Of records whose end has not come.
  uint64_t unfinished_bytes() const;

 private:
  friend class MirrorReader;

  /// Calls `visit` with each ring that has something new, and its `published`.
  template <class Visit>
  void for_each_changed(RingShare share, Visit visit) const;

  abi::MirrorLayout layout_;
  uint32_t* published_;
  uint32_t* drained_;
  const std::byte* data_;
  std::vector<uint32_t> positions_;             ///< `drained`, where the program can't change it.
  std::vector<std::vector<uint64_t>> partial_;  ///< Each ring's unfinished record.
};

/// One thread at a time. All that it is given must outlive it.
class alignas(kUnsharedAlignment) MirrorReader {
 public:
  MirrorReader(Mirrors& mirrors, const TwinTables& tables, RecordSink& sink);

  /// Empties each mirror of `share` once, into the sink. Returns how many bytes that was.
  uint64_t sweep(RingShare share);
  /// Flushes the sink. After this, twins that have left the tables may be freed.
  void settle();

  /// The bytes that were not valid records.
  uint64_t damaged_bytes() const { return skipped_bytes_ + decoder_.damaged_bytes(); }

 private:
  uint32_t empty_mirror(uint32_t ring, uint32_t published);

  Mirrors& mirrors_;
  RecordSink& sink_;
  Decoder decoder_;
  std::vector<uint64_t> scratch_;
  uint64_t skipped_bytes_ = 0;
};

}  // namespace ptxprobe::collector
