// From what a check's device code reports to the rows of its table. probes/checks.cpp lists their
// columns.
#pragma once

#include <array>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "runtime/collector/checks/places.h"
#include "runtime/collector/row_table.h"

namespace ptxprobe::collector {

/// A check's site in the launches from one stack. `location`, `file` and `line` are as rows show
/// them.
struct PlacedSite : abi::CheckSite {
  std::string kernel;
  std::string opcode;
  abi::Stack stack;
};

/// One check in the launches of one twin from one stack.
struct CheckSites {
  const abi::SiteTable& table;
  const abi::CheckTable& check;
  const Attribution& attribution;

  /// Throws std::out_of_range if there is no site with that number.
  PlacedSite at(uint32_t number) const;
};

struct PlacedReport : abi::Report {
  uint64_t count = 0;
  uint64_t lowest = 0;
  /// Those of its key. For `nan`, that of the NaN and that of the Inf, if it has them.
  std::array<std::optional<PlacedSite>, 2> sites;

  abi::Stray stray() const { return static_cast<abi::Stray>(key % (1 << abi::kStrayBits)); }
};

struct CheckRow {
  PlacedSite site;
  std::vector<abi::Value> keys;
  std::string what;
  std::vector<abi::Value> details;  ///< Those after `what`.
  std::vector<abi::Value> aggregates;

  void add_to(RowTable& table) const;
};

/// What one process has reported of one check on one device.
class CheckReports {
 public:
  /// Takes the check's part of a twin's host cells. A report that is withdrawn if nothing faults
  /// counts only if they are `is_final`. Throws std::out_of_range if they are damaged.
  void add(const CheckSites& sites, std::span<const uint64_t> tallies,
           std::span<const uint64_t> reports, bool is_final);
  /// Returns whether the launch is new.
  bool set_hang(uint64_t launch, CheckRow row) {
    return hangs_.insert_or_assign(launch, std::move(row)).second;
  }

  void add_rows_to(RowTable& table, const Places& places) const;
  /// What the check could not judge.
  const std::set<std::string>& gaps() const { return gaps_; }

 private:
  void add(const CheckSites& sites, PlacedReport report);

  abi::Check check_ = abi::Check::Hang;
  std::vector<PlacedReport> reports_;
  std::map<uint64_t, CheckRow> hangs_;
  std::set<std::string> gaps_;
};

std::vector<CheckRow> nan_rows(std::span<const PlacedReport> reports, const Places& places);
std::vector<CheckRow> bounds_rows(std::span<const PlacedReport> reports, const Places& places);
CheckRow race_row(const PlacedReport& report);
/// Throws std::out_of_range if a warp names no site. `launch` has at least one warp.
CheckRow hang_row(const CheckSites& sites, const abi::LongLaunch& launch);

/// "argument 1 (a tensor of 400 bytes, allocated at train.py:7)".
std::string buffer_text(const abi::BufferNote& buffer, const Places& places);

}  // namespace ptxprobe::collector
