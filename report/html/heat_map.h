// Which addresses the events of one probe touched and when, on one device of one process.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "probes/spec.h"
#include "report/html/grid.h"
#include "report/html/page_json.h"
#include "results/host/allocations.h"

namespace ptxprobe::report {

/// Thread-safe. An event counts once, at its first byte. Where the probe does not capture `time`,
/// its place is its launch times 2^32, plus the records of that launch that arrived before it.
class HeatMap {
 public:
  static constexpr uint32_t kMostColumns = 1024;
  static constexpr uint32_t kMostRows = 512;
  static constexpr unsigned kSectorShift = 5;
  static constexpr size_t kMostAllocations = 4096;

  /// How to read one emitter's records.
  struct Reader {
    std::optional<uint32_t> address, time;
    bool writes = false;  ///< An atomic does.
    uint32_t kernel = 0;
  };

  /// Whether it captures `addr`.
  static bool suits(const probes::Probe& probe);

  /// `allocations` must outlive it.
  HeatMap(const probes::Probe& probe, collector::Origin origin, const Allocations& allocations);

  Reader reader_for(const probes::Probe& probe, const collector::EmitterInfo& source);
  void take(const Reader& reader, const collector::Record& record);

  /// With one `share`-th of the columns. Each has row, reads and writes for the cells that are not
  /// empty, as one flat array, and the latest launch among them.
  Json json(uint32_t share);

 private:
  struct Cell {
    uint64_t reads = 0;
    uint64_t writes = 0;
    uint64_t latest = 0;  ///< A launch times 2^16, plus the name of its kernel.

    void operator+=(const Cell& more);
  };
  struct Arrivals {
    uint64_t launch = 0;
    uint32_t records = 0;
  };

  uint64_t place_in_order(uint64_t launch);
  void note_allocation(uint64_t address, uint64_t launch);
  Json allocations_json() const;

  const bool is_timed_;
  const collector::Origin origin_;
  const Allocations& allocations_;
  std::mutex mutex_;
  Names names_;
  Grid<Cell> grid_{Axis(kMostColumns, 0), Axis(kMostRows, kSectorShift)};
  std::array<Arrivals, 256> arrivals_;      ///< Of recent launches: more than can run at once.
  std::map<uint64_t, Allocation> touched_;  ///< By number. Each ends after its last use.
  uint64_t not_drawn_ = 0;
};

}  // namespace ptxprobe::report
