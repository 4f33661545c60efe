#include "report/disturbance.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/json_values.h"

namespace ptxprobe::cli {
namespace {

constexpr uint32_t kWarpThreads = 32;

std::string text_or(std::optional<uint32_t> number, const char* otherwise) {
  return number ? std::to_string(*number) : otherwise;
}

std::string side_json(const abi::Footprints& launch, const abi::Footprint& side, uint32_t spills) {
  return fmt::format(
      R"({{"registers":{},"spill_bytes":{},"local_bytes":{},"blocks_per_sm":{},"occupancy":{}}})",
      side.registers, text_or(spill_bytes(spills, side), "null"), side.local_bytes,
      side.blocks_per_sm, json_value(occupancy(launch, side)));
}

auto identity(const Disturbance& entry) {
  const abi::Footprints& launch = entry.footprints;
  return std::tie(entry.spec, entry.kernel, launch.block_threads, launch.warp_slots, launch.before,
                  launch.after, entry.spills);
}

}  // namespace

double occupancy(const abi::Footprints& launch, const abi::Footprint& footprint) {
  const uint64_t warps = (uint64_t{launch.block_threads} + kWarpThreads - 1) / kWarpThreads;
  return std::min(
      1.0, static_cast<double>(warps) * footprint.blocks_per_sm / std::max(launch.warp_slots, 1U));
}

std::optional<uint32_t> spill_bytes(uint32_t from_ptxas, const abi::Footprint& footprint) {
  if (from_ptxas != abi::Spills::kUnknown) return from_ptxas;
  return footprint.local_bytes == 0 ? std::optional(0U) : std::nullopt;
}

void add_disturbance(std::vector<Disturbance>& all, Disturbance disturbance) {
  const auto place = std::ranges::lower_bound(all, identity(disturbance), {}, identity);
  if (place != all.end() && identity(*place) == identity(disturbance)) {
    place->footprints.holds_blocks_back |= disturbance.footprints.holds_blocks_back;
  } else {
    all.insert(place, std::move(disturbance));
  }
}

std::string disturbances_json(const std::vector<Disturbance>& all) {
  std::string entries;
  for (const Disturbance& entry : all) {
    const abi::Footprints& launch = entry.footprints;
    entries +=
        fmt::format(R"({}{{"kernel":{},"spec":{},"block_threads":{},"before":{},"after":{}}})",
                    entries.empty() ? "" : ",", json_string(entry.kernel), entry.spec,
                    launch.block_threads, side_json(launch, launch.before, entry.spills.before),
                    side_json(launch, launch.after, entry.spills.after));
  }
  return '[' + entries + ']';
}

std::string describe(const Disturbance& disturbance) {
  const abi::Footprints& launch = disturbance.footprints;
  return fmt::format(
      "{}: registers {} -> {}, spills {} -> {} bytes, local memory {} -> {} bytes, occupancy "
      "{:.0f}% -> {:.0f}% with blocks of {} threads",
      disturbance.kernel, launch.before.registers, launch.after.registers,
      text_or(spill_bytes(disturbance.spills.before, launch.before), "?"),
      text_or(spill_bytes(disturbance.spills.after, launch.after), "?"), launch.before.local_bytes,
      launch.after.local_bytes, 100 * occupancy(launch, launch.before),
      100 * occupancy(launch, launch.after), launch.block_threads);
}

std::optional<std::string> occupancy_warning(const Disturbance& disturbance) {
  const abi::Footprints& launch = disturbance.footprints;
  if (launch.holds_blocks_back == 0) return std::nullopt;
  return fmt::format(
      "{}: with probes it has {} registers, not {}, and its occupancy falls from {:.0f}% to "
      "{:.0f}%, which may slow it; probe fewer sites, or aggregate instead of capturing",
      disturbance.kernel, launch.after.registers, launch.before.registers,
      100 * occupancy(launch, launch.before), 100 * occupancy(launch, launch.after));
}

}  // namespace ptxprobe::cli
