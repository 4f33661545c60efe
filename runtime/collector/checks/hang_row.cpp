// The row of `hang` for one launch.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/collector/checks/check_rows.h"

namespace ptxprobe::collector {
namespace {

using abi::CheckRole;

constexpr size_t kMostKindsOfBlocks = 3;

/// "warp 3", or "warps 0-2, 5".
std::string numbered(const std::string& noun, const std::set<uint32_t>& numbers) {
  constexpr size_t kMostRuns = 6;
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end(); ++first) {
    if (runs.size() == kMostRuns) {
      runs.back() += fmt::format(" and {} more", std::distance(first, numbers.end()));
      break;
    }
    const uint32_t begin = *first;
    while (numbers.contains(*first + 1)) ++first;
    runs.push_back(begin == *first ? std::to_string(begin) : fmt::format("{}-{}", begin, *first));
  }
  return fmt::format("{}{} {}", noun, numbers.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

/// A warp that keeps passing barriers or inner loops is held by the loop around them.
uint32_t site_of(const abi::WarpState& warp, const abi::CheckTable& check) {
  if (warp.site == 0) return 0;
  const abi::CheckSite& site = check.sites.at(warp.site - 1);
  return warp.seen != 0 && site.loop != 0 && site.role != CheckRole::Mbarrier ? site.loop
                                                                              : warp.site;
}

/// Those at a barrier mostly wait for those that are elsewhere.
int blame_of(CheckRole role) {
  return role == CheckRole::Loop ? 2 : role == CheckRole::Mbarrier ? 1 : 0;
}

}  // namespace

CheckRow hang_row(const CheckSites& sites, const abi::LongLaunch& launch) {
  std::map<uint32_t, PlacedSite> placed;
  std::map<uint32_t, uint64_t> warps_at;
  std::map<uint32_t, std::map<std::string, std::set<uint32_t>>> blocks;
  for (const abi::WarpState& warp : launch.warps) {
    std::string state = "in the kernel's first instructions";
    if (const uint32_t number = site_of(warp, sites.check)) {
      if (warps_at[number]++ == 0) placed[number] = sites.at(number);
      const PlacedSite& site = placed[number];
      state = site.role == CheckRole::Loop ? "in the loop at " + site.location
                                           : fmt::format("at {} ({})", site.name, site.location);
    }
    blocks[warp.block][state].insert(warp.warp % (1 << 16));
  }

  std::vector<std::pair<std::string, std::set<uint32_t>>> kinds;
  const uint32_t block_warps = ((launch.warps.front().warp >> 16) + 31) / 32;
  for (const auto& [block, states] : blocks) {
    std::set<uint32_t> gone;
    for (uint32_t warp = 0; warp < block_warps; ++warp) gone.insert(warp);
    std::vector<std::string> parts;
    for (const auto& [state, warps] : states) {
      parts.push_back(fmt::format("{} {} {}", numbered("warp", warps),
                                  warps.size() == 1 ? "is" : "are", state));
      for (const uint32_t warp : warps) gone.erase(warp);
    }
    if (!gone.empty())
      parts.push_back(numbered("warp", gone) + (gone.size() == 1 ? " has" : " have") + " exited");
    const std::string text = fmt::format("{}", fmt::join(parts, "; "));
    auto kind = std::ranges::find(kinds, text, [](const auto& own) { return own.first; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {text, {}});
    kind->second.insert(block);
  }
  // The odd block out is the likely cause.
  std::ranges::stable_sort(kinds, {}, [](const auto& own) { return own.second.size(); });
  std::string what =
      fmt::format("launch {} has made no progress for {:.1f} s", launch.launch, launch.seconds);
  for (size_t i = 0; i < std::min(kinds.size(), kMostKindsOfBlocks); ++i)
    what += fmt::format(". In {}, {}", numbered("block", kinds[i].second), kinds[i].first);
  if (kinds.size() > kMostKindsOfBlocks) what += ". Other blocks wait in other ways";

  const auto worst = std::ranges::max_element(placed, {}, [&](const auto& entry) {
    return std::pair(blame_of(entry.second.role), ~warps_at[entry.first]);
  });
  const PlacedSite site = worst != placed.end() ? worst->second : sites.at(1);
  return {site,
          {site.role == CheckRole::Loop       ? "loop"
           : site.role == CheckRole::Mbarrier ? "mbarrier"
                                              : "barrier"},
          what,
          {launch.launch},
          {uint64_t{1}, launch.launch, uint64_t{launch.warps.size()}, launch.seconds}};
}

}  // namespace ptxprobe::collector
