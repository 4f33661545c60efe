// Last events for people: for each launch, its warps by the site that they reached last.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "results/cell_text.h"
#include "results/probe_tables.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

using Warps = std::vector<const std::pair<const WarpId, LastEvent>*>;

constexpr size_t kMostLaunches = 8;
constexpr size_t kMostSites = 10;
constexpr size_t kMostWarps = 8;

/// For each capture, the least and the greatest of the warps' values, as "1..9". NaN is greatest.
void add_ranges(const Warps& warps, const probes::Probe& probe, std::vector<Value>& cells) {
  std::vector<std::optional<std::pair<Value, Value>>> ranges(probe.captures.size());
  for (const auto* warp : warps) {
    for (int rank = 0; rank < std::popcount(warp->second.lanes); ++rank) {
      const std::vector<collector::CapturedValue> fields = warp->second.fields(rank);
      for (size_t i = 0; i < ranges.size(); ++i) {
        for (const Value& element : fields.at(i).elements) {
          auto& [least, most] = ranges[i] ? *ranges[i] : ranges[i].emplace(element, element);
          least = std::min(least, element, collector::value_less);
          most = std::max(most, element, collector::value_less);
        }
      }
    }
  }
  for (size_t i = 0; i < ranges.size(); ++i) {
    const bool hex = column_of(probe.captures[i]).unit == Unit::Hex;
    const std::string least = value_text(ranges[i] ? ranges[i]->first : Value(), hex);
    const std::string most = value_text(ranges[i] ? ranges[i]->second : Value(), hex);
    cells.emplace_back(least == most ? least : least + ".." + most);
  }
}

/// The first warps, and a row for all of them, in which a stray value shows even if its warp
/// doesn't.
Table site_table(const Warps& warps, const SpecResults& spec) {
  const auto& [kernel, emitter] = *warps.front()->second.source;
  const abi::Site& site = emitter.site;
  const probes::Probe& probe = *spec.probes.at(site.probe).probe;
  const Location location = Location::of(kernel, site);
  Table table{.caption = fmt::format("{} at {} ({}, probe {})", counted(warps.size(), "warp"),
                                     base_name(location.text()),
                                     site.opcode.empty() ? site.at : site.opcode, probe.name),
              .columns = {{"", "block"}, {"", "warp"}, {"", "lanes"}}};
  for (const probes::NamedExpr& capture : probe.captures) {
    table.columns.push_back({"", capture.name, Unit::Text});
  }
  for (const auto* warp : warps | std::views::take(kMostWarps)) {
    const auto& [id, event] = *warp;
    table.rows.push_back(
        {{id.block_text(), to_value(id.warp), fmt::format("{:#010x}", event.lanes)}, location});
    add_ranges({warp}, probe, table.rows.back().cells);
  }
  if (warps.size() > kMostWarps) {
    table.rows.push_back({{"all", "", ""}, location});
    add_ranges(warps, probe, table.rows.back().cells);
    table.notes = {more_in_json(warps.size() - kMostWarps, "warp")};
  }
  return table;
}

void add_launch(const Warps& warps, const SpecResults& spec, std::vector<Table>& tables) {
  std::map<std::pair<uint32_t, uint32_t>, Warps> by_site;
  for (const auto* warp : warps) {
    const abi::Site& site = warp->second.source->emitter.site;
    by_site[{site.id, site.probe}].push_back(warp);
  }
  std::multimap<size_t, const Warps*> by_size;  // The odd ones out come first.
  for (const auto& [site, group] : by_site) by_size.emplace(group.size(), &group);

  const size_t first = tables.size();
  for (const auto& [size, group] : by_size | std::views::take(kMostSites)) {
    tables.push_back(site_table(*group, spec));
  }
  const auto& [id, event] = *warps.front();
  tables[first].title =
      fmt::format("Last events of {}, launch {} of process {}: {} {}",
                  short_kernel_name(event.source->kernel), id.launch, id.pid,
                  counted(warps.size(), "warp"), spec.is_partial ? "still running" : "did not end");
  if (by_size.size() > kMostSites) {
    tables.back().notes.push_back(more_in_json(by_size.size() - kMostSites, "site"));
  }
}

}  // namespace

std::vector<Table> last_event_tables(const SpecResults& spec) {
  std::map<std::pair<uint32_t, uint64_t>, Warps> launches;
  for (const auto& warp : spec.unfinished.warps) {
    launches[{warp.first.pid, warp.first.launch}].push_back(&warp);
  }
  std::vector<Table> tables;
  for (const auto& [launch, warps] : launches | std::views::take(kMostLaunches)) {
    add_launch(warps, spec, tables);
  }
  if (launches.size() > kMostLaunches) {
    tables.back().notes.push_back(
        more_in_json(launches.size() - kMostLaunches, "unfinished kernel"));
  }
  if (spec.unfinished.omitted != 0) {
    if (tables.empty()) tables.push_back({.title = "Last events"});
    tables.back().notes.push_back("Some warps may be left out: there was no room for " +
                                  counted(spec.unfinished.omitted, "last event"));
  }
  return tables;
}

}  // namespace ptxprobe
