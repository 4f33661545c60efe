#include "results/verdict/rules.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <ranges>

#include "probes/readers.h"

namespace ptxprobe {
namespace {

using probes::YamlEntry;
using probes::YamlNode;

constexpr size_t kMostRules = 256;

RuleSubject read_subject(const YamlNode& node) {
  using enum RuleSubject;
  const std::map<std::string_view, RuleSubject> subjects = {{"kernel", Kernel},
                                                            {"line", Line},
                                                            {"call", Call},
                                                            {"allocation", Allocation},
                                                            {"device", Device}};
  const std::string& text = node.scalar("what the rule looks at");
  if (subjects.contains(text)) return subjects.at(text);
  const auto names = std::views::keys(subjects);
  node.fail(fmt::format("a rule can't be for '{}'", text),
            probes::suggest(text, {names.begin(), names.end()}));
}

/// With the `entries` of a report.
probes::Probe make_test(const RuleColumns& columns, const YamlNode& rule,
                        std::vector<YamlEntry> entries) {
  probes::Probe test;
  for (const std::string& name : columns.texts)
    test.by.push_back({name, {.kind = probes::ExprKind::Text}});
  for (const std::string& name : columns.numbers)
    test.by.push_back({name, {.scalar = probes::Scalar::F64}});
  YamlNode report = rule;
  report.entries = std::move(entries);
  probes::SpecUsage usage;
  test.report =
      std::make_shared<probes::Report>(probes::read_report(report, {.usage = &usage}, test));
  return test;
}

/// `value` under another key, which errors place where `entry` is.
YamlEntry renamed(const YamlEntry& entry, const std::string& key, probes::YamlPtr value) {
  YamlNode own = *entry.key;
  own.text = key;
  return {std::make_shared<const YamlNode>(std::move(own)), std::move(value)};
}

/// The rule's `let`, with its gain as one more.
YamlEntry lets_of(const YamlNode& rule) {
  const YamlEntry& gain = *rule.find("gain_ns");
  YamlNode last = rule;
  last.entries = {gain};
  YamlNode all{rule.source, YamlNode::Kind::List, rule.offset};
  if (const YamlEntry* let = rule.find("let")) {
    all.items =
        let->value->kind == YamlNode::Kind::List ? let->value->items : std::vector{let->value};
  }
  all.items.push_back(std::make_shared<const YamlNode>(std::move(last)));
  return renamed(gain, "let", std::make_shared<const YamlNode>(std::move(all)));
}

void read_rule_probe(const YamlNode& node, const FindProbe& find_probe, Rule& rule,
                     RuleColumns& columns) {
  const YamlNode& name = *node.get("probe");
  rule.probe = name.scalar("the name of a probe");
  if (rule.subject != RuleSubject::Line) name.fail("only a rule `for: line` can have a probe");
  const probes::Probe* probe = find_probe(rule.probe);
  if (probe == nullptr) {
    name.fail(fmt::format("there is no probe '{}'", rule.probe),
              "name a probe of a built-in, such as bank_conflicts, or give your own with --spec");
  }
  const auto is_kernel = [](const probes::NamedExpr& key) {
    return is_field(key.expr, probes::Field::Kernel);
  };
  if (std::ranges::none_of(probe->by, is_kernel))
    name.fail(fmt::format("the probe '{}' needs `by: [kernel, location]`", rule.probe));
  for (const probes::Aggregate& aggregate : probe->aggregates) {
    std::erase(columns.numbers, aggregate.name);
    columns.numbers.push_back(aggregate.name);
  }
  std::vector<YamlEntry> entries;
  if (const YamlEntry* when = node.find("probe_when"))
    entries = {renamed(*when, "having", when->value)};
  rule.choice = make_test(columns_of(RuleSubject::Kernel), node, std::move(entries));
}

Rule read_rule(const YamlNode& node, const FindProbe& find_probe) {
  for (const YamlEntry& entry :
       node.map("rules", "[{name: idle, for: call, gain_ns: idle_ns, message: ...}]"))
    entry.check({"name", "for", "probe", "probe_when", "let", "having", "gain_ns", "message"});
  for (const char* key : {"name", "for", "gain_ns", "message"}) {
    if (node.get(key) == nullptr) node.fail(fmt::format("this rule has no `{}`", key));
  }
  Rule rule{node.get("name")->scalar("a name"), read_subject(*node.get("for"))};
  node.get("name")->check_name(rule.name);
  RuleColumns columns = columns_of(rule.subject);
  if (node.get("probe") != nullptr) {
    read_rule_probe(node, find_probe, rule, columns);
  } else if (const YamlNode* when = node.get("probe_when")) {
    when->fail("`probe_when` needs a `probe`");
  }
  const YamlEntry& gain = *node.find("gain_ns");
  std::vector<YamlEntry> entries = {lets_of(node), renamed(gain, "order_by", gain.value),
                                    *node.find("message")};
  if (const YamlEntry* having = node.find("having")) entries.push_back(*having);
  rule.judgement = make_test(columns, node, std::move(entries));
  return rule;
}

probes::Findings run_test(const probes::Probe& test, const std::vector<RuleRow>& rows) {
  std::vector<probes::ReportRow> plain(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const probes::NamedExpr& column : test.by) {
      const auto found = rows[i].values.find(column.name);
      plain[i].key.push_back(found != rows[i].values.end() ? found->second : Value());
    }
  }
  return probes::make_findings(test, plain);
}

}  // namespace

bool Rule::wants_probe(const KernelProfile& profile) const {
  const bool has_evidence = profile.samples > 0 || !profile.counters.empty();
  return !probe.empty() && (!has_evidence || !run_test(choice, {kernel_row(profile)}).top.empty());
}

std::vector<Advice> Rule::apply(const std::vector<RuleRow>& rows) const {
  std::vector<Advice> all;
  for (probes::ReportedRow& found : run_test(judgement, rows).top) {
    const RuleRow& row = rows[found.row];
    Advice& advice =
        all.emplace_back(Advice{name, std::move(found.message), row.location, row.stack});
    const std::optional<double> gain = as_real(found.lets.back().second);
    if (gain && std::isfinite(*gain)) advice.gain = gain;
  }
  return all;
}

std::vector<Rule> load_rules(const std::vector<probes::SpecSource>& sources,
                             const FindProbe& find_probe) {
  std::vector<Rule> rules;
  for (const probes::SpecSource& source : sources) {
    const probes::SourceText text(source.name, source.text);
    const probes::YamlPtr root = probes::parse_yaml(text, false);
    for (const YamlEntry& entry : root->map("a file of rules", "rules: [...]"))
      entry.check({"rules"});
    if (root->get("rules") == nullptr) root->fail("this file has no `rules`");
    for (const YamlNode* node : root->get("rules")->non_empty_list()) {
      Rule rule = read_rule(*node, find_probe);
      std::erase_if(rules, [&](const Rule& earlier) { return earlier.name == rule.name; });
      if (rules.size() == kMostRules)
        node->fail(fmt::format("there may be at most {} rules", kMostRules));
      rules.push_back(std::move(rule));
    }
  }
  return rules;
}

}  // namespace ptxprobe
