// Last events as text: for each launch, its warps by the site that they reached last.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "report/flight/flight_report.h"
#include "report/source_lines.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

using Warp = const std::pair<const WarpName, LastEvent>*;
using Warps = std::vector<Warp>;

constexpr size_t kMostLaunches = 8;
constexpr size_t kMostSites = 10;
constexpr size_t kMostWarps = 8;

bool is_nan(const abi::Value& value) {
  const double* number = std::get_if<double>(&value);
  return number != nullptr && std::isnan(*number);
}

/// The least and the greatest of some lanes' values. NaN counts as the greatest.
class Range {
 public:
  void add(const collector::CapturedValue& value) {
    for (const abi::Value& element : value.elements) {
      if (!ends_) ends_.emplace(element, element);
      auto& [least, greatest] = *ends_;
      if (is_nan(least) || element < least) least = element;
      if (is_nan(element) || greatest < element) greatest = element;
    }
  }

  std::string text(bool hex) const {
    if (!ends_) return "-";
    const std::string least = text_value(ends_->first, hex);
    const std::string greatest = text_value(ends_->second, hex);
    return least == greatest ? least : least + ".." + greatest;
  }

 private:
  std::optional<std::pair<abi::Value, abi::Value>> ends_;
};

/// One for each of the probe's captures.
std::vector<Range> ranges_of(const Warps& warps, size_t captures) {
  std::vector<Range> ranges(captures);
  for (const Warp warp : warps) {
    for (int rank = 0; rank < std::popcount(warp->second.lanes); ++rank) {
      const std::vector<collector::CapturedValue> fields = warp->second.fields(rank);
      for (size_t i = 0; i < captures; ++i) ranges[i].add(fields.at(i));
    }
  }
  return ranges;
}

/// The first warps, and a row for all of them in which a stray value shows even if its warp
/// doesn't.
std::string warp_table(const Warps& warps, const probes::Probe& probe) {
  const size_t captures = probe.captures.size();
  std::vector<std::string> blocks;
  std::vector<std::string> numbers;
  std::vector<std::string> lanes;
  std::vector<std::vector<Range>> rows;
  for (size_t i = 0; i < std::min(warps.size(), kMostWarps); ++i) {
    const auto& [name, event] = *warps[i];
    blocks.push_back(fmt::format("{},{},{}", name.block_x, name.block_y, name.block_z));
    numbers.push_back(std::to_string(name.warp));
    lanes.push_back(fmt::format("{:#010x}", event.lanes));
    rows.push_back(ranges_of({warps[i]}, captures));
  }
  if (warps.size() > kMostWarps) {
    blocks.emplace_back("all");
    numbers.emplace_back();
    lanes.emplace_back();
    rows.push_back(ranges_of(warps, captures));
  }
  TextTable table;
  table.add("block", std::move(blocks), TextTable::Align::Right);
  table.add("warp", std::move(numbers), TextTable::Align::Right);
  table.add("lanes", std::move(lanes), TextTable::Align::Right);
  for (size_t i = 0; i < captures; ++i) {
    const bool hex = reads_best_in_hex(probe.captures[i].expr);
    table.add(probe.captures[i].name,
              cells_of(rows, [&](const std::vector<Range>& row) { return row[i].text(hex); }),
              TextTable::Align::Left);
  }
  return table.render() + more_in_json(warps.size() - std::min(warps.size(), kMostWarps), "warp");
}

std::string site_text(const Warps& warps, const probes::Spec& spec, SourceLines& sources) {
  const abi::Site& site = warps.front()->second.source->emitter.site;
  const probes::Probe& probe = spec.probes.at(site.probe);
  std::vector<std::string> file = {site.file};
  shorten_paths(file);
  const std::string place = site.file.empty() ? fmt::format("PTX line {}", site.ptx_line)
                                              : fmt::format("{}:{}", file[0], site.line);
  const std::string source = sources.text(site.file, site.line);
  const std::string heading = fmt::format(
      "  {} at {} ({}, probe {}){}", counted(warps.size(), "warp"), place,
      site.opcode.empty() ? site.at : site.opcode, probe.name, source.empty() ? "" : ": " + source);
  return '\n' + harmless(heading) + '\n' + warp_table(warps, probe);
}

std::string launch_text(const Warps& warps, const probes::Spec& spec, bool is_partial,
                        SourceLines& sources) {
  std::map<std::pair<uint32_t, uint32_t>, Warps> by_site;
  for (const Warp warp : warps) {
    const abi::Site& site = warp->second.source->emitter.site;
    by_site[{site.id, site.probe}].push_back(warp);
  }
  // The odd ones out come first.
  std::multimap<size_t, const Warps*> by_size;
  for (const auto& [site, group] : by_site) by_size.emplace(group.size(), &group);

  const auto& [name, event] = *warps.front();
  std::string text =
      fmt::format("\n== Last events of {}, launch {} of process {}: {} {}\n",
                  harmless(event.source->kernel), name.launch, name.pid,
                  counted(warps.size(), "warp"), is_partial ? "still running" : "did not end");
  size_t shown = 0;
  for (auto group = by_size.begin(); group != by_size.end() && shown < kMostSites; ++group) {
    text += site_text(*group->second, spec, sources);
    ++shown;
  }
  return text + more_in_json(by_size.size() - shown, "site");
}

}  // namespace

std::string text_last_events(const UnfinishedWarps& unfinished, const probes::Spec& spec,
                             bool is_partial) {
  std::map<std::pair<uint32_t, uint64_t>, Warps> launches;
  for (const auto& warp : unfinished.warps) {
    launches[{warp.first.pid, warp.first.launch}].push_back(&warp);
  }
  SourceLines sources;
  std::string text;
  size_t shown = 0;
  for (auto each = launches.begin(); each != launches.end() && shown < kMostLaunches; ++each) {
    text += launch_text(each->second, spec, is_partial, sources);
    ++shown;
  }
  text += more_in_json(launches.size() - shown, "unfinished kernel");
  if (unfinished.omitted == 0) return text;
  return text + fmt::format("\nptxprobe: some warps may be left out: there was no room for {}\n",
                            counted(unfinished.omitted, "last event"));
}

}  // namespace ptxprobe::cli
