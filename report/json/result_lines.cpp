#include "report/json/result_lines.h"

#include <bit>

#include "probes/histogram.h"
#include "results/callers.h"
#include "results/probe_exports.h"
#include "results/probe_tables.h"
#include "results/spread.h"

namespace ptxprobe::report {
namespace {

using abi::HostKind;

void add_process(Json& object, const collector::Origin& origin) {
  if (!origin.host.empty()) object["host"] = origin.host;
  object["pid"] = origin.pid;
}

Json key_json(const probes::Probe& probe, const collector::Row& row) {
  Json key = Json::object();
  for (size_t i = 0; i < probe.by.size(); ++i) key[probe.by[i].name] = json_of(row.key.at(i));
  return key;
}

/// `values`, and then the row's aggregates.
Json values_json(const probes::Probe& probe, const collector::Row& row,
                 Json values = Json::object()) {
  for (size_t i = 0; i < probe.aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    const auto bucket_json = [&](const auto& bucket) {
      const auto [min, max] = probes::bucket_bounds(aggregate, bucket.first);
      return Json{{"min", json_of(min)}, {"max", json_of(max)}, {"count", bucket.second}};
    };
    values[aggregate.name] = is_histogram(aggregate) ? json_array(row.histograms.at(i), bucket_json)
                                                     : json_of(row.values.at(i));
  }
  return values;
}

std::string spec_line(Json line, const SpecResults& spec) {
  line["spec"] = spec.number;
  if (spec.is_partial) line["partial"] = true;
  return json_line(line);
}

std::string probe_line(Json line, const SpecResults& spec, const ProbeResults& probe) {
  if (probe.was_sampled()) line["sample"] = probe.rates_used.back();
  if (probe.rates_used.size() > 1) line["sample_rates"] = probe.rates_used;
  return spec_line(std::move(line), spec);
}

Json spread_json(const ProbeResults& probe, const collector::Row& row, const Spread& spread) {
  Json shares(probe.shares.size(), Json::object());
  for (size_t i = 0; i < probe.shares.size(); ++i) {
    add_process(shares[i], probe.shares[i].origin);
    shares[i].update(
        {{"device", probe.shares[i].origin.device}, {"value", json_of(spread.values[i])}});
  }
  return {{"type", "spread"},
          {"probe", probe.name},
          {"key", key_json(*probe.probe, row)},
          {"aggregate", probe.probe->aggregates[spread.aggregate].name},
          {"shares", shares},
          {"mean", json_of(to_value(spread.mean))},
          {"stddev", json_of(to_value(spread.stddev))},
          {"cv", json_of(to_value(spread.cv))}};
}

Json last_event_json(const WarpId& warp, const LastEvent& event, const SpecResults& spec) {
  const abi::Site& site = event.source->emitter.site;
  const probes::Probe& probe = *spec.probes.at(site.probe).probe;
  Json lanes = Json::array();
  for (uint32_t rest = event.lanes; rest != 0; rest &= rest - 1) {
    const std::vector<collector::CapturedValue> values = event.fields(lanes.size());
    Json fields = Json::object();
    for (size_t i = 0; i < values.size(); ++i) {
      fields[probe.captures.at(i).name] = capture_json(probe.captures[i], values[i]);
    }
    lanes.push_back({{"lane", std::countr_zero(rest)}, {"fields", fields}});
  }
  return {{"type", "last_event"},
          {"probe", probe.name},
          {"kernel", event.source->kernel},
          {"pid", warp.pid},
          {"device", warp.device},
          {"launch", warp.launch},
          {"site", site.id},
          {"block", {warp.block_x, warp.block_y, warp.block_z}},
          {"warp", warp.warp},
          {"file", json_of(text_or_null(site.file))},
          {"line", site.file.empty() ? Json() : Json(site.line)},
          {"ptx_line", site.is_lifted ? Json() : Json(site.ptx_line)},
          {"pc", site.is_lifted ? Json(site.pc) : Json()},
          {"machine_opcode", json_of(text_or_null(site.machine_opcode))},
          {"opcode", site.opcode},
          {"lanes", lanes}};
}

}  // namespace

std::string aggregate_lines(const SpecResults& spec) {
  std::string lines;
  for (const ProbeResults& probe : spec.probes) {
    for (const collector::Row& row : probe.rows) {
      lines += probe_line({{"type", "aggregate"},
                           {"probe", probe.name},
                           {"key", key_json(*probe.probe, row)},
                           {"values", values_json(*probe.probe, row)}},
                          spec, probe);
      for (const Spread& spread : spreads_of(probe, row)) {
        lines += probe_line(spread_json(probe, row, spread), spec, probe);
      }
    }
  }
  return lines;
}

std::string finding_lines(const SpecResults& spec) {
  std::string lines;
  for (const ProbeResults& probe : spec.probes) {
    for (const Finding& finding : probe.findings) {
      const collector::Row& row = probe.rows.at(finding.row);
      Json lets = Json::object();
      for (const auto& [name, value] : finding.lets) lets[name] = json_of(value);
      lines += probe_line({{"type", "finding"},
                           {"probe", probe.name},
                           {"message", finding.message},
                           {"where", where_json(finding.stack, location_of(probe, finding))},
                           {"key", key_json(*probe.probe, row)},
                           {"values", values_json(*probe.probe, row, std::move(lets))}},
                          spec, probe);
    }
  }
  for (const auto& [warp, event] : spec.unfinished.warps) {
    lines += spec_line(last_event_json(warp, event, spec), spec);
  }
  if (spec.unfinished.omitted == 0) return lines;
  return lines +
         spec_line({{"type", "last_events_omitted"}, {"records", spec.unfinished.omitted}}, spec);
}

std::string host_event_line(const collector::Origin& origin, const abi::HostEvent& event,
                            const std::optional<Allocation>& allocation) {
  const auto is = [&](auto... kinds) { return ((event.kind == kinds) || ...); };
  const auto if_known = [](bool is_known, uint64_t number) {
    return is_known ? Json(number) : Json();
  };
  Json line = {{"type", "host"}, {"kind", name_of(event.kind)}, {"name", event.name}};
  add_process(line, origin);
  line["thread"] = event.thread;
  line["phase"] = json_of(text_or_null(event.phase));
  line["begin"] = event.begin;
  line["end"] = event.end;
  if (is(HostKind::Phase)) return json_line(line);
  line["device"] = event.device;
  line["stream"] = if_known(event.stream != 0, event.stream);
  line["launch"] = event.launch;
  if (is(HostKind::Launch, HostKind::GraphLaunch, HostKind::Copy, HostKind::Fill)) {
    line["gpu_begin"] = if_known(event.is_timed(), event.gpu_begin);
    line["gpu_end"] = if_known(event.is_timed(), event.gpu_end);
    const abi::StackTexts stack = abi::StackTexts::of(event.stack);
    line.update({{"caller", json_of(text_or_null(stack.caller))},
                 {"op", json_of(text_or_null(stack.op))},
                 {"module", json_of(text_or_null(stack.module))}});
  }
  if (is(HostKind::Launch)) {
    line.update({{"grid", event.grid}, {"block", event.block}, {"shared_bytes", event.bytes}});
  }
  if (is(HostKind::Launch, HostKind::GraphLaunch)) line["probed"] = event.was_probed;
  if (event.was_counted) line["counted"] = true;
  if (is(HostKind::Copy, HostKind::Fill, HostKind::Allocate, HostKind::Free)) {
    line.update(
        {{"bytes", event.bytes}, {"address", event.address}, {"memory", name_of(event.memory)}});
  }
  if (is(HostKind::Copy)) {
    line.update({{"source", event.source}, {"source_memory", name_of(event.source_memory)}});
  }
  if (is(HostKind::Allocate, HostKind::Free)) {
    line["allocation"] = allocation ? Json(allocation->number) : Json();
  }
  return json_line(line);
}

}  // namespace ptxprobe::report
