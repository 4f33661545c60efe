#include "report/perfetto/writer.h"

#include "report/protobuf.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

// Field numbers, as in Perfetto's protos/perfetto/trace/.
enum class Trace : uint8_t { Packet = 1 };
enum class TracePacket : uint8_t {
  Timestamp = 8,
  TrustedPacketSequenceId = 10,
  TrackEvent = 11,
  TrackDescriptor = 60,
};
enum class TrackDescriptor : uint8_t {
  Uuid = 1,
  Name = 2,
  ParentUuid = 5,
  Counter = 8,
  ChildOrdering = 11,
  SiblingOrderRank = 12,
};
enum class TrackEvent : uint8_t {
  DebugAnnotations = 4,
  Type = 9,
  TrackUuid = 11,
  Categories = 22,
  Name = 23,
  DoubleCounterValue = 44,
  FlowIds = 47,
};
enum class DebugAnnotation : uint8_t {
  BoolValue = 2,
  UintValue = 3,
  IntValue = 4,
  DoubleValue = 5,
  StringValue = 6,
  Name = 10,
};
constexpr int32_t kExplicitOrdering = 3;
constexpr uint32_t kSequence = 1;
constexpr size_t kBufferBytes = size_t{256} << 10;

std::string utf8(std::string_view text) { return valid_utf8(std::string(text)); }

}  // namespace

EventDetails::EventDetails(std::string_view category, std::string_view name) {
  Protobuf<TrackEvent>(bytes_)
      .bytes(TrackEvent::Categories, utf8(category))
      .bytes(TrackEvent::Name, utf8(name));
}

EventDetails::EventDetails(double reading) {
  Protobuf<TrackEvent>(bytes_).fixed(TrackEvent::DoubleCounterValue, reading);
}

EventDetails& EventDetails::add(std::string_view name, const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return *this;
  std::string bytes;
  Protobuf<DebugAnnotation> annotation(bytes);
  annotation.bytes(DebugAnnotation::Name, utf8(name));
  if (const auto* natural = std::get_if<uint64_t>(&value)) {
    annotation.number(DebugAnnotation::UintValue, *natural);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    annotation.number(DebugAnnotation::IntValue, *integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    annotation.fixed(DebugAnnotation::DoubleValue, *real);
  } else if (const auto* flag = std::get_if<bool>(&value)) {
    annotation.number(DebugAnnotation::BoolValue, *flag);
  } else {
    annotation.bytes(DebugAnnotation::StringValue, utf8(std::get<std::string>(value)));
  }
  Protobuf<TrackEvent>(bytes_).bytes(TrackEvent::DebugAnnotations, bytes);
  return *this;
}

EventDetails& EventDetails::add_flow(uint64_t id) {
  Protobuf<TrackEvent>(bytes_).fixed(TrackEvent::FlowIds, id);
  return *this;
}

uint64_t PerfettoWriter::add_track(uint64_t parent, std::string_view name, int32_t rank,
                                   bool is_counter) {
  flush_if_full();
  std::string bytes;
  Protobuf<TrackDescriptor> track(bytes);
  track.number(TrackDescriptor::Uuid, ++last_track_).bytes(TrackDescriptor::Name, utf8(name));
  if (parent != kNoParent) track.number(TrackDescriptor::ParentUuid, parent);
  if (is_counter) track.bytes(TrackDescriptor::Counter, "");
  track.number(TrackDescriptor::ChildOrdering, kExplicitOrdering);
  track.number(TrackDescriptor::SiblingOrderRank, rank);
  packet_.clear();
  Protobuf<TracePacket>(packet_)
      .number(TracePacket::TrustedPacketSequenceId, kSequence)
      .bytes(TracePacket::TrackDescriptor, bytes);
  Protobuf<Trace>(buffer_).bytes(Trace::Packet, packet_);
  return last_track_;
}

void PerfettoWriter::add_event(uint64_t track, Type type, uint64_t time, std::string_view details) {
  flush_if_full();
  event_ = details;
  Protobuf<TrackEvent>(event_)
      .number(TrackEvent::Type, static_cast<int32_t>(type))
      .number(TrackEvent::TrackUuid, track);
  packet_.clear();
  Protobuf<TracePacket>(packet_)
      .number(TracePacket::Timestamp, time)
      .number(TracePacket::TrustedPacketSequenceId, kSequence)
      .bytes(TracePacket::TrackEvent, event_);
  Protobuf<Trace>(buffer_).bytes(Trace::Packet, packet_);
}

void PerfettoWriter::flush_if_full() {
  if (buffer_.size() >= kBufferBytes) flush();
}

void PerfettoWriter::flush() {
  output_.write(buffer_);
  buffer_.clear();
}

}  // namespace ptxprobe::report
