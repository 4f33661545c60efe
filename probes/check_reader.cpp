// Reads a probe that names a `check`.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "probes/readers.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

constexpr std::string_view kKeysOfChecks[] = {"name",   "kernel",        "check", "timeout",
                                              "detail", "prefer_lifted", "report"};
constexpr double kLongestTimeout = 1e6;

double read_timeout(const YamlNode& value, const Scope& scope) {
  const std::optional<Term> number = constant_number(ExprReader(scope, {}).expression(value).expr);
  const double seconds =
      number ? std::bit_cast<double>(build::convert(*number, Scalar::F64).bits) : 0;
  if (!(seconds > 0 && seconds <= kLongestTimeout)) {
    value.fail(fmt::format("'timeout' must be a number of seconds, above 0 and at most {:.0f}",
                           kLongestTimeout));
  }
  return seconds;
}

void add_columns(const CheckInfo& check, Probe& probe) {
  const auto add = [&](std::span<const CheckColumn> keys) {
    for (const CheckColumn& key : keys)
      probe.by.push_back({std::string(key.name), parse_expression(key.example, {})});
  };
  probe.by = {{"kernel", parse_expression("kernel", {})}};
  std::ranges::move(keys_of_location(), std::back_inserter(probe.by));
  add(check.keys);
  probe.by.push_back({"location", parse_expression("location", {})});
  add(check.details);
  for (const CheckColumn& column : check.aggregates) {
    const AggregateCall call = parse_aggregate(column.example, {});
    probe.aggregates.push_back(
        {std::string(column.name), call.kind,
         call.arguments.empty() ? Expr{.scalar = Scalar::I64} : call.arguments[0]});
  }
}

}  // namespace

std::vector<NamedExpr> keys_of_location() {
  return {
      {"file", parse_expression(R"(has(user_line) ? user_file : has(pc) ? "SASS" : "PTX")", {}),
       true},
      {"line", parse_expression("has(user_line) ? user_line : has(pc) ? pc : ptx_line", {}), true}};
}

void read_check(const YamlNode& node, const Scope& scope, Probe& probe) {
  const YamlNode& value = *node.get("check");
  const std::string& name = value.scalar("a check");
  const CheckInfo* check = find_named(checks(), name);
  if (check == nullptr)
    value.fail(fmt::format("unknown check '{}'", name), suggest(name, names_of(checks())));
  for (const YamlEntry& entry : node.entries) {
    if (std::ranges::count(kKeysOfChecks, entry.key->text) != 0) continue;
    entry.key->fail(fmt::format("a probe with a 'check' has no '{}'", entry.key->text),
                    "choose its kernels with 'kernel', and its findings in 'report'");
  }
  probe.check = check->check;
  if (const YamlEntry* timeout = node.find("timeout")) {
    if (probe.check != Check::Hang) timeout->key->fail("'timeout' is only for check: hang");
    probe.timeout = read_timeout(*timeout->value, scope);
  }
  add_columns(*check, probe);
}

}  // namespace ptxprobe::probes
