#include "runtime/collector/totals.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>

#include "runtime/collector/captures.h"

namespace ptxprobe::collector {
namespace {

using abi::Reduction;
using abi::WordType;

std::span<const uint64_t> part_of(std::span<const uint64_t> cells, size_t first, size_t count) {
  if (first > cells.size() || count > cells.size() - first) {
    throw std::out_of_range("a site table names a missing counter");
  }
  return cells.subspan(first, count);
}

uint64_t cell_at(std::span<const uint64_t> cells, size_t index) {
  return part_of(cells, index, 1).front();
}

abi::Value value_of_cell(const abi::Contribution& contribution, uint64_t cell) {
  uint64_t bits = cell;
  if (is_extreme(contribution.reduction)) {
    if (contribution.type == WordType::Float && cell == 0) {
      return std::numeric_limits<double>::quiet_NaN();
    }
    bits = abi::bits_of_order_key(contribution.reduction == Reduction::Min ? ~cell : cell,
                                  contribution.type);
  }
  if (contribution.type == WordType::Float) return std::bit_cast<double>(bits);
  if (contribution.type == WordType::Signed) return static_cast<int64_t>(bits);
  return bits;
}

void contribute(Accumulator& accumulator, const abi::Contribution& contribution,
                std::span<const uint64_t> cells, uint64_t firings) {
  if (contribution.reduction == Reduction::Histogram) {
    const auto buckets = part_of(cells, contribution.cell, contribution.count);
    for (uint32_t i = 0; i < buckets.size(); ++i) accumulator.add_to_bucket(i, buckets[i]);
    return;
  }
  if (contribution.cell < 0) {
    accumulator.add(contribution.constant, firings);
  } else {
    accumulator.add(value_of_cell(contribution, cell_at(cells, contribution.cell)), 1);
  }
  accumulator.add_to_divisor(firings * contribution.count);
}

/// Whether a word is zero exactly where the tag says so.
bool is_whole_key(uint64_t tag, std::span<const uint64_t> words) {
  uint64_t zeros = tag >> 32;
  for (const uint64_t word : words) {
    if ((word == 0) != ((zeros & 1) != 0)) return false;
    zeros >>= 1;
  }
  return zeros == 0;
}

}  // namespace

Totals::Totals(const std::vector<ProbeShape>& probes, std::shared_ptr<const Places> places)
    : probes_(probes),
      tables_(probes.begin(), probes.end()),
      counts_(probes.size()),
      checks_(probes.size()),
      places_(std::move(places)) {}

uint64_t Totals::add(const abi::SiteTable& table, std::span<const uint64_t> cells,
                     const PhasePaths& phases, const Attribution& attribution, bool is_final) {
  const Source source{table, phases, attribution};
  const auto count = [&](const std::vector<abi::ProbeCounter>& counters,
                         uint64_t ProbeCounts::* member) {
    for (const auto& [probe, cell] : counters) counts_.at(probe).*member += cell_at(cells, cell);
  };
  count(table.event_counters, &ProbeCounts::events);
  count(table.overflow_counters, &ProbeCounts::overflow);
  count(table.unclosed_counters, &ProbeCounts::unclosed);
  for (const abi::Group& group : table.groups) {
    if (word_count(group.key) == 0) add_row(source, group, {}, cells);
  }
  for (size_t i = 0; i < table.checks.size(); ++i) {
    const auto own = [&](uint64_t first, size_t slot_bytes) {
      const size_t size = abi::kReportSlots * slot_bytes / sizeof(uint64_t);
      return part_of(cells, first + i * size, size);
    };
    checks_.at(table.checks[i].probe)
        .add({table, table.checks[i], attribution},
             own(table.cells.first_host_tally(), sizeof(abi::Tally)),
             own(table.cells.first_report(), sizeof(abi::Report)), is_final);
  }
  uint64_t damaged = 0;
  const size_t slot_cells = table.cells.slot_cells;
  for (size_t slot = 0; slot < table.cells.slots; ++slot) {
    if (!add_slot(source, part_of(cells, table.cells.total() + slot * slot_cells, slot_cells))) {
      ++damaged;
    }
  }
  return damaged;
}

bool Totals::add_slot(const Source& source, std::span<const uint64_t> slot) {
  const abi::SiteTable& table = source.table;
  const uint64_t tag = cell_at(slot, 0);
  if (tag == 0) return true;
  const uint32_t index = static_cast<uint32_t>(tag) - 1;
  if (index >= table.groups.size()) return false;
  const abi::Group& group = table.groups[index];
  const auto key = part_of(slot, 1, word_count(group.key));
  const auto cells = slot.subspan(1 + key.size());
  if (key.empty()) return false;
  if (!is_whole_key(tag, key)) return cell_at(cells, group.firings_cell) == 0;
  uint64_t phase_word = 0;
  for (const uint32_t column : phase_columns(group.key)) {
    phase_word = std::max(phase_word, key[column]);
  }
  add_row(source, group, key, cells, source.phases.find(phase_word));
  return true;
}

void Totals::add_row(const Source& source, const abi::Group& group, std::span<const uint64_t> key,
                     std::span<const uint64_t> cells, std::string_view phase) {
  const uint64_t firings = cell_at(cells, group.firings_cell) +
                           (group.common_cell < 0 ? 0 : cell_at(cells, group.common_cell));
  if (firings == 0) return;
  RowTable& table = tables_.at(group.probe);
  std::vector<Accumulator> accumulators = table.blank_row();
  const abi::Stack stack = source.attribution.stack_at(source.table, group.chain, group.opcode);
  std::vector<abi::Value> values = read_key(group.key, key, phase);
  const std::vector<Shown>& shown = probes_[group.probe].keys;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_placed = i < shown.size() && group.chain != abi::kNoChain;
    values[i] =
        source.attribution.fill(std::move(values[i]), is_placed ? shown[i] : Shown::Other, stack);
  }
  size_t own_keys = values.size();
  for (const abi::Contribution& contribution : group.contributions) {
    Accumulator& accumulator = accumulators.at(contribution.aggregate);
    if (is_in_key(contribution.reduction)) {
      accumulator.add(values.at(contribution.cell), firings);
      own_keys = std::min<size_t>(own_keys, contribution.cell);
    } else {
      contribute(accumulator, contribution, cells, firings);
    }
  }
  values.resize(own_keys);
  table.add(values, accumulators, stack);
}

}  // namespace ptxprobe::collector
