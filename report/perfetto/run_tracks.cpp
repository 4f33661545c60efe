#include "report/perfetto/run_tracks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "results/timeline.h"

namespace ptxprobe::report {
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
  const abi::StackTexts stack = abi::StackTexts::of(event.stack);
  details.add("caller", text_or_null(stack.caller));
  details.add("op", text_or_null(stack.op));
  details.add("module", text_or_null(stack.module));
  if (event.kind == HostKind::Launch) {
    const std::string grid = fmt::format("{}", fmt::join(event.grid, " x "));
    const std::string threads = fmt::format("{}", fmt::join(event.block, " x "));
    details.add("launch", event.launch).add("probed", event.was_probed);
    if (event.was_counted) details.add("counted", true);
    details.add("grid", grid).add("threads", threads);
  }
  if (event.stream != 0) details.add("stream", event.stream);
  if (event.bytes != 0) details.add("bytes", event.bytes);
  if (event.memory != abi::MemoryKind::None) {
    details.add("address", event.address).add("memory", to_value(name_of(event.memory)));
  }
  if (event.source_memory != abi::MemoryKind::None) {
    details.add("source", event.source)
        .add("source_memory", to_value(name_of(event.source_memory)));
  }
  return details;
}

/// A phase holds phases with longer paths, and calls; a graph's replay holds its kernels.
int64_t depth_of(const abi::HostEvent& event) {
  if (event.kind == HostKind::Phase) return static_cast<int64_t>(event.phase.size());
  return event.kind == HostKind::GraphLaunch ? TrackStore::kLeaf - 1 : TrackStore::kLeaf;
}

}  // namespace

RunTracks::RunTracks() {
  old_extents_.execute("CREATE TABLE extents (track, launch, kernel, first, last)");
}

TrackStore::TrackId RunTracks::process_track(const collector::Origin& origin) {
  return store_.track(
      TrackStore::kRoot,
      fmt::format("Process {}{}{}", origin.pid, origin.host.empty() ? "" : " on ", origin.host),
      rank_of(origin.pid));
}

TrackStore::TrackId RunTracks::device_track(const collector::Origin& origin, uint32_t device) {
  return store_.track(process_track(origin), fmt::format("GPU {}", device),
                      kLate + rank_of(device));
}

TrackStore::TrackId RunTracks::probes_track(const collector::Origin& origin, uint32_t device) {
  return store_.track(device_track(origin, device), "Probes", kLate);
}

void RunTracks::add(const collector::Origin& origin, const abi::HostEvent& event) {
  EventDetails details = details_of(event);
  failure_.attempt([&] {
    if (event.is_timed()) details.add_flow(++last_flow_);
    for (const auto& [row, begin, end] : slices_of(origin, event)) {
      const TrackId track =
          row.kind == Track::Kind::Thread
              ? store_.track(process_track(origin), fmt::format("Thread {}", row.unit),
                             rank_of(row.unit))
              : store_.track(device_track(origin, row.unit), fmt::format("Stream {}", row.stream),
                             rank_of(row.stream));
      store_.add({track, begin, end, depth_of(event)}, details);
    }
  });
}

void RunTracks::add(const collector::Origin& origin, const abi::Measurement& measurement) {
  const bool is_paging = measurement.kind == abi::MeasurementKind::Paging;
  if (!is_paging && measurement.kind != abi::MeasurementKind::Sensor) return;
  failure_.attempt([&] {
    const TrackId track = store_.track(device_track(origin, origin.device),
                                       (is_paging ? "managed_" : "") + measurement.name, kLate - 1);
    store_.add_reading(track, measurement.time,
                       is_paging ? paging_totals_[track] += measurement.value : measurement.value);
  });
}

void RunTracks::add(const collector::Origin& origin, const ProbeEvent& event,
                    const EventDetails& details) {
  failure_.attempt([&] {
    const TrackId probes = probes_track(origin, origin.device);
    probed_devices_.insert(probes);
    TrackId track = store_.track(probes, std::string(event.probe), event.sm ? 1 : 0);
    if (event.sm) track = store_.track(track, fmt::format("SM {}", *event.sm), rank_of(*event.sm));
    const uint64_t begin = event.begin.value_or(event.time);
    store_.add({track, begin, event.begin ? std::optional(event.time) : std::nullopt}, details);

    if (extents_.size() >= kMaxExtents) set_extents_aside();
    Extent& extent = extents_[{probes, event.launch}];
    if (extent.kernel.empty()) extent.kernel = event.kernel;
    extent.begin = std::min(extent.begin, begin);
    extent.end = std::max(extent.end, event.time);
  });
}

void RunTracks::add_result(std::string heading, EventDetails details) {
  failure_.attempt([&] { results_.emplace_back(std::move(heading), std::move(details)); });
}

void RunTracks::set_extents_aside() {
  Statement insert(old_extents_, "INSERT INTO extents VALUES (?, ?, ?, ?, ?)");
  for (const auto& [key, extent] : extents_) {
    const Value cells[] = {key.first, key.second, extent.kernel, extent.begin, extent.end};
    insert.run(cells);
  }
  extents_.clear();
}

void RunTracks::add_launches() {
  set_extents_aside();
  Statement launches(old_extents_,
                     "SELECT track, launch, kernel, min(first), max(last) FROM extents "
                     "GROUP BY track, launch, kernel");
  while (launches.next()) {
    store_.add({store_.track(launches.integer(0), "Launches", kFirst),
                static_cast<uint64_t>(launches.integer(3)), launches.integer(4)},
               EventDetails("extent", launches.bytes(2)).add("launch", launches.integer(1)));
  }
}

void RunTracks::write(const std::vector<TimeSpent>& devices, Output& output) {
  failure_.rethrow();
  add_launches();
  for (const TimeSpent& device : devices) {
    if (!device.clock_offset) continue;
    const TrackId track = probes_track(device.origin, device.origin.device);
    store_.shift(track, *device.clock_offset);
    probed_devices_.erase(track);
  }
  if (!probed_devices_.empty()) {
    results_.emplace_back("Clocks", EventDetails("result",
                                                 "Events are on the GPU's own clock; --host-trace "
                                                 "aligns it with the host's"));
  }
  // Over the whole run, so that their names can be read.
  const auto [begin, end] = store_.span();
  const TrackId results = store_.track(TrackStore::kRoot, "Results", kFirst);
  for (const auto& [heading, details] : results_) {
    store_.add({store_.track(results, heading, 0), begin, end}, details);
  }
  PerfettoWriter writer(output);
  store_.write(writer);
  writer.flush();
}

}  // namespace ptxprobe::report
