#include "report/text_histogram.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/histogram.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

constexpr double kLongestBar = 40;

std::string bound_text(const abi::Value& bound) {
  const auto* real = std::get_if<double>(&bound);
  // Fewer digits than a double has: three steps of 0.1 are 0.3.
  return real != nullptr ? fmt::format("{:.12g}", *real) : text_value(bound, false);
}

std::string range_text(const probes::BucketBounds& bounds) {
  const std::string min = bound_text(bounds.min);
  const std::string max = bound_text(bounds.max);
  const auto* excluded = std::get_if<double>(&bounds.max);
  if (excluded != nullptr && std::isnan(*excluded)) return "nan";
  if (std::holds_alternative<std::monostate>(bounds.max)) return ">= " + min;
  if (std::holds_alternative<std::monostate>(bounds.min)) {
    return (excluded != nullptr ? "< " : "<= ") + max;
  }
  if (excluded != nullptr) return fmt::format("[{}, {})", min, max);
  return min == max ? min : min + ".." + max;
}

}  // namespace

std::string histogram_bars(const probes::Aggregate& histogram, const collector::Buckets& buckets,
                           const std::string& indent) {
  uint64_t most = 0;
  size_t range_width = 3;
  for (const auto& [bucket, count] : buckets) {
    most = std::max(most, count);
    range_width = std::max(range_width, range_text(bucket_bounds(histogram, bucket)).size());
  }
  std::string out;
  for (const auto& [bucket, count] : buckets) {
    if (!out.empty() && !buckets.contains(bucket - 1)) {
      out += fmt::format("{}{:>{}}\n", indent, "...", range_width);
    }
    const double share = static_cast<double>(count) / static_cast<double>(most);
    out +=
        fmt::format("{}{:>{}}  {:>{}}  {}\n", indent, range_text(bucket_bounds(histogram, bucket)),
                    range_width, count, std::to_string(most).size(),
                    std::string(static_cast<size_t>(std::ceil(share * kLongestBar)), '#'));
  }
  return out;
}

}  // namespace ptxprobe::cli
