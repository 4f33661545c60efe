#include "results/verdict/rule_rows.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

#include "results/probe_tables.h"
#include "results/verdict/counters.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

/// NVIDIA's names.
constexpr std::array kStallReasons = {"barrier",
                                      "branch_resolving",
                                      "dispatch_stall",
                                      "drain",
                                      "gmma",
                                      "imc_miss",
                                      "lg_throttle",
                                      "long_scoreboard",
                                      "membar",
                                      "math_pipe_throttle",
                                      "mio_throttle",
                                      "misc",
                                      "no_instructions",
                                      "not_selected",
                                      "selected",
                                      "short_scoreboard",
                                      "sleeping",
                                      "tex_throttle",
                                      "wait",
                                      "warpgroup_arrive"};

/// Where NVML does not say: that of PCIe 4.0 x16.
constexpr double kUsualLinkRate = 25e9;

RuleRow row_at(const Location& location, const abi::Stack& stack) {
  RuleRow row{location, stack};
  row.values["location"] = location.is_known() ? base_name(location.text()) : "an unknown line";
  return row;
}

void add_numbers(RuleRow& row, const NamedNumbers& numbers) {
  for (const auto& [name, number] : numbers) row.values[name] = number;
}

void add_to(RuleRow& row, const std::string& name, double more) {
  std::get<double>(row.values.try_emplace(name, 0.0).first->second) += more;
}

template <class Key>
std::vector<RuleRow> rows_of(std::map<Key, RuleRow>& by_key) {
  const auto rows = std::views::values(by_key);
  return {std::make_move_iterator(rows.begin()), std::make_move_iterator(rows.end())};
}

}  // namespace

RuleColumns columns_of(RuleSubject subject) {
  switch (subject) {
    case RuleSubject::Call:
      return {{"location", "kind"},
              {"calls", "gpu_ns", "host_ns", "idle_ns", "lost_overlap_ns", "bytes",
               "link_bytes_per_second"}};
    case RuleSubject::Allocation:
      return {{"location"},
              {"bytes", "bytes_to_device", "bytes_to_host", "bytes_between_devices", "gpu_faults",
               "cpu_faults", "gpu_fault_ns", "to_host_ns"}};
    case RuleSubject::Device:
      return {
          {"device"},
          {"gpu_ns", "idle_ns", "power_w", "temperature_c", "sm_clock_mhz", "max_sm_clock_mhz",
           "memory_clock_mhz", "throttled", "link_bytes_per_second", "pcie_tx_bytes_per_second",
           "pcie_rx_bytes_per_second", "nvlink_tx_bytes_per_second", "nvlink_rx_bytes_per_second"}};
    case RuleSubject::Kernel:
    case RuleSubject::Line: break;
  }
  RuleColumns columns{{"location", "kernel", "bound", "occupancy_limit"},
                      {"launches", "gpu_ns", "samples", "memory_use", "compute_use",
                       "possible_occupancy", "registers", "local_bytes", "shared_bytes",
                       "block_threads", "grid_blocks", "blocks_per_sm", "sms"}};
  for (const KnownCounter& counter : known_counters()) columns.numbers.emplace_back(counter.name);
  for (const std::string reason : kStallReasons) columns.numbers.push_back("stall_" + reason);
  if (subject == RuleSubject::Line) columns.numbers.emplace_back("line_share");
  return columns;
}

RuleRow kernel_row(const KernelProfile& profile) {
  const auto [location, stack] = profile.main_place();
  RuleRow row = row_at(location, stack);
  add_numbers(row, profile.counters);
  add_numbers(row, profile.needs);
  row.values.insert({{"kernel", profile.kernel},
                     {"bound", text_or_null(profile.bound())},
                     {"occupancy_limit", text_or_null(profile.occupancy_limit())},
                     {"launches", static_cast<double>(profile.launches)},
                     {"gpu_ns", to_value(profile.gpu_time)},
                     {"samples", profile.samples},
                     {"memory_use", to_value(profile.memory_use())},
                     {"compute_use", to_value(profile.compute_use())},
                     {"possible_occupancy", to_value(profile.possible_occupancy())}});
  for (const std::string reason : kStallReasons) {
    if (profile.samples > 0) row.values["stall_" + reason] = profile.stall_share(reason);
  }
  return row;
}

std::vector<RuleRow> line_rows(const KernelProfile& profile, const ProbeResults* probe) {
  const RuleRow kernel = kernel_row(profile);
  std::map<Location, RuleRow> rows;
  const auto row_of = [&](const Location& location, const abi::Stack& stack) -> RuleRow& {
    const auto [entry, is_new] = rows.try_emplace(location, row_at(location, stack));
    if (!is_new) return entry->second;
    entry->second.values.insert(kernel.values.begin(), kernel.values.end());
    if (const auto line = profile.lines.find(location); line != profile.lines.end())
      entry->second.values["line_share"] = line->second.samples / profile.samples;
    return entry->second;
  };
  if (probe == nullptr) {
    for (const auto& [location, line] : profile.lines) row_of(location, line.stack);
    return rows_of(rows);
  }
  for (const collector::Row& own : probe->rows) {
    const Location location = location_of(*probe->probe, own);
    if (location.kernel != profile.kernel) continue;
    RuleRow& row = row_of(location, own.parts.empty() ? nullptr : own.parts.front().stack);
    for (size_t i = 0; i < own.values.size(); ++i) {
      const probes::Aggregate& aggregate = probe->probe->aggregates[i];
      const std::optional<double> number = as_real(own.values[i]);
      if (!number) continue;
      Value& cell = row.values[aggregate.name];
      const std::optional<double> before = as_real(cell);
      using enum probes::AggregateKind;
      cell = !before                                            ? *number
             : aggregate.kind == Count || aggregate.kind == Sum ? *before + *number
             : aggregate.kind == Min                            ? std::min(*before, *number)
                                                                : std::max(*before, *number);
    }
  }
  return rows_of(rows);
}

std::vector<RuleRow> call_rows(const Measured& measured) {
  std::map<std::pair<Location, std::string>, RuleRow> rows;
  std::map<const RuleRow*, uint64_t> longest;  // Of the stacks that each row has.
  for (const DeviceEvidence& device : std::views::values(measured)) {
    const auto link = device.sensors.find("link_bytes_per_second");
    for (const auto& [key, call] : device.calls) {
      const std::string kind(key.is_pageable ? "pageable_copy" : name_of(key.kind));
      const Location location = location_in(call.stack);
      RuleRow& row = rows.try_emplace({location, kind}, row_at(location, call.stack)).first->second;
      if (call.gpu_time + call.idle_time > longest[&row])
        std::tie(longest[&row], row.stack) = std::pair(call.gpu_time + call.idle_time, call.stack);
      row.values["kind"] = kind;
      row.values["link_bytes_per_second"] =
          link != device.sensors.end() ? link->second.last : kUsualLinkRate;
      add_to(row, "calls", static_cast<double>(call.calls));
      add_to(row, "bytes", static_cast<double>(call.bytes));
      add_to(row, "gpu_ns", call.for_all(&CallEvidence::gpu_time));
      add_to(row, "host_ns", call.for_all(&CallEvidence::host_time));
      add_to(row, "idle_ns", static_cast<double>(call.idle_time));
      add_to(row, "lost_overlap_ns", static_cast<double>(call.lost_overlap));
    }
  }
  return rows_of(rows);
}

std::vector<RuleRow> allocation_rows(const Measured& measured) {
  const RuleColumns columns = columns_of(RuleSubject::Allocation);
  std::map<Location, RuleRow> rows;
  for (const DeviceEvidence& device : std::views::values(measured)) {
    for (const auto& [stack, numbers] : std::views::values(device.allocations)) {
      const Location location = location_in(stack);
      RuleRow& row = rows.try_emplace(location, row_at(location, stack)).first->second;
      for (const std::string& name : columns.numbers)
        add_to(row, name, numbers.contains(name) ? numbers.at(name) : 0);
    }
  }
  return rows_of(rows);
}

std::vector<RuleRow> device_rows(const Measured& measured) {
  std::vector<RuleRow> rows;
  for (const auto& [origin, device] : measured) {
    RuleRow& row = rows.emplace_back();
    row.values = {{"device", device_name(measured, origin)},
                  {"gpu_ns", device.busy_time()},
                  {"idle_ns", device.idle_time()}};
    for (const auto& [name, readings] : device.sensors) row.values[name] = readings.mean();
  }
  return rows;
}

std::string device_name(const Measured& measured, const collector::Origin& origin) {
  const bool has_other_processes = std::ranges::any_of(
      std::views::keys(measured), [&](const auto& other) { return other.pid != origin.pid; });
  return fmt::format("{}{}{}GPU {}", origin.host, origin.host.empty() ? "" : ", ",
                     has_other_processes ? fmt::format("pid {}, ", origin.pid) : "", origin.device);
}

}  // namespace ptxprobe
