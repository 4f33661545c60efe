// Merges twins' counter cells into one table for each probe.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/abi/site_table.h"
#include "runtime/collector/checks/check_rows.h"
#include "runtime/collector/phase_paths.h"
#include "runtime/collector/row_table.h"

namespace ptxprobe::collector {

/// What the GPU counted for a probe, besides its aggregates.
struct ProbeCounts {
  uint64_t events = 0;    ///< Whether they arrived or not.
  uint64_t overflow = 0;  ///< Firings whose key found no slot.
  uint64_t unclosed = 0;  ///< Threads that ended inside the region.
};

class Totals {
 public:
  /// `places` are those of its process.
  explicit Totals(const std::vector<ProbeShape>& probes,
                  std::shared_ptr<const Places> places = std::make_shared<Places>());

  /// Adds one loaded twin's cells. Returns how many slots made no sense and were left out.
  /// Throws std::out_of_range if the table names a cell, probe or aggregate that does not exist.
  /// `phases` are those of its process, and `attribution` is that of the launches counted.
  uint64_t add(const abi::SiteTable& table, std::span<const uint64_t> cells,
               const PhasePaths& phases = {}, const Attribution& attribution = {},
               bool is_final = true);

  /// In the order of their keys. A probe with aggregates and no key always has its one row.
  std::vector<Row> rows(uint32_t probe) const {
    return with_checks(tables_.at(probe), probe).rows();
  }
  RowTable take_table(uint32_t probe) { return with_checks(std::move(tables_.at(probe)), probe); }
  std::vector<CheckReports>& checks() { return checks_; }
  const ProbeCounts& counts(uint32_t probe) const { return counts_.at(probe); }

 private:
  /// Of the cells that are being added.
  struct Source {
    const abi::SiteTable& table;
    const PhasePaths& phases;
    const Attribution& attribution;
  };

  RowTable with_checks(RowTable table, uint32_t probe) const {
    checks_.at(probe).add_rows_to(table, *places_);
    return table;
  }
  bool add_slot(const Source& source, std::span<const uint64_t> slot);
  void add_row(const Source& source, const abi::Group& group, std::span<const uint64_t> key,
               std::span<const uint64_t> cells, std::string_view phase = {});

  std::vector<ProbeShape> probes_;
  std::vector<RowTable> tables_;
  std::vector<ProbeCounts> counts_;
  std::vector<CheckReports> checks_;  ///< By probe.
  std::shared_ptr<const Places> places_;
};

}  // namespace ptxprobe::collector
