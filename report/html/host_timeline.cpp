#include "report/html/host_timeline.h"

#include <fmt/format.h>

#include "report/host/host_totals.h"

namespace ptxprobe::cli::html {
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

void HostTimeline::take(const collector::Origin& origin, const abi::HostEvent& event) {
  if (event.kind == HostKind::Free && event.name == abi::kFreedWithContext) return;  // No call.
  const std::string shape = shape_of(event);
  const std::lock_guard lock(mutex_);
  Span span{.begin = event.begin,
            .end = event.end,
            .launch = event.launch,
            .name = names_.number_of(event.name),
            .details = {names_.number_of(std::string(name_of(event.kind))),
                        names_.number_of(event.phase), names_.number_of(shape), event.bytes}};
  add(event.kind == HostKind::Phase ? phases_ : calls_, {origin.host, origin.pid, event.thread, 0},
      span);
  if (!event.is_timed()) return;
  span.begin = event.gpu_begin;
  span.end = event.gpu_end;
  add(gpu_work_, {origin.host, origin.pid, event.device, event.stream}, span);
}

void HostTimeline::add(Layer& layer, const Track& track, Span span) {
  if (span.end < span.begin ||
      (layer.rows.size() == Spans::kMostRows && !layer.rows.contains(track))) {
    ++not_drawn_;
    return;
  }
  span.row = layer.rows.try_emplace(track, layer.rows.size()).first->second;
  layer.spans.add(span);
}

void HostTimeline::align(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  const std::lock_guard lock(mutex_);
  clocks_[{origin.host, origin.pid, clock.device}] = clock;
}

Json HostTimeline::layer_json(Layer& layer) {
  Array tracks;
  for (const auto& [track, row] : layer.rows) {
    const auto& [host, pid, unit, stream] = track;
    tracks.add(Object()
                   .set("row", row)
                   .set("host", host)
                   .set("pid", pid)
                   .set("unit", unit)
                   .set("stream", exact(stream)));
  }
  return Object().set("tracks", tracks).set("spans", layer.spans.json(1));
}

Json HostTimeline::json() {
  const std::lock_guard lock(mutex_);
  Array clocks;
  for (const auto& [device, clock] : clocks_) {
    const auto& [host, pid, number] = device;
    clocks.add(Object()
                   .set("origin", collector::Origin{pid, number, host})
                   .set("offset", exact(clock.offset))
                   .set("error", clock.error));
  }
  return Object()
      .set("names", names_.json())
      .set("phases", layer_json(phases_))
      .set("calls", layer_json(calls_))
      .set("gpuWork", layer_json(gpu_work_))
      .set("clocks", clocks)
      .set("notDrawn", not_drawn_);
}

}  // namespace ptxprobe::cli::html
