// Last events as JSON lines: one for each warp.
#include <fmt/core.h>

#include <bit>

#include "report/flight/flight_report.h"
#include "report/json_values.h"

namespace ptxprobe::cli {
namespace {

std::string captured_json(const collector::CapturedValue& value, const probes::Expr& expr) {
  if (!value.is_list) return json_value(value.elements.at(0));
  const bool is_object = !value.names.empty() || (expr.kind == probes::ExprKind::Field &&
                                                  expr.field == probes::Field::Registers);
  std::string text;
  for (size_t i = 0; i < value.elements.size(); ++i) {
    if (i != 0) text += ',';
    if (is_object) text += json_string(value.names.at(i)) + ':';
    text += json_value(value.elements[i]);
  }
  return is_object ? '{' + text + '}' : '[' + text + ']';
}

std::string lanes_json(const LastEvent& event, const probes::Probe& probe) {
  std::string text;
  uint32_t rank = 0;
  for (uint32_t lanes = event.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
    text +=
        fmt::format(R"({}{{"lane":{},"fields":{{)", rank == 0 ? "" : ",", std::countr_zero(lanes));
    const std::vector<collector::CapturedValue> fields = event.fields(rank);
    for (size_t i = 0; i < fields.size(); ++i) {
      const probes::NamedExpr& capture = probe.captures.at(i);
      text += fmt::format("{}{}:{}", i == 0 ? "" : ",", json_string(capture.name),
                          captured_json(fields[i], capture.expr));
    }
    text += "}}";
  }
  return text;
}

}  // namespace

std::string json_last_events(const UnfinishedWarps& unfinished, const probes::Spec& spec,
                             uint32_t spec_number, bool is_partial) {
  const std::string end =
      fmt::format(",\"spec\":{}{}}}\n", spec_number, is_partial ? R"(,"partial":true)" : "");
  std::string text;
  for (const auto& [name, event] : unfinished.warps) {
    const abi::Site& site = event.source->emitter.site;
    const probes::Probe& probe = spec.probes.at(site.probe);
    const bool has_line = !site.file.empty();
    text += fmt::format(
        R"({{"type":"last_event","probe":{},"kernel":{},"pid":{},"device":{},"launch":{},)"
        R"("site":{},"block":[{},{},{}],"warp":{},"file":{},"line":{},"ptx_line":{},"opcode":{},)"
        R"("lanes":[{}]{})",
        json_string(probe.name), json_string(event.source->kernel), name.pid, name.device,
        name.launch, site.id, name.block_x, name.block_y, name.block_z, name.warp,
        has_line ? json_string(site.file) : "null", has_line ? std::to_string(site.line) : "null",
        site.ptx_line, json_string(site.opcode), lanes_json(event, probe), end);
  }
  if (unfinished.omitted == 0) return text;
  return text +
         fmt::format(R"({{"type":"last_events_omitted","records":{}{})", unfinished.omitted, end);
}

}  // namespace ptxprobe::cli
