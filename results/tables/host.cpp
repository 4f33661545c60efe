// The tables of what the program did on the host: --host-trace, and phases.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "results/cell_text.h"
#include "results/tables/tables.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

Table& add_host_table(std::vector<Table>& tables, std::string name, std::string title) {
  return tables.emplace_back(Table{std::move(name), std::move(title), Table::Group::Host});
}

template <class Item>
void add_origin(TableBuilder<Item>& columns) {
  using Row = const Item&;
  columns.add({"host", "host", Unit::Text, true},
              [](Row row) { return text_or_null(row.origin.host); });
  columns.add({"pid", "pid", Unit::Plain}, [](Row row) { return row.origin.pid; });
  columns.add({"device", "device"}, [](Row row) { return row.origin.device; });
}

/// The columns of Item::calls. People see no GPU time where none was measured; programs see 0.
template <class Item>
void add_calls(TableBuilder<Item>& columns, const std::string& noun) {
  using Row = const Item&;
  const auto if_timed = [](Row row, uint64_t time) {
    return row.calls.timed == 0 ? Value() : time;
  };
  columns.add({"count", noun}, [](Row row) { return row.calls.count; });
  columns.add({"", "untimed", Unit::Count, true},
              [](Row row) { return row.calls.count - row.calls.timed; });
  columns.add({"", "GPU time", Unit::Nanoseconds},
              [&](Row row) { return if_timed(row, row.calls.gpu_time); });
  columns.add({"", "mean", Unit::Nanoseconds}, [&](Row row) {
    return if_timed(row, row.calls.gpu_time / std::max<uint64_t>(row.calls.timed, 1));
  });
  columns.add({"", "min", Unit::Nanoseconds},
              [&](Row row) { return if_timed(row, row.calls.gpu_min); });
  columns.add({"", "max", Unit::Nanoseconds},
              [&](Row row) { return if_timed(row, row.calls.gpu_max); });
  columns.add({"host_ns", "in calls", Unit::Nanoseconds},
              [](Row row) { return row.calls.host_time; });
  columns.add({"timed"}, [](Row row) { return row.calls.timed; });
  columns.add({"gpu_ns"}, [](Row row) { return row.calls.gpu_time; });
  columns.add({"gpu_min_ns"}, [](Row row) { return row.calls.gpu_min; });
  columns.add({"gpu_max_ns"}, [](Row row) { return row.calls.gpu_max; });
}

void add_devices(const HostTotals& totals, Table& table) {
  TableBuilder columns(table, totals.devices);
  add_origin(columns);
  columns.add({"span_ns", "span", Unit::Nanoseconds}, &TimeSpent::span);
  const auto add_part = [&](const char* name, const char* heading, uint64_t TimeSpent::* part) {
    columns.add({name}, part);
    columns.add({"", heading, Unit::Plain}, [&](const TimeSpent& row) {
      const double share = static_cast<double>(row.*part) / std::max<double>(row.span, 1);
      return fmt::format("{}{} ({})", row.is_exact ? "" : "~",
                         cell_text(row.*part, Unit::Nanoseconds), cell_text(share, Unit::Fraction));
    });
  };
  add_part("kernels_ns", "kernels", &TimeSpent::kernels);
  add_part("transfers_ns", "transfers", &TimeSpent::transfers);
  add_part("launch_overhead_ns", "launch overhead", &TimeSpent::launch_overhead);
  add_part("idle_ns", "GPU idle", &TimeSpent::idle);
  columns.add({"exact"}, &TimeSpent::is_exact);
  columns.add({"clock_error_ns", "clock error", Unit::Nanoseconds}, &TimeSpent::clock_error);
  columns.add({"clock_offset_ns"}, &TimeSpent::clock_offset);

  const auto calls = [](const CallTotals& each) {
    return fmt::format("{} ({})", cell_text(each.host_time, Unit::Nanoseconds),
                       counted(each.count, "call"));
  };
  table.notes = {fmt::format("On the host: waiting {}, creating contexts {} and streams {}",
                             calls(totals.waits), calls(totals.context_creation),
                             calls(totals.stream_creation))};
}

void add_kernels(const std::vector<KernelTotals>& kernels, Table& table) {
  TableBuilder columns(table, kernels);
  columns.add({"kernel", "kernel", Unit::Kernel}, &KernelTotals::kernel);
  add_calls(columns, "launches");
  columns.add({"probed", "probed", Unit::Count, true}, &KernelTotals::probed);
  table.most_in_text = 15;
  if (std::ranges::any_of(kernels, &KernelTotals::probed_gpu_time)) {
    table.notes = {"The time of a probed launch includes that of its probes."};
  }
}

/// What each of the user's lines has put on the GPU, through each operator.
void add_callers(const HostTotals& totals, Table& table) {
  struct Caller {
    Location line;
    std::string op;
    CallTotals calls;
  };
  std::map<std::pair<Location, std::string>, CallTotals> sums;
  for (const StackTotals& each : totals.stacks) {
    if (const abi::Frame* frame = each.stack ? each.stack->caller() : nullptr)
      sums[{{frame->file, frame->line}, each.stack->op}].merge(each.calls);
  }
  std::vector<Caller> callers;
  callers.reserve(sums.size());
  for (const auto& [key, calls] : sums) callers.push_back({key.first, key.second, calls});
  std::ranges::stable_sort(callers, std::greater(),
                           [](const Caller& each) { return each.calls.gpu_time; });

  TableBuilder columns(table, callers);
  columns.locate(&Caller::line);
  columns.add({"caller", "line", Unit::Path, false, true},
              [](const Caller& each) { return each.line.text(); });
  columns.add({"op", "operator", Unit::Text, true},
              [](const Caller& each) { return text_or_null(each.op); });
  add_calls(columns, "calls");
  table.most_in_text = 15;
}

void add_transfers(const HostTotals& totals, Table& table) {
  using Row = const TransferTotals&;
  TableBuilder columns(table, totals.transfers);
  columns.add({"kind"}, [](Row row) { return row.is_fill ? "fill" : "copy"; });
  columns.add({"from", "", Unit::Text, true},
              [](Row row) { return row.is_fill ? Value() : to_value(name_of(row.from)); });
  columns.add({"to"}, [](Row row) { return name_of(row.to); });
  columns.add({"", "transfer", Unit::Text}, [](Row row) {
    return row.is_fill ? fmt::format("fill {}", name_of(row.to))
                       : fmt::format("{} to {}", name_of(row.from), name_of(row.to));
  });
  add_calls(columns, "calls");
  columns.add({"bytes", "bytes", Unit::Bytes}, &TransferTotals::bytes);
  columns.add({"bytes_per_second", "rate", Unit::BytesPerSecond},
              [](Row row) { return row.calls.gpu_time == 0 ? Value() : row.rate(); });
}

void add_memory(const HostTotals& totals, Table& table) {
  using Row = const MemoryTotals&;
  TableBuilder columns(table, totals.memory);
  columns.add({"memory", "memory", Unit::Text}, [](Row row) { return name_of(row.memory); });
  columns.add({"allocations", "", Unit::JsonText},
              [](Row row) { return json_text(row.allocations.json()); });
  columns.add({"frees", "", Unit::JsonText}, [](Row row) { return json_text(row.frees.json()); });
  columns.add({"", "allocations"}, [](Row row) { return row.allocations.count; });
  columns.add({"bytes", "bytes", Unit::Bytes}, &MemoryTotals::bytes);
  columns.add({"peak_bytes", "peak", Unit::Bytes}, &MemoryTotals::peak_bytes);
  columns.add({"", "frees"}, [](Row row) { return row.frees.count; });
  columns.add({"never_freed", "never freed"}, &MemoryTotals::never_freed);
  columns.add({"never_freed_bytes", "holding", Unit::Bytes}, &MemoryTotals::never_freed_bytes);
  columns.add({"", "in calls", Unit::Nanoseconds},
              [](Row row) { return row.allocations.host_time + row.frees.host_time; });
}

void add_never_freed(const HostTotals& totals, Table& table) {
  using Row = const NeverFreed&;
  TableBuilder columns(table, totals.never_freed);
  add_origin(columns);
  columns.add({"allocation", "allocation", Unit::Plain}, &NeverFreed::allocation);
  columns.add({"address", "address", Unit::Hex}, &NeverFreed::address);
  columns.add({"bytes", "bytes", Unit::Bytes}, &NeverFreed::bytes);
  columns.add({"memory", "memory", Unit::Text}, [](Row row) { return name_of(row.memory); });
  columns.add({"phase", "phase", Unit::Text}, [](Row row) { return text_or_null(row.phase); });
  uint64_t all = 0;
  for (const MemoryTotals& memory : totals.memory) all += memory.never_freed;
  if (all > table.rows.size()) {
    table.title += fmt::format(": the largest {} of {}", table.rows.size(), all);
  }
}

std::string slowest_text(const PhaseTotals& phase) {
  std::vector<std::string> parts;
  for (const auto& [kernel, calls, probed, probed_time] : phase.slowest) {
    const Value time = calls.timed == 0 ? Value() : calls.gpu_time;
    parts.push_back(short_kernel_name(kernel, 32) + ' ' + cell_text(time, Unit::Nanoseconds));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void add_phases(const HostTotals& totals, Table& table) {
  const auto if_traced = [&](const char* heading) { return totals.devices.empty() ? "" : heading; };
  TableBuilder columns(table, totals.phases);
  columns.add({"phase", "phase", Unit::Text}, &PhaseTotals::path);
  columns.add({"ranges", "ranges"}, &PhaseTotals::ranges);
  columns.add({"host_ns", "time", Unit::Nanoseconds}, &PhaseTotals::time);
  columns.add({"share", "share", Unit::Fraction}, &PhaseTotals::share);
  columns.add({"launches", if_traced("launches")}, &PhaseTotals::launches);
  columns.add({"transfers", if_traced("transfers")}, &PhaseTotals::transfers);
  columns.add({"allocations", if_traced("allocations")}, &PhaseTotals::allocations);
  columns.add({"gpu_ns", if_traced("GPU time"), Unit::Nanoseconds}, &PhaseTotals::gpu_time);
  columns.add({"", if_traced("slowest kernels"), Unit::Text}, slowest_text);
  columns.add({"slowest", "", Unit::JsonText}, [](const PhaseTotals& phase) {
    Table slowest;
    add_kernels(phase.slowest, slowest);
    return json_text(slowest.rows_json());
  });
  // A phase is at least as long as those nested in it, so none is shown without its parent.
  for (size_t i = 0; i < table.rows.size(); ++i) table.rows[i].weight = totals.phases[i].time;
  if (totals.ranges_left_out != 0) {
    table.notes.push_back(
        fmt::format("There were too many paths: {} only in the phases around them.",
                    counted(totals.ranges_left_out, "range counts", "ranges count")));
  }
  if (totals.devices.empty()) {
    table.notes.emplace_back("--host-trace adds each phase's operations and kernels.");
  }
}

}  // namespace

void add_host_tables(const Results& results, std::vector<Table>& tables) {
  const HostTotals& totals = results.host;
  add_devices(totals, add_host_table(tables, "devices", "Where the time went"));
  if (results.verdict)
    tables.back().notes.emplace_back(
        "This includes the profile's own pauses. The verdict does not.");
  add_kernels(totals.kernels, add_host_table(tables, "kernels", "Kernels"));
  if (totals.disturbed_time.total != 0)
    tables.back().notes.emplace_back("Launches that the measuring slowed down count as untimed.");
  add_callers(totals, add_host_table(tables, "callers", "Launches and transfers by line"));
  add_transfers(totals, add_host_table(tables, "transfers", "Copies and fills"));
  add_memory(totals, add_host_table(tables, "memory", "Memory"));
  add_never_freed(totals, add_host_table(tables, "never_freed", "Never freed"));
  add_phases(totals, add_host_table(tables, "phases", "Phases"));
}

}  // namespace ptxprobe
