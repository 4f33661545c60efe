#include "report/html/heat_map.h"

#include <algorithm>
#include <bit>

#include "results/timeline.h"

namespace ptxprobe::report {
namespace {

using probes::Field;

constexpr unsigned kNameBits = 16;
static_assert(Names::kMost < 1U << kNameBits);

/// Only `access` tells which way a copy goes. For the rest the opcode does.
bool writes(const probes::Probe& probe, const abi::Emitter& emitter) {
  const std::optional<size_t> capture = find_capture(probe, Field::Access);
  if (capture && *capture < emitter.captures.size()) {
    const auto* access = std::get_if<std::string>(&emitter.captures[*capture].constant);
    if (access != nullptr) return *access != "read";
  }
  const std::string& opcode = emitter.site.opcode;
  if (opcode.starts_with("cp.")) return opcode.find(".global") < opcode.find(".shared");
  return opcode.starts_with("st") || opcode.starts_with("atom") || opcode.starts_with("red");
}

/// Whether the column is known, without a look at each lane, to stay within one bin.
bool in_one_bin(const collector::LaneWords& column, uint32_t count, unsigned shift) {
  if (column.raw != nullptr) return false;
  const bool is_short = column.step + UINT32_MAX <= uint64_t{2} * UINT32_MAX;  // Up or down.
  return is_short && (column.first ^ column.at(count - 1)) >> shift == 0;
}

}  // namespace

void HeatMap::Cell::operator+=(const Cell& more) {
  reads += more.reads;
  writes += more.writes;
  latest = std::max(latest, more.latest);
}

bool HeatMap::suits(const probes::Probe& probe) {
  return find_capture(probe, Field::Addr).has_value();
}

HeatMap::HeatMap(const probes::Probe& probe, collector::Origin origin,
                 const Allocations& allocations)
    : is_timed_(find_capture(probe, Field::Time).has_value()),
      origin_(std::move(origin)),
      allocations_(allocations) {}

HeatMap::Reader HeatMap::reader_for(const probes::Probe& probe,
                                    const collector::EmitterInfo& source) {
  const std::lock_guard lock(mutex_);
  return {.address = word_of(*source.emitter, find_capture(probe, Field::Addr)),
          .time = word_of(*source.emitter, find_capture(probe, Field::Time)),
          .writes = writes(probe, *source.emitter),
          .kernel = names_.number_of(source.table->kernel)};
}

uint64_t HeatMap::place_in_order(uint64_t launch) {
  Arrivals& arrivals = arrivals_[launch % arrivals_.size()];
  if (arrivals.launch != launch) arrivals = {.launch = launch};
  const uint64_t place = std::min<uint64_t>(launch, UINT32_MAX) << 32 | arrivals.records;
  if (arrivals.records != UINT32_MAX) ++arrivals.records;
  return place;
}

void HeatMap::take(const Reader& reader, const collector::Record& record) {
  const uint32_t count = std::popcount(record.lanes);
  const std::lock_guard lock(mutex_);
  if (!reader.address || (is_timed_ && !reader.time)) {
    not_drawn_ += count;
    return;
  }
  const collector::LaneWords& address = record.columns[*reader.address];
  const collector::LaneWords time =
      is_timed_ ? record.columns[*reader.time]
                : collector::LaneWords{.first = place_in_order(record.launch)};
  const uint64_t latest = record.launch << kNameBits | reader.kernel;
  const auto add = [&](uint32_t rank, uint64_t events) {
    Cell& cell = grid_.at(time.at(rank), address.at(rank));
    // One look for each cell and launch finds every allocation that is large enough to be seen.
    if (latest > cell.latest) note_allocation(address.at(rank), record.launch);
    cell += {reader.writes ? 0 : events, reader.writes ? events : 0, latest};
  };
  if (in_one_bin(address, count, grid_.y().shift()) && in_one_bin(time, count, grid_.x().shift())) {
    return add(0, count);
  }
  for (uint32_t rank = 0; rank < count; ++rank) add(rank, 1);
}

void HeatMap::note_allocation(uint64_t address, uint64_t launch) {
  if (allocations_.empty()) return;
  std::optional<Allocation> found = allocations_.find(origin_, address, launch);
  if (!found || (touched_.size() == kMostAllocations && !touched_.contains(found->number))) return;
  found->end_launch = 0;
  Allocation& touched = touched_.try_emplace(found->number, *found).first->second;
  touched.end_launch = std::max(touched.end_launch, launch + 1);
}

Json HeatMap::allocations_json() const {
  Json all = Json::array();
  for (const auto& [number, allocation] : touched_) {
    all.push_back(Json{{"number", number},
                       {"address", exact(allocation.address)},
                       {"bytes", exact(allocation.bytes)},
                       {"firstLaunch", allocation.first_launch},
                       {"endLaunch", allocation.end_launch},
                       {"phase", allocation.phase}});
  }
  return all;
}

Json HeatMap::json(uint32_t share) {
  const std::lock_guard lock(mutex_);
  grid_.limit_columns(std::max(kMostColumns / share, 2U));
  const std::vector<uint32_t> slots = grid_.y().in_order();
  Json starts = Json::array();
  for (const uint32_t row : slots) starts.push_back(exact(grid_.y().start(row)));
  Json columns = Json::array();
  Cell total;
  for (const uint32_t column : grid_.x().in_order()) {
    Json cells = Json::array();
    Cell sum;
    for (size_t row = 0; row < slots.size(); ++row) {
      const Cell cell = grid_.cell(column, slots[row]);
      if (cell.reads != 0 || cell.writes != 0)
        cells.insert(cells.end(), {row, cell.reads, cell.writes});
      sum += cell;
    }
    total += sum;
    columns.push_back(Json{{"start", exact(grid_.x().start(column))},
                           {"launch", sum.latest >> kNameBits},
                           {"kernel", sum.latest % (1U << kNameBits)},
                           {"cells", std::move(cells)}});
  }
  return {{"names", names_.json()},
          {"isTimed", is_timed_},
          {"columnShift", grid_.x().shift()},
          {"rowShift", grid_.y().shift()},
          {"rows", starts},
          {"columns", std::move(columns)},
          {"allocations", allocations_json()},
          {"reads", exact(total.reads)},
          {"writes", exact(total.writes)},
          {"notDrawn", not_drawn_}};
}

}  // namespace ptxprobe::report
