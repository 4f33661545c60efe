#include "runtime/collector/checks/check_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "support/text.h"

namespace ptxprobe::collector {
namespace {

template <class Slot>
Slot slot_at(std::span<const uint64_t> cells, size_t index) {
  Slot slot{};
  std::memcpy(&slot, cells.subspan(index * sizeof slot / 8).data(), sizeof slot);
  return slot;
}

bool swaps_words(const CheckSites& sites) {
  return std::ranges::any_of(sites.check.sites, [&](const abi::CheckSite& site) {
    return sites.table.sites.at(site.site).opcode.find(".cas.") != std::string::npos;
  });
}

}  // namespace

PlacedSite CheckSites::at(uint32_t number) const {
  PlacedSite placed{check.sites.at(number - 1), table.kernel};
  const abi::Site& site = table.sites.at(placed.site);
  placed.opcode = site.opcode;
  placed.stack = attribution.stack_at(table, site.chain, site.opcode);
  const auto fill = [&]<class T>(const T& value, Shown shown) {
    return std::get<T>(attribution.fill(value, shown, placed.stack));
  };
  placed.location = fill(placed.location, Shown::Location);
  placed.file = fill(placed.file, Shown::UserFile);
  placed.line = fill(static_cast<int64_t>(placed.line), Shown::UserLine);
  return placed;
}

void CheckRow::add_to(RowTable& table) const {
  RowTable::Key key = {site.kernel, site.file, static_cast<int64_t>(site.line)};
  key.insert(key.end(), keys.begin(), keys.end());
  key.insert(key.end(), {site.location, what});
  key.insert(key.end(), details.begin(), details.end());
  std::vector<Accumulator> values = table.blank_row();
  for (size_t i = 0; i < values.size(); ++i) values[i].add(aggregates.at(i), 1);
  table.add(key, values, site.stack);
}

void CheckReports::add(const CheckSites& sites, std::span<const uint64_t> tallies,
                       std::span<const uint64_t> reports, bool is_final) {
  check_ = sites.check.check;
  for (uint32_t slot = 0; slot < abi::kReportSlots; ++slot) {
    const auto tally = slot_at<abi::Tally>(tallies, slot);
    PlacedReport report{slot_at<abi::Report>(reports, slot), 1};
    report.lowest = report.words[0];
    if (slot == abi::kSpareSlot && tally.count != 0) {
      gaps_.insert(fmt::format("{} has over {} different faults, and the later ones are not shown",
                               sites.table.kernel, abi::kSpareSlot));
    }
    if (report.key == 0 || (slot == abi::kSpareSlot && !is_final)) continue;
    // After a fault the tally is out of date.
    if (tally.key == report.key && tally.count != 0) {
      report.count = tally.count;
      report.lowest = std::min(report.lowest, ~tally.lowest);
    }
    add(sites, std::move(report));
  }
}

void CheckReports::add(const CheckSites& sites, PlacedReport report) {
  constexpr uint32_t kSiteMask = abi::kLoadedSite - 1;
  if (check_ == abi::Check::Nan) {
    if (report.tag >= abi::kNanTag)
      report.sites[0] = sites.at(report.tag >> abi::kNanSiteShift & kSiteMask);
    if (report.tag < abi::kNanTag || (report.tag & kSiteMask) != 0)
      report.sites[1] = sites.at(report.tag & kSiteMask);
  } else if (check_ == abi::Check::Bounds) {
    const PlacedSite& site = report.sites[0].emplace(sites.at(report.key >> abi::kStrayBits));
    // Atomics on 8 and 16 bits are made of a load and a swap of the word around them.
    if (report.stray() == abi::Stray::LastWord && swaps_words(sites)) return;
    if (report.stray() == abi::Stray::Unknown) {
      gaps_.insert(fmt::format("{} in {} accesses memory whose bounds are not known", site.location,
                               site.kernel));
      return;
    }
  } else if (report.key == abi::kUncheckedBlock) {
    gaps_.insert(sites.table.kernel + " had more blocks at once than could be checked for races");
    return;
  } else if (static_cast<uint32_t>(report.key) == 0 ||
             report.key >> 32 > sites.check.sites.size()) {
    gaps_.insert(sites.table.kernel + " wrote far outside its shared memory, which hides races");
    return;
  } else {
    report.sites = {sites.at(report.key), sites.at(report.key >> 32)};
    if (report.words[2] != static_cast<uint32_t>(report.key))
      std::swap(report.sites[0], report.sites[1]);
  }
  reports_.push_back(std::move(report));
}

void CheckReports::add_rows_to(RowTable& table, const Places& places) const {
  std::vector<CheckRow> rows;
  if (check_ == abi::Check::Nan) rows = nan_rows(reports_, places);
  if (check_ == abi::Check::Bounds) rows = bounds_rows(reports_, places);
  if (check_ == abi::Check::Races)
    std::ranges::transform(reports_, std::back_inserter(rows), race_row);
  for (const auto& [launch, row] : hangs_) rows.push_back(row);
  for (const CheckRow& row : rows) row.add_to(table);
}

std::string buffer_text(const abi::BufferNote& buffer, const Places& places) {
  std::string text = buffer.is_tensor != 0 ? "a tensor" : "an allocation";
  if (buffer.freed_at == 0) text += " of " + counted(buffer.bytes, "byte");
  for (const auto& [verb, number] :
       {std::pair("allocated", buffer.allocated_at), std::pair("freed", buffer.freed_at)}) {
    const std::string line = places.find(number).value_or(Place()).line();
    if (!line.empty()) text += fmt::format(", {} at {}", verb, line);
  }
  if (buffer.argument == abi::kNoArgument) return text;
  return fmt::format("argument {} ({})", buffer.argument, text);
}

}  // namespace ptxprobe::collector
