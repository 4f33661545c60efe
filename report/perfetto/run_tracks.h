// Where the parts of a run go on the timeline:
//
//   Results                       the summary, findings and warnings
//   Process 7 [on HOST]
//     Thread 7                    phases, and the calls in them
//     GPU 0
//       Stream 1                  kernels, copies and fills
//       power_w                 a counter for each sensor, and for unified memory
//       Probes
//         Launches                each from its first event to its last
//         NAME / SM 3             a probe's events
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "report/perfetto/track_store.h"
#include "report/scratch/first_failure.h"
#include "results/host/host_totals.h"
#include "runtime/abi/measurements.h"

namespace ptxprobe::report {

/// Thread-safe. Only write() throws for a failure of the scratch file.
class RunTracks {
 public:
  RunTracks();

  void add(const collector::Origin& origin, const abi::HostEvent& event);
  /// Only those of sensors and of unified memory have a place.
  void add(const collector::Origin& origin, const abi::Measurement& measurement);

  /// An event of a probe. Its times are the device's.
  struct ProbeEvent {
    std::string_view probe;
    std::string_view kernel;
    uint64_t launch = 0;
    std::optional<uint32_t> sm;
    std::optional<uint64_t> begin;  ///< None for an instant.
    uint64_t time = 0;
  };
  void add(const collector::Origin& origin, const ProbeEvent& event, const EventDetails& details);

  /// Adds to the results, under `heading`.
  void add_result(std::string heading, EventDetails details);

  /// Called once, last. `devices` say how to shift the probes' times to the host's clock.
  void write(const std::vector<TimeSpent>& devices, Output& output);

 private:
  using TrackId = TrackStore::TrackId;

  /// A launch, as far as its events show.
  struct Extent {
    std::string kernel;
    uint64_t begin = UINT64_MAX;
    uint64_t end = 0;
  };

  TrackId process_track(const collector::Origin& origin);
  TrackId device_track(const collector::Origin& origin, uint32_t device);
  TrackId probes_track(const collector::Origin& origin, uint32_t device);
  void set_extents_aside();
  void add_launches();

  FirstFailure failure_;  ///< Also guards the rest.
  TrackStore store_;
  uint64_t last_flow_ = 0;
  std::vector<std::pair<std::string, EventDetails>> results_;
  std::map<TrackId, double> paging_totals_;

  std::set<TrackId> probed_devices_;
  /// By probes_track() and launch. When there are many, they move to the database.
  std::map<std::pair<TrackId, uint64_t>, Extent> extents_;
  Database old_extents_;
};

}  // namespace ptxprobe::report
