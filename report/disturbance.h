// How much probes disturb a kernel: its registers, spills and occupancy, before and after.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/abi/footprint.h"

namespace ptxprobe::cli {

/// Of one twin, at one size of block.
struct Disturbance {
  std::string kernel;
  uint32_t spec = 0;
  abi::Spills spills;
  abi::Footprints footprints;

  bool operator==(const Disturbance&) const = default;
  auto members() { return std::tie(kernel, spec, spills, footprints); }
};

/// The share of a multiprocessor's warp slots that the launch's blocks can fill.
double occupancy(const abi::Footprints& launch, const abi::Footprint& footprint);

/// Code with no local memory has no spills, whoever assembled it.
std::optional<uint32_t> spill_bytes(uint32_t from_ptxas, const abi::Footprint& footprint);

/// Keeps `all` sorted, with each entry once, whichever processes and launches gave it.
void add_disturbance(std::vector<Disturbance>& all, Disturbance disturbance);

/// The summary's `kernels`: a JSON array.
std::string disturbances_json(const std::vector<Disturbance>& all);

/// The line that -v prints.
std::string describe(const Disturbance& disturbance);

/// If a launch had fewer blocks resident than it would have had unprobed.
std::optional<std::string> occupancy_warning(const Disturbance& disturbance);

}  // namespace ptxprobe::cli
