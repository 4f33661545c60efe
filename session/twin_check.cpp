#include "session/twin_check.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <stdexcept>

#include "injector/rewrite/twin_module.h"
#include "probes/histogram.h"
#include "recording/format/little_endian.h"
#include "recording/stored_spec.h"
#include "results/results.h"
#include "runtime/collector/captures.h"

namespace ptxprobe::session {
namespace {

using trace::require;

/// Of a shard or a slot. Far more than a spec can need, and few enough for 32-bit byte counts.
constexpr uint64_t kMaxCells = uint64_t{1} << 28;

void check_parameters(const injector::TwinInfo& twin) {
  const std::vector<uint32_t>& probes = twin.table.probes;
  require(std::ranges::adjacent_find(probes, std::greater_equal()) == probes.end(),
          "a twin's probes are out of order");
  require(twin.parameter_count <= twin.context_offset &&
              twin.context_offset <= injector::kMaxParameterBytes,
          "a twin has impossible parameters");
  for (const abi::TextTest& test : twin.needs.text_tests) {
    require(test.relation <= abi::TextRelation::IsMatchedBy && probes::is_placeholder(test.subject),
            "a test of `phase` is of no known kind");
  }
}

void check_counts(const abi::SiteTable& table, const probes::Spec& spec) {
  const abi::CellCounts& cells = table.cells;
  uint64_t slots = 0;
  for (const uint32_t probe : table.probes) {
    // Each of its groups may take a row for the same key.
    const uint64_t groups = std::ranges::count(table.groups, probe, &abi::Group::probe);
    slots +=
        std::min(std::bit_ceil(uint64_t{2} * spec.probes[probe].max_keys) * std::bit_ceil(groups),
                 uint64_t{2} * probes::kMostMaxKeys);
  }
  require(uint64_t{cells.integer_sums} + cells.float_sums + cells.maxima <= kMaxCells &&
              cells.slots <= slots && cells.slot_cells <= kMaxCells &&
              (cells.slots == 0 || cells.slot_cells != 0) && std::has_single_bit(cells.shards) &&
              cells.shards <= abi::kShards &&
              (cells.shards == abi::kShards || table.emitters.empty()),
          "a twin has an impossible number of counters");
  for (const auto* counters :
       {&table.event_counters, &table.overflow_counters, &table.unclosed_counters}) {
    for (const auto& [probe, cell] : *counters) {
      require(probe < spec.probes.size() && cell < cells.total(), "a probe's counter is missing");
    }
  }
}

void check_sharded_row(const abi::CellCounts& cells) {
  const abi::ShardedRow& row = cells.sharded_row;
  if (!row.exists()) return;
  const uint64_t words = uint64_t{row.end} + 1 + row.key_words;
  require(std::has_single_bit(row.slots) && uint64_t{row.first_slot} + row.slots <= cells.slots &&
              words <= std::min(cells.slot_cells, abi::kRowShardWords) && row.integer_end != 0 &&
              row.integer_end <= row.float_end && row.float_end <= row.end &&
              row.overflow_cell < cells.integer_sums,
          "a twin's sharded row is not in its table");
}

void check_checks(const injector::TwinInfo& twin, const probes::Spec& spec) {
  const abi::SiteTable& table = twin.table;
  const abi::CheckNeeds& needs = twin.needs.checks;
  uint32_t all = 0;
  for (const abi::CheckTable& check : table.checks) {
    require(check.probe < spec.probes.size() &&
                spec.probes[check.probe].check == static_cast<probes::Check>(check.check),
            "a check is not its probe's");
    all |= 1U << static_cast<uint32_t>(check.check);
    for (const abi::CheckSite& site : check.sites) {
      require(site.site < table.sites.size() && site.loop <= check.sites.size() &&
                  site.inputs.size() <= std::size(abi::Origin().values),
              "a check's site is impossible");
      const int32_t chain = table.sites[site.site].chain;
      require(chain >= abi::kNoChain && chain < std::ssize(table.chains),
              "a site's lines are missing");
    }
  }
  require(needs.checks == all && table.cells.checks == table.checks.size() &&
              std::popcount(all) == std::ssize(table.checks) &&
              needs.extents.size() <= abi::CheckNeeds::kMostExtents,
          "a twin's checks are not what it needs");
}

bool is_possible_key(const abi::Capture& column) {
  const auto is_known = [](abi::WordType type) {
    return type >= abi::WordType::Bool && type <= abi::WordType::Phase;
  };
  return (column.is_list || column.words.size() <= 1) &&
         std::ranges::all_of(column.words, is_known);
}

void check_group(const abi::Group& group, const probes::Probe& probe,
                 const collector::ProbeShape& shape, const abi::CellCounts& counts) {
  size_t own_keys = group.key.size();
  for (const abi::Contribution& part : group.contributions) {
    if (!is_in_key(part.reduction)) continue;
    require(part.cell >= 0 && part.cell < std::ssize(group.key), "a row's value is missing");
    own_keys = std::min<size_t>(own_keys, part.cell);
  }
  require(own_keys == probe.by.size() && std::ranges::all_of(group.key, is_possible_key),
          "a row does not have its probe's key");
  const uint64_t key_words = collector::word_count(group.key);
  const auto has_cells = [&](uint64_t first, uint64_t count) {
    return key_words == 0 ? first + count <= counts.total()
                          : 1 + key_words + first + count <= counts.slot_cells;
  };
  require(has_cells(group.firings_cell, 1) &&
              (group.common_cell < 0 || has_cells(group.common_cell, 1)),
          "a row's counter is missing");
  for (const abi::Contribution& part : group.contributions) {
    require(part.aggregate < shape.aggregates.size() &&
                part.reduction == shape.aggregates[part.aggregate].reduction,
            "a row does not have its probe's aggregates");
    const bool is_histogram = part.reduction == abi::Reduction::Histogram;
    require(!is_histogram || (part.cell >= 0 &&
                              part.count == probes::bucket_count(probe.aggregates[part.aggregate])),
            "a histogram does not have its buckets");
    require(part.cell < 0 || is_in_key(part.reduction) ||
                has_cells(part.cell, is_histogram ? part.count : 1),
            "a row's counter is missing");
  }
}

}  // namespace

void check_twin(const injector::TwinInfo& twin, const probes::Spec& spec) try {
  const abi::SiteTable& table = twin.table;
  recording::check_sites(table, spec);
  check_parameters(twin);
  check_counts(table, spec);
  check_sharded_row(table.cells);
  check_checks(twin, spec);
  const std::vector<collector::ProbeShape> shapes = probe_shapes(spec);
  const auto check_chain = [&](int32_t chain) {
    require(chain >= abi::kNoChain && chain < std::ssize(table.chains),
            "a site's lines are missing");
  };
  for (const abi::Emitter& emitter : table.emitters) check_chain(emitter.site.chain);
  for (const abi::Group& group : table.groups) {
    check_chain(group.chain);
    require(group.probe < spec.probes.size(), "a row names a missing probe");
    check_group(group, spec.probes[group.probe], shapes[group.probe], table.cells);
  }
} catch (const trace::FormatError& error) {
  throw std::runtime_error(std::string("the manifest is malformed: ") + error.what());
}

}  // namespace ptxprobe::session
