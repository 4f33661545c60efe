// Perfetto's trace format: a protobuf `Trace` of TrackDescriptor and TrackEvent packets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "results/value.h"
#include "support/output.h"

namespace ptxprobe::report {

/// The fields of a TrackEvent that do not depend on where it is put, encoded.
class EventDetails {
 public:
  EventDetails(std::string_view category, std::string_view name);

  /// Of a counter's track.
  explicit EventDetails(double reading);

  /// Adds an argument, unless it is null.
  EventDetails& add(std::string_view name, const Value& value);
  /// Perfetto draws an arrow between the events that have the same `id`.
  EventDetails& add_flow(uint64_t id);

  std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// The events of one track must be written in the order of their times.
class PerfettoWriter {
 public:
  /// As TrackEvent.Type.
  enum class Type { Begin = 1, End = 2, Instant = 3, Counter = 4 };
  static constexpr uint64_t kNoParent = 0;

  explicit PerfettoWriter(Output& output) : output_(output) {}

  /// Returns its uuid. The children of a track are shown by rising `rank`. Siblings with the same
  /// name are shown as one track.
  uint64_t add_track(uint64_t parent, std::string_view name, int32_t rank, bool is_counter = false);
  void add_event(uint64_t track, Type type, uint64_t time, std::string_view details = {});
  void flush();

 private:
  void flush_if_full();

  Output& output_;
  std::string buffer_;
  std::string event_;
  std::string packet_;
  uint64_t last_track_ = 0;
};

}  // namespace ptxprobe::report
