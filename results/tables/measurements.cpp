// The tables of `--stalls`, `--counters` and `ptxprobe profile`.
#include <fmt/ranges.h>

#include <algorithm>

#include "results/callers.h"
#include "results/cell_text.h"
#include "results/spread.h"
#include "results/tables/tables.h"
#include "results/verdict/rule_rows.h"

namespace ptxprobe {
namespace {

std::optional<double> number_in(const NamedNumbers& numbers, const std::string& name) {
  return numbers.contains(name) ? std::optional(numbers.at(name)) : std::nullopt;
}

template <class Item, class Locate>
void add_place(TableBuilder<Item>& columns, const Locate& locate) {
  const auto place = [&](const Item& item) -> Location { return std::invoke(locate, item); };
  columns.locate(place);
  columns.add({"", "line", Unit::Path, true, true}, [&](const Item& item) {
    return place(item).is_known() ? place(item).text() : Value();
  });
  columns.add({"file", "", Unit::Path},
              [&](const Item& item) { return text_or_null(place(item).file); });
  columns.add({"line", "", Unit::Plain}, [&](const Item& item) {
    return place(item).is_known() ? place(item).line : Value();
  });
}

/// "long_scoreboard 71%, wait 12%".
std::string main_stalls(const KernelProfile& profile) {
  std::vector<std::pair<std::string, double>> ranked(profile.reasons.begin(),
                                                     profile.reasons.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) { return each.second; });
  std::vector<std::string> parts;
  for (const auto& [reason, samples] : ranked | std::views::take(2))
    parts.push_back(fmt::format("{} {:.0f}%", reason, 100 * samples / profile.samples));
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_kernel_profiles(const std::vector<KernelProfile>& profiles, Table& table) {
  using Row = const KernelProfile&;
  TableBuilder columns(table, profiles);
  columns.add({"kernel", "kernel", Unit::Kernel}, &KernelProfile::kernel);
  columns.add({"launches", "launches", Unit::Count, true},
              [](Row row) { return row.launches != 0 ? row.launches : Value(); });
  columns.add({"gpu_ns", "GPU time", Unit::Nanoseconds, true},
              [](Row row) { return whole_number(row.gpu_time); });
  columns.add({"bound", "bound", Unit::Text}, [](Row row) { return text_or_null(row.bound()); });
  columns.add({"samples", "samples", Unit::Count, true},
              [](Row row) { return whole_number(row.samples); });
  columns.add({"", "main stalls", Unit::Text, true},
              [](Row row) { return text_or_null(main_stalls(row)); });
  columns.add({"possible_occupancy", "", Unit::Fraction}, &KernelProfile::possible_occupancy);
  columns.add({"occupancy_limit", "", Unit::Text},
              [](Row row) { return text_or_null(row.occupancy_limit()); });
  columns.add({"counters", "", Unit::JsonText},
              [](Row row) { return json_text(Json(row.counters)); });
  columns.add({"lacks", "", Unit::Text, true}, [](Row row) { return text_or_null(row.lacks); });
  table.most_in_text = 15;
  std::map<std::string, size_t> lacking;
  for (Row row : profiles) ++lacking[row.lacks];
  lacking.erase("");
  for (const auto& [what, count] : lacking)
    table.notes.push_back(
        fmt::format("{} {} {}.", count, count == 1 ? "kernel lacks" : "kernels lack", what));
}

void add_counter_table(std::vector<KernelProfile> profiles, Table& table) {
  using Row = const KernelProfile&;
  std::erase_if(profiles, [](Row row) { return row.counters.empty(); });
  TableBuilder columns(table, profiles);
  columns.add({"", "kernel", Unit::Kernel}, &KernelProfile::kernel);
  const auto add = [&](const std::string& name, const std::string& heading, Unit unit) {
    if (std::ranges::none_of(profiles, [&](Row row) { return row.counters.contains(name); }))
      return;
    columns.add({"", heading, unit}, [&](Row row) { return number_in(row.counters, name); });
  };
  add("dram_bytes_per_second", "DRAM", Unit::BytesPerSecond);
  for (const auto& [name, heading] : {std::pair("dram_use", "of peak"),
                                      {"l1_hit_rate", "L1 hits"},
                                      {"l2_hit_rate", "L2 hits"},
                                      {"l1_use", "L1"},
                                      {"l2_use", "L2"},
                                      {"issue_use", "issue"},
                                      {"fma_use", "FMA"},
                                      {"alu_use", "ALU"},
                                      {"fp64_use", "FP64"},
                                      {"xu_use", "XU"},
                                      {"lsu_use", "LSU"},
                                      {"tensor_use", "tensor"},
                                      {"sm_active", "SMs active"},
                                      {"occupancy", "occupancy"}})
    add(name, heading, Unit::Fraction);
  columns.add({"", "limited by", Unit::Text, true}, [](Row row) {
    return row.counters.contains("occupancy") ? text_or_null(row.occupancy_limit()) : Value();
  });
  std::set<std::string> others;
  for (Row row : profiles) {
    for (const auto& [name, value] : row.counters) {
      if (name.find("__") != std::string::npos) others.insert(name);
    }
  }
  for (const std::string& name : others) add(name, name, Unit::Real);
  table.most_in_text = 15;
}

void add_stall_table(const std::vector<KernelProfile>& profiles, Table& table) {
  struct Stall {
    Location location;
    std::string reason;
    double samples = 0;
    double share = 0;
    double weight = 0;
  };
  std::vector<Stall> stalls;
  for (const KernelProfile& profile : profiles) {
    for (const auto& [location, line] : profile.lines) {
      for (const auto& [reason, samples] : line.reasons) {
        const double share = samples / profile.samples;
        stalls.push_back(
            {location, reason, samples, share, share * profile.gpu_time.value_or(profile.samples)});
      }
    }
  }
  std::ranges::stable_sort(stalls, std::greater(), &Stall::weight);
  TableBuilder columns(table, stalls);
  columns.add({"kernel", "kernel", Unit::Kernel},
              [](const Stall& row) { return row.location.kernel; });
  add_place(columns, &Stall::location);
  columns.add({"reason", "reason", Unit::Text}, &Stall::reason);
  columns.add({"samples", "samples"}, [](const Stall& row) { return whole_number(row.samples); });
  columns.add({"", "of the kernel's", Unit::Fraction}, &Stall::share);
  table.most_in_text = 10;
}

/// A column of a RuleRow's number.
void add_number(TableBuilder<RuleRow>& columns, const Column& column) {
  columns.add(column, [&](const RuleRow& row) {
    return whole_number(as_real(row.values.at(column.name)));
  });
}

void add_idle_gaps(const Measured& measured, Table& table) {
  std::vector<RuleRow> rows = call_rows(measured);
  const auto idle = [](const RuleRow& row) { return as_real(row.values.at("idle_ns")); };
  std::erase_if(rows, [&](const RuleRow& row) { return idle(row) == 0; });
  std::ranges::stable_sort(rows, std::greater(), idle);
  TableBuilder columns(table, rows);
  add_place(columns, &RuleRow::location);
  columns.add({"kind", "before a", Unit::Text},
              [](const RuleRow& row) { return row.values.at("kind"); });
  add_number(columns, {"calls", "calls"});
  add_number(columns, {"idle_ns", "GPU idle", Unit::Nanoseconds});
  table.most_in_text = 5;
}

void add_paging(const Measured& measured, Table& table) {
  struct Paged {
    std::string device;
    std::string address;
    Location location;
    NamedNumbers numbers;
  };
  std::vector<Paged> rows;
  for (const auto& [origin, device] : measured) {
    for (const auto& [key, allocation] : device.allocations)
      rows.push_back({device_name(measured, origin), key.first, location_in(allocation.first),
                      allocation.second});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const Paged& row) {
    return number_in(row.numbers, "bytes_to_device");
  });
  TableBuilder columns(table, rows);
  columns.add({"device", measured.size() > 1 ? "device" : "", Unit::Text}, &Paged::device);
  columns.add({"address", "allocation", Unit::Text}, &Paged::address);
  add_place(columns, &Paged::location);
  for (const Column& column : {Column{"bytes", "size", Unit::Bytes},
                               {"gpu_faults", "GPU faults"},
                               {"cpu_faults", "CPU faults"},
                               {"bytes_to_device", "to the GPU", Unit::Bytes},
                               {"bytes_to_host", "to the host", Unit::Bytes},
                               {"bytes_between_devices", "between GPUs", Unit::Bytes, true},
                               {"gpu_fault_ns", "in GPU faults", Unit::Nanoseconds}})
    columns.add(column, [&](const Paged& row) {
      return whole_number(number_in(row.numbers, column.name).value_or(0));
    });
  table.most_in_text = 10;
}

void add_sensors(const Measured& measured, Table& table) {
  struct Sensor {
    std::string device;
    std::string name;
    Readings readings;
  };
  std::vector<Sensor> rows;
  for (const auto& [origin, device] : measured) {
    for (const auto& [name, readings] : device.sensors)
      rows.push_back({device_name(measured, origin), name, readings});
  }
  TableBuilder columns(table, rows);
  columns.add({"device", "device", Unit::Text}, &Sensor::device);
  columns.add({"name", "reading", Unit::Text}, &Sensor::name);
  const auto add = [&](const char* name, auto statistic) {
    const auto value = [&](const Sensor& row) { return std::invoke(statistic, row.readings); };
    columns.add({name, "", Unit::Real}, value);
    columns.add({"", name, Unit::Plain}, [&](const Sensor& row) {
      return cell_text(value(row), row.name.ends_with("bytes_per_second") ? Unit::BytesPerSecond
                                   : row.name == "throttled"              ? Unit::Fraction
                                                                          : Unit::Real);
    });
  };
  add("mean", &Readings::mean);
  add("min", &Readings::least);
  add("max", &Readings::most);
  columns.add({"readings", "readings"}, [](const Sensor& row) { return row.readings.count; });
}

void add_device_spreads(const Measured& measured, Table& table) {
  struct Measure : Spread {
    std::string kernel;
    std::string name;
    std::optional<std::pair<double, std::string>> highest;  ///< With the name of its device.
  };
  std::map<std::pair<std::string, std::string>, Measure> all;
  for (const auto& entry : measured) {
    const DeviceEvidence& device = entry.second;
    const auto add = [&](const std::string& kernel, const NamedNumbers& numbers) {
      for (const auto& [name, value] : numbers) {
        Measure& measure = all.try_emplace({kernel, name}, Measure{{}, kernel, name}).first->second;
        measure.values.emplace_back(value);
        measure.highest = std::max(
            measure.highest, std::optional(std::pair(value, device_name(measured, entry.first))));
      }
    };
    NamedNumbers own;
    if (!device.calls.empty())
      own = {{"gpu_ns", device.busy_time()}, {"idle_ns", device.idle_time()}};
    for (const auto& [name, readings] : device.sensors) own[name] = readings.mean();
    for (const auto& [key, allocation] : device.allocations) {
      for (const auto& [name, value] : allocation.second) own["managed_" + name] += value;
    }
    add("", own);
    for (const KernelProfile& profile : kernel_profiles({entry})) {
      add(profile.kernel, profile.counters);
      if (profile.gpu_time) add(profile.kernel, {{"gpu_ns", *profile.gpu_time}});
    }
  }
  std::vector<Measure> rows;
  std::ranges::copy_if(std::views::values(all), std::back_inserter(rows),
                       [](const Measure& each) { return each.values.size() > 1; });
  for (Measure& row : rows) add_statistics(row);
  using Row = const Measure&;
  TableBuilder columns(table, rows);
  columns.add({"kernel", "kernel", Unit::Kernel}, [](Row row) { return text_or_null(row.kernel); });
  columns.add({"name", "measure", Unit::Text}, &Measure::name);
  columns.add({"mean", "mean", Unit::Real}, &Measure::mean);
  columns.add({"stddev", "stddev", Unit::Real}, &Measure::stddev);
  columns.add({"cv", "CV", Unit::Real}, &Measure::cv);
  columns.add({"highest", "highest", Unit::Text}, [](Row row) { return row.highest->second; });
}

void add_verdict_rows(const Verdict& verdict, std::vector<Table>& tables) {
  const std::vector<Verdict> one = {verdict};
  TableBuilder whole(tables.emplace_back(Table{"verdict"}), one);
  whole.add({"bound", "", Unit::Text}, [](const Verdict& row) { return text_or_null(row.bound); });
  whole.add({"message", "message", Unit::Text}, &Verdict::text);
  whole.add({"gpu_ns", "", Unit::Nanoseconds},
            [](const Verdict& row) { return whole_number(row.busy_time); });
  whole.add({"idle_ns", "", Unit::Nanoseconds},
            [](const Verdict& row) { return whole_number(row.idle_time); });
  whole.add({"straggler", "", Unit::Text},
            [](const Verdict& row) { return text_or_null(row.straggler); });

  TableBuilder columns(tables.emplace_back(Table{"finding"}), verdict.findings);
  columns.locate(&Advice::location);
  columns.add({"probe", "", Unit::Text}, &Advice::rule);
  columns.add({"message", "message", Unit::Text}, &Advice::message);
  columns.add({"where", "", Unit::JsonText},
              [](const Advice& row) { return json_text(where_json(row.stack, row.location)); });
  for (const char* name : {"key", "values"})  // As the findings of probes have.
    columns.add({name, "", Unit::JsonText}, [](const Advice&) { return "{}"; });
  columns.add({"gain_ns", "", Unit::Nanoseconds},
              [](const Advice& row) { return whole_number(row.gain); });
}

}  // namespace

void add_measurements_tables(const Results& results, std::vector<Table>& tables) {
  if (results.verdict) add_verdict_rows(*results.verdict, tables);
  if (results.measured.empty()) return;
  add_kernel_profiles(results.profiles,
                      tables.emplace_back(Table{"kernel_profile", "What bounds each kernel"}));
  if (results.launches_probed != 0 && !results.verdict) {
    tables.back().notes.emplace_back(
        "Probed launches have no stalls or counters. --launch-every leaves some unprobed.");
  }
  add_counter_table(results.profiles, tables.emplace_back(Table{"", "Hardware counters"}));
  add_stall_table(results.profiles, tables.emplace_back(Table{"stall", "Stalls"}));
  add_idle_gaps(results.measured,
                tables.emplace_back(Table{"idle_gap", "Where the GPU waits for the host"}));
  add_paging(results.measured, tables.emplace_back(Table{"paging", "Unified memory"}));
  add_sensors(results.measured, tables.emplace_back(Table{"sensor", "Power, clocks and links"}));
  if (results.measured.size() > 1)
    add_device_spreads(results.measured,
                       tables.emplace_back(Table{"device_spread", "Across devices"}));
}

}  // namespace ptxprobe
