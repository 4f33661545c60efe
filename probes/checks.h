// The checks that a probe can name in place of `at`. ptxprobe writes their code itself, and each
// fills a table of fixed columns for the probe's `report`.
#pragma once

#include <span>
#include <string_view>

namespace ptxprobe::probes {

/// As abi::Check.
enum class Check { Nan, Bounds, Races, Hang };

struct CheckColumn {
  std::string_view name;
  std::string_view example;  ///< An expression of its type; an aggregator, for an aggregate.
};

/// All tables begin with the keys `kernel`, `file` and `line`. The first aggregate is a count, and
/// the second is least for the earliest firing.
struct CheckInfo {
  Check check;
  std::string_view name;
  std::string_view help;
  std::span<const CheckColumn> keys;  ///< Those that also tell rows apart.
  /// Keys that describe a row's earliest firing. `location` comes before them.
  std::span<const CheckColumn> details;
  std::span<const CheckColumn> aggregates;

  /// The index of `location`, which is also the number of keys that tell rows apart.
  size_t location_key() const { return 3 + keys.size(); }
};

std::span<const CheckInfo> checks();
const CheckInfo& info(Check check);

}  // namespace ptxprobe::probes
