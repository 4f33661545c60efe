#include "report/prometheus/measured_metrics.h"

#include <fmt/format.h>

#include <ranges>

#include "results/verdict/kernel_profile.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kMostKernels = 100;  ///< Of each device.

constexpr Family kSensor{"sensor", Family::Type::Gauge,
                         "The latest reading of a device's power, clocks, temperature or links."};
constexpr Family kPaging{"unified_memory", Family::Type::Counter,
                         "Bytes, faults and nanoseconds of the allocations from one line."};
constexpr Family kStalls{"stall_samples", Family::Type::Counter, "A kernel's samples, by reason."};
constexpr Family kCounter{"hardware_reading", Family::Type::Gauge,
                          "A hardware counter's value for one launch of a kernel."};
constexpr Family kOmittedKernels{"omitted_kernels", Family::Type::Gauge,
                                 "The least sampled kernels, whose measurements are not served."};

void add_named(Exposition& out, const Family& family, const std::string& labels, const char* name,
               const NamedNumbers& numbers) {
  for (const auto& [own, number] : numbers)
    out.add(family, labels + ',' + label(name, own), number);
}

void add_device_metrics(Exposition& out, const Measured::value_type& entry) {
  const auto& [origin, device] = entry;
  const std::string labels = fmt::format(R"(pid="{}",device="{}")", origin.pid, origin.device);
  for (const auto& [name, readings] : device.sensors)
    out.add(kSensor, labels + ',' + label("name", name), readings.last);

  std::map<std::string, NamedNumbers> paging;
  for (const auto& [stack, numbers] : std::views::values(device.allocations)) {
    const Location location = location_in(stack);
    for (const auto& [name, number] : numbers)
      paging[location.is_known() ? location.text() : ""][name] += number;
  }
  for (const auto& [line, numbers] : paging)
    add_named(out, kPaging, labels + ',' + label("line", line), "name", numbers);

  const std::vector<KernelProfile> profiles = kernel_profiles({entry});
  for (const KernelProfile& profile : profiles | std::views::take(kMostKernels)) {
    const std::string own = labels + ',' + label("kernel", profile.kernel);
    add_named(out, kStalls, own, "reason", profile.reasons);
    add_named(out, kCounter, own, "name", profile.counters);
  }
  out.add(kOmittedKernels, labels, profiles.size() - std::min(profiles.size(), kMostKernels));
}

}  // namespace

void add_measured_metrics(Exposition& out, const Measured& measured) {
  for (const auto& entry : measured) add_device_metrics(out, entry);
}

}  // namespace ptxprobe::report
