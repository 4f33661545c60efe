#include "results/disturbance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace ptxprobe {

Disturbance::Side Disturbance::side(bool is_probed) const {
  Side side{is_probed ? footprints.after : footprints.before};
  const uint32_t spilled = is_probed ? spills.after : spills.before;
  if (side.local_bytes == 0) side.spill_bytes = 0;
  if (spilled != abi::Spills::kUnknown) side.spill_bytes = spilled;
  const double warps = std::ceil(footprints.block_threads / 32.0);
  side.occupancy = std::min(1.0, warps * side.blocks_per_sm / std::max(footprints.warp_slots, 1U));
  return side;
}

std::string Disturbance::text() const {
  const auto spilled = [](const Side& code) {
    return code.spill_bytes ? std::to_string(*code.spill_bytes) : "?";
  };
  const Side before = side(false);
  const Side after = side(true);
  return fmt::format(
      "{}: registers {} -> {}, spills {} -> {} bytes, local memory {} -> {} bytes, occupancy "
      "{:.0f}% -> {:.0f}% with blocks of {} threads",
      kernel, before.registers, after.registers, spilled(before), spilled(after),
      before.local_bytes, after.local_bytes, 100 * before.occupancy, 100 * after.occupancy,
      footprints.block_threads);
}

std::optional<std::string> Disturbance::warning() const {
  if (footprints.holds_blocks_back == 0) return std::nullopt;
  return fmt::format(
      "{}: with probes it has {} registers, not {}, and its occupancy falls from {:.0f}% to "
      "{:.0f}%, which may slow it; probe fewer sites, or aggregate instead of capturing",
      kernel, footprints.after.registers, footprints.before.registers, 100 * side(false).occupancy,
      100 * side(true).occupancy);
}

}  // namespace ptxprobe
