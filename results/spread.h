// How an aggregate differs between devices and processes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "results/results.h"

namespace ptxprobe {

/// One aggregate of one row.
struct Spread {
  size_t aggregate = 0;       ///< Index in the probe.
  std::vector<Value> values;  ///< As in ProbeResults::shares.
  // Of the values that are not null. Each is nothing if there are none.
  std::optional<double> mean;
  std::optional<double> stddev;  ///< Of the population.
  std::optional<double> cv;      ///< stddev / |mean|. Nothing for a mean of 0.
};

/// Sets its mean, deviation and CV from its values.
void add_statistics(Spread& spread);

/// One for each aggregate of `row` but histograms. None with fewer than two shares, or if the
/// probe's key has `pid` or `device` and so tells them apart itself.
std::vector<Spread> spreads_of(const ProbeResults& result, const collector::Row& row);

/// A short name for each share, from what differs between them: "node1 pid 7", "GPU 1".
std::vector<std::string> share_names(const std::vector<collector::Share>& shares);

}  // namespace ptxprobe
