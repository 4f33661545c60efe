#include "report/html/host_timeline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "results/callers.h"

namespace ptxprobe::report {
namespace {

using abi::HostKind;

std::string shape_of(const abi::HostEvent& event) {
  if (event.kind == HostKind::Launch) {
    return fmt::format("grid {}, block {}", fmt::join(event.grid, "×"),
                       fmt::join(event.block, "×"));
  }
  if (event.kind == HostKind::Copy) {
    return fmt::format("{} to {}", name_of(event.source_memory), name_of(event.memory));
  }
  if (event.memory == abi::MemoryKind::None) return {};
  return fmt::format("{} memory", name_of(event.memory));
}

}  // namespace

void HostTimeline::add(const collector::Origin& origin, const abi::HostEvent& event) {
  const std::string shape = shape_of(event);
  const std::string caller = caller_text(event.stack);
  const std::lock_guard lock(mutex_);
  for (const auto& [track, begin, end] : slices_of(origin, event)) {
    Layer& layer = track.kind == Track::Kind::Stream ? gpu_work_
                   : event.kind == HostKind::Phase   ? phases_
                                                     : calls_;
    if (end < begin || (layer.rows.size() == Spans::kMostRows && !layer.rows.contains(track))) {
      ++not_drawn_;
      continue;
    }
    layer.spans.add(
        {begin,
         end,
         event.launch,
         layer.rows.try_emplace(track, layer.rows.size()).first->second,
         names_.number_of(event.name),
         {names_.number_of(std::string(name_of(event.kind))), names_.number_of(event.phase),
          names_.number_of(shape), event.bytes, names_.number_of(caller)}});
  }
}

Json HostTimeline::layer_json(Layer& layer) {
  Json tracks = Json::array();
  for (const auto& [track, row] : layer.rows) {
    const auto& [kind, host, pid, unit, stream] = track;
    tracks.push_back(Json{
        {"row", row}, {"host", host}, {"pid", pid}, {"unit", unit}, {"stream", exact(stream)}});
  }
  return {{"tracks", tracks}, {"spans", layer.spans.json(1)}};
}

Json HostTimeline::json(const std::vector<TimeSpent>& devices) {
  const std::lock_guard lock(mutex_);
  Json clocks = Json::array();
  for (const TimeSpent& device : devices) {
    if (!device.clock_offset) continue;
    clocks.push_back({{"origin", origin_json(device.origin)},
                      {"offset", exact(*device.clock_offset)},
                      {"error", or_null(device.clock_error)}});
  }
  return {{"names", names_.json()},
          {"phases", layer_json(phases_)},
          {"calls", layer_json(calls_)},
          {"gpuWork", layer_json(gpu_work_)},
          {"clocks", clocks},
          {"notDrawn", not_drawn_}};
}

}  // namespace ptxprobe::report
