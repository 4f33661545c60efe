#include "report/exports/run_timeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/host/host_totals.h"

namespace ptxprobe::cli::exports {
namespace {

using abi::HostKind;

constexpr size_t kMaxExtents = 4096;
/// Ranks, among those that threads, streams and SMs have from their numbers.
constexpr int32_t kFirst = -1;
constexpr int32_t kLate = 1 << 30;

int32_t rank_of(uint64_t number) {
  return static_cast<int32_t>(std::min<uint64_t>(number, kLate - 1));
}

EventDetails details_of(const abi::HostEvent& event) {
  EventDetails details(name_of(event.kind), event.name);
  details.add("phase", text_or_null(event.phase));
  if (event.kind == HostKind::Launch) {
    const std::string grid = fmt::format("{}", fmt::join(event.grid, " x "));
    const std::string threads = fmt::format("{}", fmt::join(event.block, " x "));
    details.add("launch", event.launch).add("probed", event.was_probed);
    details.add("grid", std::string_view(grid)).add("threads", std::string_view(threads));
  }
  if (event.stream != 0) details.add("stream", event.stream);
  if (event.bytes != 0) details.add("bytes", event.bytes);
  if (event.memory != abi::MemoryKind::None) {
    details.add("address", event.address).add("memory", name_of(event.memory));
  }
  if (event.source_memory != abi::MemoryKind::None) {
    details.add("source", event.source).add("source_memory", name_of(event.source_memory));
  }
  return details;
}

/// A phase holds phases with longer paths, and calls; a graph's replay holds its kernels.
int64_t depth_of(const abi::HostEvent& event) {
  if (event.kind == HostKind::Phase) return static_cast<int64_t>(event.phase.size());
  return event.kind == HostKind::GraphLaunch ? Timeline::kLeaf - 1 : Timeline::kLeaf;
}

}  // namespace

RunTimeline::RunTimeline() {
  old_extents_.execute("CREATE TABLE extents (track, launch, kernel, first, last)");
}

Timeline::Track RunTimeline::process_track(const collector::Origin& origin) {
  return timeline_.track(
      Timeline::kRoot,
      fmt::format("Process {}{}{}", origin.pid, origin.host.empty() ? "" : " on ", origin.host),
      rank_of(origin.pid));
}

Timeline::Track RunTimeline::device_track(const collector::Origin& origin, uint32_t device) {
  return timeline_.track(process_track(origin), fmt::format("GPU {}", device),
                         kLate + rank_of(device));
}

Timeline::Track RunTimeline::probes_track(const collector::Origin& origin, uint32_t device) {
  return timeline_.track(device_track(origin, device), "Probes", kLate);
}

void RunTimeline::take(const collector::Origin& origin, const abi::HostEvent& event) {
  EventDetails details = details_of(event);
  failure_.attempt([&] {
    if (event.is_timed()) {
      const Track stream =
          timeline_.track(device_track(origin, event.device),
                          fmt::format("Stream {}", event.stream), rank_of(event.stream));
      timeline_.add({stream, event.gpu_begin, event.gpu_end, depth_of(event)},
                    details.add_flow(++last_flow_));
    }
    const Track thread = timeline_.track(
        process_track(origin), fmt::format("Thread {}", event.thread), rank_of(event.thread));
    timeline_.add({thread, event.begin, event.end, depth_of(event)}, details);
  });
}

void RunTimeline::align(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  failure_.attempt([&] { clocks_[probes_track(origin, clock.device)] = {origin, clock}; });
}

void RunTimeline::add(const collector::Origin& origin, const ProbeEvent& event,
                      const EventDetails& details) {
  failure_.attempt([&] {
    const Track probes = probes_track(origin, origin.device);
    probed_devices_.insert(probes);
    Track track = timeline_.track(probes, std::string(event.probe), event.sm ? 1 : 0);
    if (event.sm)
      track = timeline_.track(track, fmt::format("SM {}", *event.sm), rank_of(*event.sm));
    const uint64_t begin = event.begin.value_or(event.time);
    timeline_.add({track, begin, event.begin ? std::optional(event.time) : std::nullopt}, details);

    if (extents_.size() >= kMaxExtents) set_extents_aside();
    Extent& extent = extents_[{probes, event.launch}];
    if (extent.kernel.empty()) extent.kernel = event.kernel;
    extent.begin = std::min(extent.begin, begin);
    extent.end = std::max(extent.end, event.time);
  });
}

void RunTimeline::add_result(std::string heading, EventDetails details) {
  failure_.attempt([&] { results_.emplace_back(std::move(heading), std::move(details)); });
}

void RunTimeline::set_extents_aside() {
  Statement insert(old_extents_, "INSERT INTO extents VALUES (?, ?, ?, ?, ?)");
  for (const auto& [key, extent] : extents_) {
    const Cell cells[] = {key.first, key.second, std::string_view(extent.kernel), extent.begin,
                          extent.end};
    insert.run(cells);
  }
  extents_.clear();
}

void RunTimeline::add_launches() {
  set_extents_aside();
  Statement launches(old_extents_,
                     "SELECT track, launch, kernel, min(first), max(last) FROM extents "
                     "GROUP BY track, launch, kernel");
  while (launches.next()) {
    timeline_.add({timeline_.track(launches.integer(0), "Launches", kFirst),
                   static_cast<uint64_t>(launches.integer(3)), launches.integer(4)},
                  EventDetails("extent", launches.bytes(2)).add("launch", launches.integer(1)));
  }
}

void RunTimeline::write(Output& output) {
  failure_.rethrow();
  add_launches();
  for (const auto& [track, aligned] : clocks_) {
    const auto& [origin, clock] = aligned;
    timeline_.shift(track, clock.offset);
    probed_devices_.erase(track);
    EventDetails details("result", fmt::format("GPU {} of process {}: within {} ns", clock.device,
                                               origin.pid, clock.error));
    details.add("host", text_or_null(origin.host));
    details.add("offset_ns", clock.offset).add("error_ns", clock.error);
    results_.emplace_back("Clocks", std::move(details));
  }
  if (!probed_devices_.empty()) {
    results_.emplace_back("Clocks", EventDetails("result",
                                                 "Events are on the GPU's own clock; --host-trace "
                                                 "aligns it with the host's"));
  }
  // Over the whole run, so that their names can be read.
  const auto [begin, end] = timeline_.span();
  const Track results = timeline_.track(Timeline::kRoot, "Results", kFirst);
  for (const auto& [heading, details] : results_) {
    timeline_.add({timeline_.track(results, heading, 0), begin, end}, details);
  }
  PerfettoWriter writer(output);
  timeline_.write(writer);
  writer.flush();
}

}  // namespace ptxprobe::cli::exports
