#include "results/spread.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace ptxprobe {
namespace {

bool names_the_origin(const probes::NamedExpr& key) {
  return is_field(key.expr, probes::Field::Pid) || is_field(key.expr, probes::Field::Device);
}

}  // namespace

void add_statistics(Spread& spread) {
  std::vector<long double> numbers;
  for (const Value& value : spread.values) {
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_arithmetic_v<T>) numbers.push_back(held);
        },
        value);
  }
  if (numbers.empty()) return;
  // Measured from the first, so that equal values give exactly no deviation.
  const long double base = std::isfinite(numbers.front()) ? numbers.front() : 0;
  long double sum = 0;
  for (const long double number : numbers) sum += number - base;
  const long double mean = base + sum / numbers.size();
  long double squares = 0;
  for (const long double number : numbers) squares += (number - mean) * (number - mean);
  const long double stddev = std::sqrt(squares / numbers.size());
  spread.mean = static_cast<double>(mean);
  spread.stddev = static_cast<double>(stddev);
  if (mean != 0) spread.cv = static_cast<double>(stddev / std::abs(mean));
}

std::vector<Spread> spreads_of(const ProbeResults& result, const collector::Row& row) {
  const probes::Probe& probe = *result.probe;
  std::vector<Spread> spreads;
  if (result.shares.size() < 2 || std::ranges::any_of(probe.by, names_the_origin)) return spreads;
  for (size_t i = 0; i < probe.aggregates.size(); ++i) {
    if (is_histogram(probe.aggregates[i])) continue;
    Spread& spread = spreads.emplace_back(Spread{.aggregate = i});
    spread.values.reserve(result.shares.size());
    for (const collector::Share& share : result.shares) {
      spread.values.push_back(share.table.value(row.key, i));
    }
    add_statistics(spread);
  }
  return spreads;
}

std::vector<std::string> share_names(const std::vector<collector::Share>& shares) {
  std::set<std::string> hosts;
  std::set<std::pair<std::string, uint32_t>> processes;
  std::set<uint32_t> devices;
  for (const collector::Share& share : shares) {
    hosts.insert(share.origin.host);
    processes.emplace(share.origin.host, share.origin.pid);
    devices.insert(share.origin.device);
  }
  std::vector<std::string> names;
  for (const collector::Share& share : shares) {
    std::string& name = names.emplace_back();
    const auto add = [&](const std::string& part) {
      name += (name.empty() || part.empty() ? "" : " ") + part;
    };
    if (hosts.size() > 1) add(share.origin.host);
    if (processes.size() > hosts.size() || (name.empty() && processes.size() > 1)) {
      add("pid " + std::to_string(share.origin.pid));
    }
    if (devices.size() > 1 || name.empty()) add("GPU " + std::to_string(share.origin.device));
  }
  return names;
}

}  // namespace ptxprobe
