#include "report/exports/summary_tables.h"

#include <fmt/format.h>

namespace ptxprobe::cli::exports {
namespace {

constexpr ColumnType kText = ColumnType::Text;
using Text = std::string_view;

Table& open(TableStore& store, std::string kind, std::vector<Column> columns) {
  return store.open({.kind = std::move(kind), .columns = std::move(columns)});
}

void write_specs(const std::vector<SpecSummary>& specs, TableStore& store) {
  Table& table =
      open(store, "specs", {{"spec"}, {"spec_source", kText}, {"embedded"}, {"replaced"}});
  for (const SpecSummary& spec : specs) {
    for (const std::string& source : spec.sources) {
      table.add_row({uint64_t{spec.number}, Text(source), spec.is_embedded, spec.is_replaced});
    }
  }
}

void write_probes(const std::vector<SpecSummary>& specs, TableStore& store) {
  // clang-format off
  Table& table = open(store, "probes", {
      {"spec"}, {"probe", kText}, {"sites"}, {"delivered"}, {"lost"},
      {"sample"}, {"sample_rates", kText}, {"overflow"}, {"unclosed"},
      {"event_limit"}, {"limit_reached"}, {"findings_written"}, {"findings_omitted"}});
  for (const SpecSummary& spec : specs) {
    for (const ProbeSummary& probe : spec.probes) {
      const std::string rates = fmt::format("[{}]", fmt::join(probe.rates_used, ","));
      table.add_row({
          uint64_t{spec.number}, Text(probe.name), probe.sites, probe.delivered, probe.lost,
          probe.rates_used.size() == 1 ? Cell(uint64_t{probe.rates_used.front()}) : Cell(),
          Text(rates), probe.overflow, probe.unclosed,
          probe.limit ? Cell(*probe.limit) : Cell(), probe.limit_reached(),
          probe.findings_written, probe.findings_omitted});
    }
  }
  // clang-format on
}

void write_skipped(const std::vector<SkippedKernel>& kernels, TableStore& store) {
  Table& table = open(
      store, "skipped",
      {{"kernel", kText}, {"launches"}, {"reason", kText}, {"hint", kText}, {"detail", kText}});
  for (const SkippedKernel& skipped : kernels) {
    const abi::OutcomeInfo& info = abi::describe(skipped.outcome);
    table.add_row({Text(skipped.kernel), skipped.launches, info.name, info.remedy,
                   text_or_null(skipped.detail)});
  }
}

void write_kernels(const std::vector<Disturbance>& kernels, TableStore& store) {
  // clang-format off
  Table& table = open(store, "kernels", {
      {"spec"}, {"kernel", kText}, {"block_threads"}, {"probed"}, {"registers"}, {"spill_bytes"},
      {"local_bytes"}, {"blocks_per_sm"}, {"occupancy", ColumnType::Real}});
  // clang-format on
  for (const Disturbance& kernel : kernels) {
    const abi::Footprints& launch = kernel.footprints;
    for (const bool is_probed : {false, true}) {
      const abi::Footprint& code = is_probed ? launch.after : launch.before;
      const auto spills = spill_bytes(is_probed ? kernel.spills.after : kernel.spills.before, code);
      table.add_row({uint64_t{kernel.spec}, Text(kernel.kernel), uint64_t{launch.block_threads},
                     is_probed, uint64_t{code.registers}, spills ? Cell(uint64_t{*spills}) : Cell(),
                     uint64_t{code.local_bytes}, uint64_t{code.blocks_per_sm},
                     occupancy(launch, code)});
    }
  }
}

void write_messages(std::string kind, const std::vector<std::string>& messages, TableStore& store) {
  Table& table = open(store, std::move(kind), {{"message", kText}});
  for (const std::string& message : messages) table.add_row({Text(message)});
}

}  // namespace

void write_summary_tables(const Results& results, TableStore& store) {
  open(store, "summary",
       {{"launches_probed"},
        {"launches_skipped"},
        {"delivered"},
        {"lost"},
        {"complete"},
        {"stopped"},
        {"trace", kText}})
      .add_row({results.launches_probed, results.launches_skipped, results.delivered, results.lost,
                results.gaps.empty(), results.stopped, text_or_null(results.trace)});
  write_specs(results.specs, store);
  write_probes(results.specs, store);
  write_skipped(results.skipped, store);
  write_kernels(results.kernels, store);
  write_messages("gaps", results.gaps, store);
  write_messages("warnings", results.warnings, store);
}

void write_snapshot_row(uint64_t number, const Status& status, TableStore& store) {
  open(store, "snapshots",
       {{"snapshot"}, {"seconds", ColumnType::Real}, {"launches_probed"}, {"launches_skipped"}})
      .add_row(
          {number, status.seconds, status.so_far.launches_probed, status.so_far.launches_skipped});
}

}  // namespace ptxprobe::cli::exports
