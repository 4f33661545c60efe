// The tables that say what a run covered, and what it skipped, lost and sampled.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "results/tables/tables.h"

namespace ptxprobe {
namespace {

Table& add_coverage_table(std::vector<Table>& tables, std::string name, std::string title = "") {
  return tables.emplace_back(Table{std::move(name), std::move(title), Table::Group::Coverage});
}

void add_summary(const Results& results, Table& table) {
  table.columns = {{"launches_probed", "launches probed"},
                   {"launches_skipped", "unprobed"},
                   {"delivered", "events"},
                   {"lost", "lost"},
                   {"complete"},
                   {"stopped"},
                   {"trace", "", Unit::Text}};
  table.rows = {
      {{results.launches_probed, results.launches_skipped, results.delivered(), results.lost(),
        results.gaps.empty(), results.stopped, text_or_null(results.trace)}}};
}

void add_specs(const Results& results, Table& table) {
  table.columns = {
      {"spec", "spec"}, {"spec_source", "from", Unit::Path}, {"embedded"}, {"replaced"}};
  for (const SpecResults& spec : results.specs) {
    for (const std::string& source : spec.sources) {
      table.rows.push_back({{to_value(spec.number), source, spec.is_embedded, spec.is_replaced}});
    }
  }
}

void add_probes(const Results& results, Table& table) {
  table.columns = {{"spec", results.specs.size() > 1 ? "spec" : ""},
                   {"probe", "probe", Unit::Text},
                   {"sites", "sites"},
                   {"delivered", "events"},
                   {"lost", "lost"},
                   {"sample"},
                   {"sample_rates", "", Unit::JsonText},
                   {"overflow", "overflow"},
                   {"unclosed", "unclosed"},
                   {"event_limit"},
                   {"", "sampled", Unit::Text},
                   {"limit_reached", "limit reached"},
                   {"findings_written"},
                   {"findings_omitted"}};
  for (const SpecResults& spec : results.specs) {
    for (const ProbeResults& probe : spec.probes) {
      const std::string rates = fmt::format("1 in {}", fmt::join(probe.rates_used, ", then 1 in "));
      table.rows.push_back(
          {{to_value(spec.number), probe.name, probe.sites, probe.delivered, probe.lost,
            to_value(probe.only_rate()), json_text(probe.rates_used), probe.overflow,
            probe.unclosed, to_value(probe.limit), probe.was_sampled() ? rates : "no",
            probe.limit_reached, probe.findings_written, probe.findings_omitted}});
    }
  }
}

void add_skipped(const Results& results, Table& table) {
  using Row = const SkippedKernel&;
  TableBuilder columns(table, results.skipped);
  columns.add({"kernel", "kernel", Unit::Kernel}, &SkippedKernel::kernel);
  columns.add({"launches", "launches"}, &SkippedKernel::launches);
  columns.add({"reason", "reason", Unit::Text}, [](Row row) { return describe(row.outcome).name; });
  columns.add({"hint", "", Unit::Text}, &SkippedKernel::remedy);
  columns.add({"detail", "", Unit::Text}, [](Row row) { return text_or_null(row.detail); });
}

void add_disturbances(const Results& results, Table& table) {
  table.columns = {{"spec", results.specs.size() > 1 ? "spec" : ""},
                   {"kernel", "kernel", Unit::Kernel},
                   {"block_threads", "threads"},
                   {"probed", "probed"},
                   {"registers", "registers"},
                   {"spill_bytes"},
                   {"local_bytes", "local bytes"},
                   {"blocks_per_sm"},
                   {"occupancy", "occupancy", Unit::Fraction}};
  for (const Disturbance& kernel : results.kernels) {
    for (const bool is_probed : {false, true}) {
      const Disturbance::Side side = kernel.side(is_probed);
      table.rows.push_back(
          {{to_value(kernel.spec), kernel.kernel, to_value(kernel.footprints.block_threads),
            is_probed, to_value(side.registers), to_value(side.spill_bytes),
            to_value(side.local_bytes), to_value(side.blocks_per_sm), side.occupancy}});
    }
  }
}

void add_messages(const std::vector<std::string>& messages, Table& table) {
  TableBuilder(table, messages).add({"message", "message", Unit::Text}, std::identity());
}

void add_clocks(const Results& results, Table& table) {
  table.columns = {{"host", "", Unit::Text},
                   {"pid", "process", Unit::Plain},
                   {"device", "GPU"},
                   {"offset_ns"},
                   {"error_ns", "within", Unit::Nanoseconds}};
  for (const TimeSpent& device : results.host.devices) {
    if (!device.clock_offset) continue;
    const collector::Origin& origin = device.origin;
    table.rows.push_back({{text_or_null(origin.host), to_value(origin.pid), to_value(origin.device),
                           *device.clock_offset, to_value(device.clock_error)}});
  }
}

}  // namespace

void add_coverage_tables(const Results& results, std::vector<Table>& tables) {
  add_summary(results, add_coverage_table(tables, "summary"));
  add_specs(results, add_coverage_table(tables, "specs"));
  add_probes(results, add_coverage_table(tables, "probes", "Probes"));
  add_skipped(results, add_coverage_table(tables, "skipped"));
  add_disturbances(results,
                   add_coverage_table(tables, "kernels", "What the probes did to each kernel"));
  add_messages(results.gaps, add_coverage_table(tables, "gaps"));
  add_messages(results.warnings, add_coverage_table(tables, "warnings"));
  add_clocks(results, add_coverage_table(tables, "clocks"));
}

}  // namespace ptxprobe
