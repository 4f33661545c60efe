#include "report/perfetto/track_store.h"

#include <algorithm>

namespace ptxprobe::report {
namespace {

/// More than an SM has warps. Further slices that overlap get a row each, which is not used again.
constexpr size_t kMaxRows = 256;
/// In place of the time at which a slice ends.
constexpr int64_t kInstant = -1;
constexpr int64_t kReading = -2;

/// Perfetto's times are signed, and not negative.
int64_t clamped(__int128 time) {
  return static_cast<int64_t>(std::clamp<__int128>(time, 0, INT64_MAX));
}

/// The rows of one track. Each is a Perfetto track of the same name.
class Rows {
 public:
  Rows(PerfettoWriter& writer, uint64_t parent, std::string_view name, int32_t rank)
      : writer_(writer), parent_(parent), name_(name), rank_(rank) {}

  /// Slices come by their beginnings, and of those that begin together the outermost first.
  void add_slice(int64_t begin, int64_t end, int64_t depth, std::string_view details) {
    Row spare;
    Row* row = find(begin, end, depth);
    if (row == nullptr) {
      row = rows_.size() < kMaxRows ? &rows_.emplace_back() : &spare;
      row->uuid = writer_.add_track(parent_, name_, rank_);
    }
    writer_.add_event(row->uuid, PerfettoWriter::Type::Begin, begin, details);
    row->open.push_back({end, depth});
    close(spare, INT64_MAX);
  }

  void add_instant(int64_t time, std::string_view details, bool is_reading) {
    using enum PerfettoWriter::Type;
    if (instants_ == 0) instants_ = writer_.add_track(parent_, name_, rank_, is_reading);
    writer_.add_event(instants_, is_reading ? Counter : Instant, time, details);
  }

  void finish() {
    for (Row& row : rows_) close(row, INT64_MAX);
  }

 private:
  struct Open {
    int64_t end;
    int64_t depth;
  };
  struct Row {
    uint64_t uuid = 0;
    std::vector<Open> open;  ///< The innermost last.
  };

  Row* find(int64_t begin, int64_t end, int64_t depth) {
    for (Row& row : rows_) {
      close(row, begin);
      if (row.open.empty() || (row.open.back().depth < depth && end <= row.open.back().end)) {
        return &row;
      }
    }
    return nullptr;
  }

  void close(Row& row, int64_t until) {
    for (; !row.open.empty() && row.open.back().end <= until; row.open.pop_back()) {
      writer_.add_event(row.uuid, PerfettoWriter::Type::End, row.open.back().end);
    }
  }

  PerfettoWriter& writer_;
  uint64_t parent_;
  std::string_view name_;
  int32_t rank_;
  std::vector<Row> rows_;
  uint64_t instants_ = 0;  ///< Their row, once there is one.
};

}  // namespace

TrackStore::TrackStore() {
  database_.execute("CREATE TABLE slices (track, first, last, depth, details)");
  insert_.emplace(database_, "INSERT INTO slices VALUES (?, ?, ?, ?, CAST(? AS BLOB))");
}

TrackStore::TrackId TrackStore::track(TrackId parent, std::string name, int32_t rank) {
  const auto [found, is_new] = by_name_.try_emplace({parent, name, rank}, tracks_.size());
  if (is_new) tracks_.push_back({parent, std::move(name), rank});
  return found->second;
}

void TrackStore::add(const Placement& place, const EventDetails& details) {
  TrackInfo& info = tracks_.at(place.track);
  info.begin = std::min(info.begin, place.begin);
  info.end = std::max({info.end, place.begin, place.end.value_or(0)});
  const int64_t last = place.end ? clamped(std::max(*place.end, place.begin)) : kInstant;
  const Value cells[] = {place.track, clamped(place.begin), last, place.depth,
                         std::string(details.bytes())};
  insert_->run(cells);
}

void TrackStore::add_reading(TrackId track, uint64_t time, double value) {
  const Value cells[] = {track, clamped(time), kReading, kLeaf,
                         std::string(EventDetails(value).bytes())};
  insert_->run(cells);
}

int64_t TrackStore::offset_of(TrackId track) const {
  while (track != kRoot && tracks_[track].offset == 0) track = tracks_[track].parent;
  return tracks_[track].offset;
}

std::pair<uint64_t, uint64_t> TrackStore::span() const {
  int64_t begin = INT64_MAX;
  int64_t end = 0;
  for (TrackId track = 0; track < tracks_.size(); ++track) {
    const TrackInfo& info = tracks_[track];
    if (info.begin > info.end) continue;
    const __int128 offset = offset_of(track);
    begin = std::min(begin, clamped(info.begin + offset));
    end = std::max(end, clamped(info.end + offset));
  }
  begin = std::min(begin, end);
  return {begin, std::max<uint64_t>(end, begin + uint64_t{1})};
}

uint64_t TrackStore::written_as_parent(TrackId track, PerfettoWriter& writer) {
  TrackInfo& info = tracks_[track];
  if (track != kRoot && info.uuid == PerfettoWriter::kNoParent) {
    info.uuid = writer.add_track(written_as_parent(info.parent, writer), info.name, info.rank);
  }
  return info.uuid;
}

void TrackStore::write(PerfettoWriter& writer) {
  Statement slices(database_, "SELECT * FROM slices ORDER BY track, first, last DESC, depth");
  for (bool has_more = slices.next(); has_more;) {
    const int64_t track = slices.integer(0);
    const TrackInfo& info = tracks_.at(track);
    const __int128 offset = offset_of(track);
    Rows rows(writer, written_as_parent(info.parent, writer), info.name, info.rank);
    for (; has_more && slices.integer(0) == track; has_more = slices.next()) {
      const int64_t begin = clamped(slices.integer(1) + offset);
      if (const int64_t last = slices.integer(2); last < 0) {
        rows.add_instant(begin, slices.bytes(4), last == kReading);
      } else {
        rows.add_slice(begin, clamped(last + offset), slices.integer(3), slices.bytes(4));
      }
    }
    rows.finish();
  }
}

}  // namespace ptxprobe::report
