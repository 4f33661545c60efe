// The rows of `out-of-bounds` and `races`.
#include <fmt/format.h>

#include "runtime/collector/checks/check_rows.h"
#include "support/text.h"

namespace ptxprobe::collector {
namespace {

using abi::CheckRole;
using abi::Stray;

bool only_reads(const PlacedSite& site) {
  return site.role == CheckRole::Read || site.role == CheckRole::AsyncRead;
}

std::string access_of(const PlacedSite& site) {
  return only_reads(site) ? "load" : site.role == CheckRole::Update ? "atomic" : "store";
}

std::string extent_text(const PlacedReport& report, const Places& places) {
  const PlacedSite& site = report.sites[0].value();
  const std::string bytes = counted(report.words[3], "byte");
  if (!site.name.empty()) return fmt::format("`{}` ({})", site.name, bytes);
  if (site.space == "shared") return fmt::format("the block's shared memory ({})", bytes);
  if (site.space == "local") return fmt::format("the thread's local variables ({})", bytes);
  if (report.buffer.begin == report.words[2]) return buffer_text(report.buffer, places);
  return report.words[3] != 0 ? "a buffer of " + bytes : "a buffer";
}

CheckRow bounds_row(const PlacedReport& report, const Places& places) {
  const PlacedSite& site = report.sites[0].value();
  const auto& [address, bytes, begin, size] = report.words;
  const bool is_global = site.space == "global";
  const Stray stray = report.stray();
  std::string fault;
  std::string where;
  abi::Value distance;
  if (stray == Stray::Wild) {
    fault = "no memory";
    where = fmt::format("is at {:#x}, where there is no memory", address);
  } else if (stray == Stray::Freed && is_global) {
    fault = "freed";
    where = "is in freed memory: " + extent_text(report, places);
  } else {
    const bool is_before = address < begin;
    const uint64_t off = is_before ? begin - address : address + bytes - (begin + size);
    distance = static_cast<int64_t>(off);
    fault = is_before ? "before" : "past";
    where =
        fmt::format("goes {} {} of {}", counted(off, "byte"),
                    is_before ? "before the start" : "past the end", extent_text(report, places));
  }
  abi::Value argument;
  if (is_global && stray != Stray::Wild && report.buffer.begin == begin &&
      report.buffer.argument != abi::kNoArgument)
    argument = int64_t{report.buffer.argument};
  return {
      site,
      {access_of(site), site.space, fault},
      fmt::format("this {}-byte {} {}", bytes, access_of(site), where),
      {argument, distance, report.launch, report.block, uint64_t{report.thread}},
      {report.count, report.time, is_global ? report.lowest : uint64_t{uint32_t(report.lowest)}}};
}

std::string actor_text(uint64_t warp, const PlacedSite& site) {
  const bool is_copy = site.role == CheckRole::AsyncRead || site.role == CheckRole::AsyncWrite;
  return fmt::format("{}warp {} {}", is_copy ? "an asynchronous copy of " : "", warp,
                     only_reads(site)                 ? "reads"
                     : site.role == CheckRole::Update ? "updates"
                                                      : "writes");
}

}  // namespace

std::vector<CheckRow> bounds_rows(std::span<const PlacedReport> reports, const Places& places) {
  // A pointer to the start of one buffer may be meant as the end of the one below. A kernel that
  // means it so reaches far into that one.
  std::set<std::pair<std::string, uint32_t>> ends;
  const auto pointer_of = [](const PlacedReport& report) {
    return std::pair(report.sites[0].value().kernel, report.buffer.argument);
  };
  for (const PlacedReport& report : reports) {
    if (report.stray() == Stray::FarBelow) ends.insert(pointer_of(report));
  }
  std::vector<CheckRow> rows;
  for (const PlacedReport& report : reports) {
    const bool is_below = report.stray() == Stray::NearBelow || report.stray() == Stray::FarBelow;
    if (!is_below || !ends.contains(pointer_of(report))) rows.push_back(bounds_row(report, places));
  }
  return rows;
}

CheckRow race_row(const PlacedReport& report) {
  std::pair<const PlacedSite*, uint64_t> first(&report.sites[0].value(), report.thread / 32);
  std::pair<const PlacedSite*, uint64_t> second(&report.sites[1].value(), report.words[1]);
  const auto order = [](const PlacedSite* site) {
    return std::pair(only_reads(*site), site->site);
  };
  if (order(second.first) < order(first.first)) std::swap(first, second);
  const PlacedSite& other = *second.first;
  return {*first.first,
          {other.file, static_cast<int64_t>(other.line), access_of(other)},
          fmt::format("{} shared memory that {} at {}, with no barrier between",
                      actor_text(first.second, *first.first), actor_text(second.second, other),
                      other.location),
          {other.location, report.words[0], report.launch, report.block},
          {report.count, report.time}};
}

}  // namespace ptxprobe::collector
