// `ptxprobe list` with no file.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include "cli/commands.h"
#include "probes/catalogue.h"
#include "support/json.h"

namespace ptxprobe::cli {
namespace {

std::vector<std::string> point_names(probes::AttachSet points) {
  std::vector<std::string> names;
  for (const probes::AttachPointInfo& point : probes::attach_points()) {
    if (points.contains(point.point)) names.emplace_back(point.name);
  }
  return names;
}

std::string text_row(std::string_view name, std::string_view help) {
  return fmt::format("  {:<22} {}\n", name, help);
}

std::string field_rows() {
  std::string out;
  std::string_view group;
  for (const probes::FieldInfo& field : probes::fields()) {
    if (to_string(field.group) != group) {
      group = to_string(field.group);
      out += fmt::format("\n{} fields\n", group);
    }
    std::string help(field.help);
    const std::vector<std::string> points = point_names(field.points);
    if (points.size() != probes::attach_points().size()) {
      help += fmt::format(" [at {}]", fmt::join(points, ", "));
    }
    out += text_row(fmt::format("{:<14} {}", field.name, to_string(field.type)), help);
  }
  return out;
}

std::string as_text() {
  std::string out = "Attach points (`at`)\n";
  for (const auto& point : probes::attach_points()) out += text_row(point.name, point.help);
  for (const auto& alias : probes::attach_aliases()) out += text_row(alias.name, alias.help);
  out += field_rows();
  out += "\nFunctions\n";
  for (const auto& function : probes::functions()) {
    out += text_row(fmt::format("{}({})", function.name, function.arguments), function.help);
  }
  out += "\nAggregators (`aggregate`)\n";
  for (const auto& aggregator : probes::aggregators()) {
    out += text_row(fmt::format("{}({})", aggregator.name, aggregator.arguments), aggregator.help);
  }
  out += "\nBuilt-in specs (-p NAME; `ptxprobe list --print NAME` shows one)\n";
  for (const Builtin& builtin : builtins()) out += text_row(builtin.name, builtin.summary);
  return out;
}

std::string as_json() {
  std::string out;
  const auto add = [&](const char* type, std::string_view name, std::string_view help,
                       const Json& more) {
    Json line = {{"type", type}, {"name", name}, {"help", help}};
    line.update(more);
    out += json_line(line);
  };
  for (const auto& each : probes::attach_points())
    add("attach_point", each.name, each.help, Json::object());
  for (const auto& each : probes::attach_aliases()) {
    add("attach_point", each.name, each.help, {{"at", point_names(each.points)}});
  }
  for (const auto& each : probes::fields()) {
    add("field", each.name, each.help,
        {{"group", to_string(each.group)},
         {"value_type", to_string(each.type)},
         {"at", point_names(each.points)}});
  }
  for (const auto& each : probes::functions())
    add("function", each.name, each.help, {{"arguments", each.arguments}});
  for (const auto& each : probes::aggregators())
    add("aggregator", each.name, each.help, {{"arguments", each.arguments}});
  for (const Builtin& each : builtins())
    add("builtin", each.name, each.summary, {{"path", each.path}});
  return out;
}

}  // namespace

std::string catalogue_listing(report::ReportFormat format) {
  return format == report::ReportFormat::Json ? as_json() : as_text();
}

}  // namespace ptxprobe::cli
