#include "report/host/text_host.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <initializer_list>

#include "report/text_summary.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

constexpr size_t kMostKernels = 15;
constexpr size_t kMostPhases = 30;

/// Three digits, in the largest unit that fits. The first unit has no fractions.
std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

std::string time_text(uint64_t nanoseconds) {
  return scaled(static_cast<double>(nanoseconds), 1000, {"ns", "us", "ms", "s"});
}

std::string size_text(uint64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string percent(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string gpu_text(const CallTotals& calls, uint64_t time) {
  return calls.timed == 0 ? "-" : time_text(time);
}

std::string process_text(const collector::Origin& origin) {
  return (origin.host.empty() ? "" : origin.host + ':') + std::to_string(origin.pid);
}

/// A table whose columns are functions of its rows.
template <class Row>
class Columns {
 public:
  explicit Columns(std::vector<Row> rows) : rows_(std::move(rows)) {}

  template <class Cell>
  void text(std::string_view heading, Cell cell) {
    add(heading, cell, TextTable::Align::Left);
  }
  template <class Cell>
  void figure(std::string_view heading, Cell cell) {
    add(heading, cell, TextTable::Align::Right);
  }
  /// Left out if it is 0 in every row.
  template <class Cell>
  void rare_count(std::string_view heading, Cell cell) {
    if (std::ranges::any_of(rows_, cell)) figure(heading, cell);
  }
  std::string render() const { return table_.render(); }

 private:
  template <class Cell>
  void add(std::string_view heading, Cell cell, TextTable::Align align) {
    const auto text_of = [&](const Row& row) { return fmt::format("{}", std::invoke(cell, row)); };
    table_.add(heading, cells_of(rows_, text_of), align);
  }

  std::vector<Row> rows_;
  TextTable table_;
};

template <class Row>
std::vector<Row> first(const std::vector<Row>& rows, size_t most) {
  return {rows.begin(), rows.begin() + std::min(rows.size(), most)};
}

std::string time_section(const HostTotals& totals) {
  if (totals.devices.empty()) return {};
  Columns table(totals.devices);
  table.figure("pid", [](const TimeSpent& row) { return process_text(row.origin); });
  table.figure("device", [](const TimeSpent& row) { return row.origin.device; });
  table.figure("span", [](const TimeSpent& row) { return time_text(row.span); });
  const auto part = [&](std::string_view heading, uint64_t TimeSpent::* member) {
    table.figure(heading, [&](const TimeSpent& row) {
      const auto span = static_cast<double>(std::max<uint64_t>(row.span, 1));
      return fmt::format("{}{} ({})", row.is_exact ? "" : "~", time_text(row.*member),
                         percent(static_cast<double>(row.*member) / span));
    });
  };
  part("kernels", &TimeSpent::kernels);
  part("transfers", &TimeSpent::transfers);
  part("launch overhead", &TimeSpent::launch_overhead);
  part("GPU idle", &TimeSpent::idle);
  table.figure("clock error", [](const TimeSpent& row) {
    return row.clock_error ? "+-" + time_text(*row.clock_error) : "-";
  });
  const auto calls = [](const CallTotals& each, std::string_view noun) {
    return fmt::format("{} ({})", time_text(each.host_time), counted(each.count, noun));
  };
  return "\n== Where the time went\n" + table.render() +
         fmt::format("  On the host: waiting {}, creating contexts {} and streams {}\n",
                     calls(totals.waits, "call"), calls(totals.context_creation, "call"),
                     calls(totals.stream_creation, "call"));
}

std::string kernel_section(const std::vector<KernelTotals>& kernels) {
  if (kernels.empty()) return {};
  using Row = const KernelTotals&;
  Columns table(first(kernels, kMostKernels));
  table.text("kernel", [](Row row) { return short_kernel_name(row.kernel); });
  table.figure("launches", [](Row row) { return row.calls.count; });
  table.rare_count("probed", &KernelTotals::probed);
  table.rare_count("untimed", [](Row row) { return row.calls.count - row.calls.timed; });
  table.figure("GPU time", [](Row row) { return gpu_text(row.calls, row.calls.gpu_time); });
  table.figure("mean", [](Row row) {
    return gpu_text(row.calls, row.calls.gpu_time / std::max<uint64_t>(row.calls.timed, 1));
  });
  table.figure("min", [](Row row) { return gpu_text(row.calls, row.calls.gpu_min); });
  table.figure("max", [](Row row) { return gpu_text(row.calls, row.calls.gpu_max); });
  table.figure("in calls", [](Row row) { return time_text(row.calls.host_time); });
  return "\n== Kernels\n" + table.render() +
         more_in_json(kernels.size() - std::min(kernels.size(), kMostKernels), "kernel");
}

std::string transfer_section(const std::vector<TransferTotals>& transfers) {
  if (transfers.empty()) return {};
  using Row = const TransferTotals&;
  Columns table(transfers);
  table.text("transfer", [](Row row) {
    return row.is_fill ? fmt::format("fill {}", name_of(row.to))
                       : fmt::format("{} to {}", name_of(row.from), name_of(row.to));
  });
  table.figure("calls", [](Row row) { return row.calls.count; });
  table.rare_count("untimed", [](Row row) { return row.calls.count - row.calls.timed; });
  table.figure("bytes", [](Row row) { return size_text(row.bytes); });
  table.figure("GPU time", [](Row row) { return gpu_text(row.calls, row.calls.gpu_time); });
  table.figure("rate", [](Row row) {
    return row.rate() == 0 ? "-" : scaled(row.rate(), 1000, {"B/s", "kB/s", "MB/s", "GB/s"});
  });
  table.figure("in calls", [](Row row) { return time_text(row.calls.host_time); });
  return "\n== Copies and fills\n" + table.render();
}

std::string memory_section(const std::vector<MemoryTotals>& memory) {
  if (memory.empty()) return {};
  using Row = const MemoryTotals&;
  Columns table(memory);
  table.text("memory", [](Row row) { return name_of(row.memory); });
  table.figure("allocations", [](Row row) { return row.allocations.count; });
  table.figure("bytes", [](Row row) { return size_text(row.bytes); });
  table.figure("peak", [](Row row) { return size_text(row.peak_bytes); });
  table.figure("frees", [](Row row) { return row.frees.count; });
  table.figure("never freed", [](Row row) {
    return row.never_freed == 0
               ? "0"
               : fmt::format("{} ({})", row.never_freed, size_text(row.never_freed_bytes));
  });
  table.figure("in calls",
               [](Row row) { return time_text(row.allocations.host_time + row.frees.host_time); });
  return "\n== Memory\n" + table.render();
}

std::string never_freed_section(const HostTotals& totals) {
  if (totals.never_freed.empty()) return {};
  using Row = const NeverFreed&;
  Columns table(totals.never_freed);
  table.figure("pid", [](Row row) { return process_text(row.origin); });
  table.figure("allocation", [](Row row) { return fmt::format("#{}", row.allocation); });
  table.text("memory", [](Row row) { return name_of(row.memory); });
  table.figure("address", [](Row row) { return fmt::format("{:#x}", row.address); });
  table.figure("bytes", [](Row row) { return size_text(row.bytes); });
  table.text("phase", [](Row row) { return row.phase.empty() ? "-" : row.phase; });
  uint64_t all = 0;
  for (const MemoryTotals& memory : totals.memory) all += memory.never_freed;
  const size_t shown = totals.never_freed.size();
  return "\n== Never freed" +
         (all > shown ? fmt::format(": the largest {} of {}", shown, all) : "") + '\n' +
         table.render();
}

/// The longest, in their own order. A phase is at least as long as those that it nests.
std::vector<PhaseTotals> longest(std::vector<PhaseTotals> phases) {
  if (phases.size() <= kMostPhases) return phases;
  std::vector<uint64_t> times(phases.size());
  std::ranges::transform(phases, times.begin(), &PhaseTotals::time);
  std::ranges::nth_element(times, times.begin() + kMostPhases - 1, std::greater());
  std::erase_if(phases,
                [&](const PhaseTotals& each) { return each.time < times[kMostPhases - 1]; });
  return first(phases, kMostPhases);
}

std::string slowest_text(const PhaseTotals& phase) {
  constexpr size_t kMostNameBytes = 32;
  std::string text;
  for (const KernelTotals& kernel : phase.slowest) {
    const std::string& name = kernel.kernel;
    text += fmt::format(
        "{}{} {}", text.empty() ? "" : ", ",
        name.size() <= kMostNameBytes ? name : name.substr(0, kMostNameBytes - 3) + "...",
        gpu_text(kernel.calls, kernel.calls.gpu_time));
  }
  return text;
}

std::string phase_section(const HostTotals& totals) {
  if (totals.phases.empty()) return {};
  using Row = const PhaseTotals&;
  Columns table(longest(totals.phases));
  table.text("phase", &PhaseTotals::path);
  table.figure("ranges", &PhaseTotals::ranges);
  table.figure("time", [](Row row) { return time_text(row.time); });
  table.figure("share", [](Row row) { return percent(row.share); });
  if (!totals.devices.empty()) {
    table.figure("launches", &PhaseTotals::launches);
    table.figure("transfers", &PhaseTotals::transfers);
    table.figure("allocations", &PhaseTotals::allocations);
    table.figure("GPU time", [](Row row) { return time_text(row.gpu_time); });
    table.text("slowest kernels", slowest_text);
  }
  std::string text =
      "\n== Phases\n" + table.render() +
      more_in_json(totals.phases.size() - std::min(totals.phases.size(), kMostPhases), "phase");
  if (totals.ranges_left_out != 0) {
    text += fmt::format("  There were too many paths: {} only in the phases around them.\n",
                        counted(totals.ranges_left_out, "range counts", "ranges count"));
  }
  if (totals.devices.empty()) text += "  --host-trace adds each phase's operations and kernels.\n";
  return text;
}

}  // namespace

std::string text_host_sections(const HostTotals& totals) {
  return time_section(totals) + kernel_section(totals.kernels) +
         transfer_section(totals.transfers) + memory_section(totals.memory) +
         never_freed_section(totals) + phase_section(totals);
}

}  // namespace ptxprobe::cli
