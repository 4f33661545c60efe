#include "report/json/json_format.h"

#include "report/formats.h"
#include "report/json/event_lines.h"
#include "report/json/result_lines.h"

namespace ptxprobe::report {
namespace {

double in_milliseconds(double seconds) { return std::round(seconds * 1000) / 1000; }

Json launches_json(const Results& results) {
  return {{"probed", results.launches_probed}, {"skipped", results.launches_skipped}};
}

Json events_json(const Results& results, uint64_t delivered, uint64_t lost) {
  return {{"delivered", delivered}, {"lost", or_null(results.known_loss(lost))}};
}

Json probe_json(const Results& results, uint32_t spec, const ProbeResults& probe) {
  Json entry = {{"probe", probe.name},
                {"spec", spec},
                {"sites", probe.sites},
                {"events", events_json(results, probe.delivered, probe.lost)},
                {"sample", probe.rates_used.back()}};
  if (probe.rates_used.size() > 1) entry["sample_rates"] = probe.rates_used;
  entry.update({{"overflow", probe.overflow}, {"unclosed", probe.unclosed}});
  if (probe.limit) entry.update({{"limit", *probe.limit}, {"limit_reached", probe.limit_reached}});
  if (probe.has_report) {
    entry["findings"] = {{"written", probe.findings_written}, {"omitted", probe.findings_omitted}};
  }
  return entry;
}

Json skipped_json(const SkippedKernel& skipped) {
  return {{"kernel", skipped.kernel},
          {"launches", skipped.launches},
          {"reason", abi::describe(skipped.outcome).name},
          {"hint", skipped.remedy()},
          {"detail", skipped.detail}};
}

Json disturbance_json(const Disturbance& kernel) {
  const auto side_json = [](const Disturbance::Side& side) {
    return Json{{"registers", side.registers},
                {"spill_bytes", or_null(side.spill_bytes)},
                {"local_bytes", side.local_bytes},
                {"blocks_per_sm", side.blocks_per_sm},
                {"occupancy", side.occupancy}};
  };
  return {{"kernel", kernel.kernel},
          {"spec", kernel.spec},
          {"block_threads", kernel.footprints.block_threads},
          {"before", side_json(kernel.side(false))},
          {"after", side_json(kernel.side(true))}};
}

/// `line`, and then the keys that the summary and the status share.
Json with_totals(Json line, const Results& results) {
  line.update({{"launches", launches_json(results)},
               {"events", events_json(results, results.delivered(), results.lost())},
               {"skipped", json_array(results.skipped, skipped_json)},
               {"complete", results.gaps.empty()},
               {"gaps", results.gaps},
               {"specs", Json::array()},
               {"probes", Json::array()}});
  for (const SpecResults& spec : results.specs) {
    line["specs"].push_back({{"spec", spec.number},
                             {"sources", spec.sources},
                             {"embedded", spec.is_embedded},
                             {"replaced", spec.is_replaced}});
    for (const ProbeResults& probe : spec.probes) {
      line["probes"].push_back(probe_json(results, spec.number, probe));
    }
  }
  return line;
}

std::string row_lines(const Table& table) {
  std::string lines;
  for (const Json& row : table.rows_json()) {
    Json line = {{"type", table.name}};
    line.update(row);
    lines += json_line(line);
  }
  return lines;
}

/// A line for each row of the general tables, and one `host_summary` line.
std::string table_lines(const Results& results) {
  const HostTotals& totals = results.host;
  std::string lines;
  Json host = {{"type", "host_summary"}, {"events", totals.events}, {"span_ns", totals.span}};
  for (const Table& table : results.tables) {
    if (table.name.empty() || table.group == Table::Group::Coverage) continue;
    if (table.group == Table::Group::Host) {
      host[table.name] = table.rows_json();
      continue;
    }
    lines += row_lines(table);
  }
  host.update({{"create_stream", totals.stream_creation.json()},
               {"create_context", totals.context_creation.json()},
               {"wait", totals.waits.json()},
               {"ranges_left_out", totals.ranges_left_out}});
  return totals.events == 0 ? lines : lines + json_line(host);
}

std::string spec_lines(const Results& results) {
  std::string lines;
  for (const SpecResults& spec : unwritten_specs(results)) lines += aggregate_lines(spec);
  for (const SpecResults& spec : unwritten_specs(results)) lines += finding_lines(spec);
  return lines;
}

class JsonFormat : public Format {
 public:
  explicit JsonFormat(Output& output) : output_(output) {}

  OpenSink add_spec(const probes::Spec& spec, uint32_t number,
                    const Allocations& allocations) override {
    return [this, &spec, number, &allocations](const collector::Origin& origin) {
      return make_json_event_sink(spec, number, output_, origin, allocations);
    };
  }

  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& allocation) override {
    output_.write(host_event_line(origin, event, allocation));
  }

  void write_replaced(const SpecResults& spec) override {
    output_.write(aggregate_lines(spec) + finding_lines(spec));
  }

  void write_snapshot(const Results& so_far) override {
    output_.write(json_line({{"type", "snapshot"},
                             {"seconds", in_milliseconds(so_far.seconds)},
                             {"launches", launches_json(so_far)},
                             {"partial", true}}) +
                  spec_lines(so_far));
  }

  void finish(const Results& results) override {
    Json summary = with_totals({{"type", "summary"}}, results);
    summary.update({{"stopped", results.stopped},
                    {"warnings", results.warnings},
                    {"kernels", json_array(results.kernels, disturbance_json)}});
    if (const auto time = results.host.kernel_time())
      summary["gpu_time"] = {{"probed_ns", time->probed}, {"total_ns", time->total}};
    if (!results.trace.empty()) summary["trace"] = results.trace;
    output_.write(table_lines(results) + spec_lines(results) + json_line(summary));
  }

 private:
  Output& output_;
};

}  // namespace

std::unique_ptr<Format> make_json_format(Output& output) {
  return std::make_unique<JsonFormat>(output);
}

std::string json_status(Results so_far) {
  for (SpecResults& spec : so_far.specs) {
    if (spec.is_replaced) continue;
    for (ProbeResults& probe : spec.probes) probe.rates_used = {probe.rate};
  }
  return json_line(with_totals({{"type", "status"},
                                {"on", so_far.is_on},
                                {"seconds", in_milliseconds(so_far.seconds)},
                                {"processes", so_far.processes}},
                               so_far));
}

std::string comparison_json(const Comparison& comparison) {
  std::string lines;
  for (const Table& table : comparison.tables()) lines += row_lines(table);
  return lines + json_line({{"type", "diff_summary"},
                            {"has_times", !comparison.kernels.empty()},
                            {"gaps", comparison.gaps}});
}

}  // namespace ptxprobe::report
