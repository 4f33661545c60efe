// Slices of time on a tree of tracks. They come in any order and may overlap, while Perfetto wants
// each track's slices nested, so they are sorted on disk and then dealt to as many rows as needed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "report/perfetto/writer.h"
#include "report/scratch/database.h"

namespace ptxprobe::report {

/// For one thread at a time. Failures throw scratch_error().
class TrackStore {
 public:
  using TrackId = size_t;
  static constexpr TrackId kRoot = 0;
  /// The depth of a slice in which no other is nested.
  static constexpr int64_t kLeaf = INT32_MAX;

  struct Placement {
    TrackId track = kRoot;
    uint64_t begin = 0;
    std::optional<uint64_t> end;  ///< None for an instant.
    /// A slice is nested in one on its track that covers it and has a lesser depth.
    int64_t depth = kLeaf;
  };

  TrackStore();

  /// The child of `parent` with that name and rank, which is made if there is none.
  TrackId track(TrackId parent, std::string name, int32_t rank);
  /// Adds `offset` to the times of all that is on the track or below it, whenever that comes.
  void shift(TrackId track, int64_t offset) { tracks_.at(track).offset = offset; }

  void add(const Placement& place, const EventDetails& details);
  /// A track has either these or slices.
  void add_reading(TrackId track, uint64_t time, double value);
  /// When the first slice begins and the last ends, after shifts; at least a nanosecond.
  std::pair<uint64_t, uint64_t> span() const;

  void write(PerfettoWriter& writer);

 private:
  struct TrackInfo {
    TrackId parent = kRoot;
    std::string name;
    int32_t rank = 0;
    int64_t offset = 0;
    uint64_t begin = UINT64_MAX;  ///< Of its slices.
    uint64_t end = 0;
    uint64_t uuid = PerfettoWriter::kNoParent;  ///< Once it has been written as a parent.
  };

  int64_t offset_of(TrackId track) const;
  uint64_t written_as_parent(TrackId track, PerfettoWriter& writer);

  Database database_;
  std::optional<Statement> insert_;
  std::vector<TrackInfo> tracks_ = {{}};
  std::map<std::tuple<TrackId, std::string, int32_t>, TrackId> by_name_;
};

}  // namespace ptxprobe::report
