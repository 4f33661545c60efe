// Generates the JSON Schema. Each key of the catalogue refers to one of the shapes defined here.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <span>

#include "probes/catalogue.h"
#include "probes/checks.h"

namespace ptxprobe::probes {
namespace {

using Json = nlohmann::ordered_json;

Json shape(std::string_view name) { return {{"$ref", fmt::format("#/definitions/{}", name)}}; }
Json one_or_list(const Json& item) {
  return {{"anyOf", {item, {{"type", "array"}, {"items", item}}}}};
}
Json map_of(const Json& value) { return {{"type", "object"}, {"additionalProperties", value}}; }
// A list may mix bare values, which their text then names, with maps.
Json named(const Json& value) { return one_or_list({{"anyOf", {value, map_of(value)}}}); }

Json closed_map(const Json& properties) {
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

Json closed_map(std::span<const KeyInfo> keys) {
  Json properties;
  // Draft 7 ignores whatever stands beside a $ref.
  for (const KeyInfo& key : keys) {
    properties[key.name] = {{"description", key.help}, {"allOf", Json::array({shape(key.shape)})}};
  }
  return closed_map(properties);
}

Json attach_point() {
  Json choices;
  const auto add = [&](const auto& rows) {
    for (const auto& row : rows)
      choices.push_back({{"const", row.name}, {"description", row.help}});
  };
  add(attach_points());
  add(attach_aliases());
  return {{"anyOf", choices}};
}

// Adds "name(arguments)" for each row. Editors offer the examples as completions.
Json with_calls(Json examples, const auto& rows) {
  for (const auto& row : rows) examples.push_back(fmt::format("{}({})", row.name, row.arguments));
  return examples;
}

Json expression() {
  const Json examples = with_calls(names_of(fields()), functions());
  return {{"allOf", Json::array({shape("scalar")})}, {"examples", examples}};
}

Json aggregator() {
  return {{"type", "string"},
          {"pattern", fmt::format("^\\s*({})\\s*\\(", fmt::join(names_of(aggregators()), "|"))},
          {"examples", with_calls(Json::array(), aggregators())}};
}

Json condition() {
  const Json parts = one_or_list(shape("condition"));
  Json tree = closed_map(Json{{"all", parts}, {"any", parts}, {"not", parts}});
  tree["minProperties"] = tree["maxProperties"] = 1;
  return {{"anyOf", {shape("expression"), tree}}};
}

Json definitions() {
  Json probe = closed_map(probe_keys());
  probe["oneOf"] = {{{"required", Json::array({"at"})}}, {{"required", Json::array({"check"})}}};
  return {
      {"scalar", {{"type", Json::array({"string", "number", "boolean"})}}},
      {"scalars", one_or_list(shape("scalar"))},
      {"text", {{"type", "string"}}},
      {"flag", {{"type", "boolean"}}},
      {"count", {{"type", Json::array({"integer", "string"})}, {"minimum", 1}}},
      {"version", {{"enum", Json::array({1, "1", "1.0"})}}},
      {"params", map_of(shape("scalar"))},
      {"vars", map_of({{"enum", names_of(variable_types())}})},
      {"probes", one_or_list(shape("probe"))},
      {"probe", probe},
      {"attach_point", attach_point()},
      {"at", one_or_list(shape("attach_point"))},
      {"check", {{"enum", names_of(checks())}}},
      {"level", {{"enum", Json::array({"lane", "warp"})}}},
      {"expression", expression()},
      {"expressions", one_or_list(shape("expression"))},
      {"condition", condition()},
      {"named", named(shape("expression"))},
      {"aggregator", aggregator()},
      {"aggregates", named(shape("aggregator"))},
      {"assignments", one_or_list(map_of(shape("expression")))},
      {"report", closed_map(report_keys())},
  };
}

}  // namespace

std::string json_schema() {
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "ptxprobe spec"}};
  schema.update(closed_map(spec_keys()));
  schema["patternProperties"] = {{"^x-", {{"description", "Ignored: a place for YAML anchors"}}}};
  schema["required"] = Json::array({"probes"});
  schema["definitions"] = definitions();
  return schema.dump(2) + "\n";
}

}  // namespace ptxprobe::probes
