// The hardware counters that have names of ours.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ptxprobe {

struct KnownCounter {
  std::string_view set;  ///< For --counters.
  std::string_view name;
  std::string_view metric;  ///< NVIDIA's name.

  /// Ours is then a fraction.
  bool is_percentage() const { return metric.find(".pct") != std::string_view::npos; }
};

std::span<const KnownCounter> known_counters();
/// By our name. Null if there is none.
const KnownCounter* find_counter(std::string_view name);

/// NVIDIA's names for a list of sets, our names and NVIDIA's, each once. Throws
/// std::runtime_error for anything else.
std::vector<std::string> metrics_of(const std::vector<std::string>& words);

}  // namespace ptxprobe
