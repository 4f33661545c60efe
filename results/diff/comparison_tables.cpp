// A comparison as tables.
#include <fmt/format.h>

#include <cmath>

#include "results/cell_text.h"
#include "results/diff/comparison.h"
#include "results/verdict/counters.h"

namespace ptxprobe {
namespace {

Value nanoseconds(const TimeEstimate& time) {
  return time.total == 0 ? Value() : static_cast<uint64_t>(std::llround(time.total));
}

Table kernel_table(const std::vector<KernelChange>& kernels) {
  constexpr std::array kVerdicts = {"same", "faster", "slower", "added", "removed", "unknown"};
  using Row = const KernelChange&;
  Table table{"kernel_change", "GPU time"};
  TableBuilder columns(table, kernels);
  columns.add({"kernel", "kernel", Unit::Kernel}, &KernelChange::kernel);
  columns.add({"verdict", "verdict", Unit::Text},
              [&](Row row) { return kVerdicts.at(static_cast<size_t>(row.verdict)); });
  columns.add({"before_ns", "before", Unit::Nanoseconds},
              [](Row row) { return nanoseconds(row.before); });
  columns.add({"after_ns", "after", Unit::Nanoseconds},
              [](Row row) { return nanoseconds(row.after); });
  columns.add({"growth", "growth", Unit::Fraction}, &KernelChange::growth);
  columns.add({"noise_ns", "noise", Unit::Nanoseconds},
              [](Row row) { return row.growth() ? nanoseconds({.total = row.noise()}) : Value(); });
  columns.add({"launches_before", "launches before"}, [](Row row) { return row.before.launches; });
  columns.add({"launches_after", "launches after"}, [](Row row) { return row.after.launches; });
  columns.add({"earlier_name", "was", Unit::Kernel, true},
              [](Row row) { return text_or_null(row.earlier_name); });
  columns.add({"doubt", "why", Unit::Text, true},
              [](Row row) { return text_or_null(std::string(row.doubt)); });
  double before = 0;
  double after = 0;
  bool has_probes = false;
  for (Row row : kernels) {
    if (row.verdict == KernelChange::Verdict::Unknown) continue;
    before += row.before.total;
    after += row.after.total;
    has_probes |= row.before.has_probes || row.after.has_probes;
  }
  table.notes = {fmt::format("Those that can be compared took {} before, and {} after.",
                             cell_text(before, Unit::Nanoseconds),
                             cell_text(after, Unit::Nanoseconds))};
  if (has_probes)
    table.notes.emplace_back("Where all launches were probed, the times include the probes.");
  return table;
}

Table counter_table(const std::vector<CounterChange>& counters) {
  using Row = const CounterChange&;
  Table table{"counter_change", "Hardware counters that changed"};
  TableBuilder columns(table, counters);
  columns.add({"kernel", "kernel", Unit::Kernel}, &CounterChange::kernel);
  columns.add({"counter", "counter", Unit::Text}, &CounterChange::counter);
  for (const auto& [name, member] :
       {std::pair("before", &CounterChange::before), {"after", &CounterChange::after}}) {
    columns.add({name, "", Unit::Real}, member);
    columns.add({"", name, Unit::Text}, [value = member](Row row) {
      const KnownCounter* known = find_counter(row.counter);
      if (known != nullptr && known->is_percentage()) return cell_text(row.*value, Unit::Fraction);
      return fmt::format("{:.3g}", row.*value);
    });
  }
  table.most_in_text = 40;
  return table;
}

Table finding_table(const std::vector<FindingChange>& findings) {
  constexpr std::array kVerdicts = {"new", "gone", "remains", "unknown"};
  using Row = const FindingChange&;
  Table table{"finding_change", "Findings"};
  TableBuilder columns(table, findings);
  columns.add({"verdict", "verdict", Unit::Text},
              [&](Row row) { return kVerdicts.at(static_cast<size_t>(row.verdict)); });
  columns.add({"probe", "probe", Unit::Text}, [](Row row) { return row.finding.probe; });
  columns.add({"kernel"}, [](Row row) { return text_or_null(row.finding.location.kernel); });
  columns.add({"file"}, [](Row row) { return text_or_null(row.finding.location.file); });
  columns.add({"line"}, [](Row row) {
    return row.finding.location.line == 0 ? Value() : row.finding.location.line;
  });
  columns.add({"message"}, [](Row row) { return row.finding.message; });
  columns.add({"", "finding", Unit::Text}, [](Row row) {
    return with_short_kernel_name(row.finding.message, row.finding.location.kernel);
  });
  if (std::ranges::count(findings, FindingChange::Verdict::Unknown, &FindingChange::verdict) != 0) {
    table.notes = {
        "An unknown finding is in one trace only. The other lacks its probe, skipped its kernel, "
        "or has only some findings."};
  }
  return table;
}

}  // namespace

std::vector<Table> Comparison::tables() const {
  return {kernel_table(kernels), counter_table(counters), finding_table(findings)};
}

}  // namespace ptxprobe
