#include "report/perfetto/writer.h"

#include <protozero/pbf_builder.hpp>

#include "support/text.h"

namespace ptxprobe::report {
namespace {

using protozero::pbf_builder;
using protozero::pbf_tag_type;

// Field numbers, as in Perfetto's protos/perfetto/trace/.
enum class Trace : pbf_tag_type { Packet = 1 };
enum class TracePacket : pbf_tag_type {
  Timestamp = 8,
  TrustedPacketSequenceId = 10,
  TrackEvent = 11,
  TrackDescriptor = 60,
};
enum class TrackDescriptor : pbf_tag_type {
  Uuid = 1,
  Name = 2,
  ParentUuid = 5,
  Counter = 8,
  ChildOrdering = 11,
  SiblingOrderRank = 12,
};
enum class TrackEvent : pbf_tag_type {
  DebugAnnotations = 4,
  Type = 9,
  TrackUuid = 11,
  Categories = 22,
  Name = 23,
  DoubleCounterValue = 44,
  FlowIds = 47,
};
enum class DebugAnnotation : pbf_tag_type {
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

template <class Message>
void add_text(pbf_builder<Message>& message, Message field, std::string_view text) {
  message.add_string(field, valid_utf8(std::string(text)));
}

}  // namespace

EventDetails::EventDetails(std::string_view category, std::string_view name) {
  pbf_builder<TrackEvent> event(bytes_);
  add_text(event, TrackEvent::Categories, category);
  add_text(event, TrackEvent::Name, name);
}

EventDetails::EventDetails(double reading) {
  pbf_builder<TrackEvent>(bytes_).add_double(TrackEvent::DoubleCounterValue, reading);
}

EventDetails& EventDetails::add(std::string_view name, const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return *this;
  pbf_builder<TrackEvent> event(bytes_);
  pbf_builder<DebugAnnotation> annotation(event, TrackEvent::DebugAnnotations);
  add_text(annotation, DebugAnnotation::Name, name);
  if (const auto* natural = std::get_if<uint64_t>(&value)) {
    annotation.add_uint64(DebugAnnotation::UintValue, *natural);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    annotation.add_int64(DebugAnnotation::IntValue, *integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    annotation.add_double(DebugAnnotation::DoubleValue, *real);
  } else if (const auto* flag = std::get_if<bool>(&value)) {
    annotation.add_bool(DebugAnnotation::BoolValue, *flag);
  } else {
    add_text(annotation, DebugAnnotation::StringValue, std::get<std::string>(value));
  }
  return *this;
}

EventDetails& EventDetails::add_flow(uint64_t id) {
  pbf_builder<TrackEvent>(bytes_).add_fixed64(TrackEvent::FlowIds, id);
  return *this;
}

uint64_t PerfettoWriter::add_track(uint64_t parent, std::string_view name, int32_t rank,
                                   bool is_counter) {
  flush_if_full();
  pbf_builder<Trace> trace(buffer_);
  pbf_builder<TracePacket> packet(trace, Trace::Packet);
  packet.add_uint32(TracePacket::TrustedPacketSequenceId, kSequence);
  pbf_builder<TrackDescriptor> track(packet, TracePacket::TrackDescriptor);
  track.add_uint64(TrackDescriptor::Uuid, ++last_track_);
  add_text(track, TrackDescriptor::Name, name);
  if (parent != kNoParent) track.add_uint64(TrackDescriptor::ParentUuid, parent);
  if (is_counter) track.add_message(TrackDescriptor::Counter, std::string());
  track.add_enum(TrackDescriptor::ChildOrdering, kExplicitOrdering);
  track.add_int32(TrackDescriptor::SiblingOrderRank, rank);
  return last_track_;
}

void PerfettoWriter::add_event(uint64_t track, Type type, uint64_t time, std::string_view details) {
  flush_if_full();
  event_ = details;
  pbf_builder<TrackEvent> event(event_);
  event.add_enum(TrackEvent::Type, static_cast<int32_t>(type));
  event.add_uint64(TrackEvent::TrackUuid, track);
  pbf_builder<Trace> trace(buffer_);
  pbf_builder<TracePacket> packet(trace, Trace::Packet);
  packet.add_uint64(TracePacket::Timestamp, time);
  packet.add_uint32(TracePacket::TrustedPacketSequenceId, kSequence);
  packet.add_message(TracePacket::TrackEvent, event_);
}

void PerfettoWriter::flush_if_full() {
  if (buffer_.size() >= kBufferBytes) flush();
}

void PerfettoWriter::flush() {
  output_.write(buffer_);
  buffer_.clear();
}

}  // namespace ptxprobe::report
