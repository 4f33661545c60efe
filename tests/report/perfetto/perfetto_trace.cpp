#include "tests/report/perfetto/perfetto_trace.h"

#include <sstream>
#include <stdexcept>

#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

struct Packet {
  std::map<std::string, std::string> fields;  ///< Of the packet and of its event or descriptor.
  std::map<std::string, std::string> arguments;

  uint64_t number(const std::string& field) const { return std::stoull(fields.at(field)); }
};

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("bad trace: " + what);
}

std::vector<Packet> decode(const std::string& path) {
  constexpr size_t kArgumentIndent = 6;
  const RunResult decoded = run(
      {"sh", "-c", R"(protoc -I"$1" --decode=perfetto.protos.Trace perfetto_subset.proto <"$2")",
       "sh", PTXPROBE_SOURCE_DIR "/tests/report/perfetto", path});
  require(decoded.status == 0 && decoded.err.empty(), decoded.err);
  std::vector<Packet> packets;
  std::string argument;  // Its value comes before its name.
  std::istringstream lines(decoded.out);
  for (std::string line; std::getline(lines, line);) {
    if (line == "packet {") packets.emplace_back();
    const size_t indent = line.find_first_not_of(' ');
    require(line[indent] < '0' || line[indent] > '9', "unknown field " + line);
    const size_t colon = line.find(": ");
    if (colon == line.npos) continue;
    const std::string field = line.substr(indent, colon - indent);
    std::string value = line.substr(colon + 2);
    if (value.front() == '"') value = value.substr(1, value.size() - 2);
    if (indent < kArgumentIndent) {
      packets.back().fields[field] = value;
    } else if (field == "name") {
      require(packets.back().arguments.emplace(value, argument).second, "two arguments " + value);
    } else {
      argument = value;
    }
  }
  return packets;
}

}  // namespace

PerfettoTrace::PerfettoTrace(const std::string& path) {
  struct Track {
    std::string path;
    uint64_t time = 0;
    std::vector<size_t> open;
  };
  std::map<uint64_t, Track> tracks;
  for (const Packet& packet : decode(path)) {
    require(packet.number("trusted_packet_sequence_id") != 0, "no sequence");
    if (packet.fields.contains("uuid")) {
      const bool is_root = !packet.fields.contains("parent_uuid");
      const std::string parent = is_root ? "" : tracks.at(packet.number("parent_uuid")).path + '/';
      require(
          tracks.emplace(packet.number("uuid"), Track{parent + packet.fields.at("name")}).second,
          "a uuid is used twice");
      continue;
    }
    Track& track = tracks.at(packet.number("track_uuid"));
    require(packet.number("timestamp") >= track.time, "time runs backwards on " + track.path);
    track.time = packet.number("timestamp");
    const std::string& type = packet.fields.at("type");
    if (type == "TYPE_SLICE_END") {
      require(!track.open.empty(), "an end with no beginning on " + track.path);
      slices[track.open.back()].end = track.time;
      track.open.pop_back();
      continue;
    }
    slices.push_back(
        {track.path, packet.number("track_uuid"), packet.fields.at("name"), track.time, track.time,
         type == "TYPE_INSTANT", track.open.empty() ? "" : slices[track.open.back()].name,
         packet.fields.contains("flow_ids") ? packet.number("flow_ids") : 0, packet.arguments});
    if (!slices.back().is_instant) track.open.push_back(slices.size() - 1);
  }
  for (const auto& [uuid, track] : tracks) require(track.open.empty(), "no end on " + track.path);
}

std::vector<Slice> PerfettoTrace::on(const std::string& track) const {
  std::vector<Slice> found;
  for (const Slice& slice : slices) {
    if ((slice.track + '/').starts_with(track + '/')) found.push_back(slice);
  }
  return found;
}

std::vector<std::string> PerfettoTrace::shown_on(const std::string& track) const {
  std::vector<std::string> shown;
  for (const Slice& slice : on(track)) {
    std::string& text = shown.emplace_back(slice.name);
    text += (slice.is_instant ? " at " : " ") + std::to_string(slice.begin);
    if (!slice.is_instant) text += ".." + std::to_string(slice.end);
    if (!slice.parent.empty()) text += " in " + slice.parent;
  }
  return shown;
}

}  // namespace ptxprobe::test
