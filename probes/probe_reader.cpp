// The keys of a probe.
#include "probes/probe_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "probes/aggregate_reader.h"
#include "probes/expr_reader.h"
#include "probes/keys.h"
#include "probes/parser.h"
#include "probes/report_reader.h"
#include "probes/yaml_fields.h"

namespace ptxprobe::probes {
namespace {

using Kind = YamlNode::Kind;

constexpr int64_t kMostMaxKeys = int64_t{1} << 20;
constexpr size_t kMaxRegexes = 512;

class ProbeReader {
 public:
  ProbeReader(const SourceText& source, const YamlNode& node, Scope scope)
      : source_(source), node_(node), scope_(std::move(scope)) {}

  Probe read(const CodeTarget& code) && {
    check_keys();
    probe_.file = source_.name();
    probe_.line = source_.line_of(node_.offset);
    with("name", &ProbeReader::read_name);
    with("kernel", &ProbeReader::read_kernel);
    // Expressions are checked against `at` and `code`, and a report against the table.
    with("at", &ProbeReader::read_at);
    read_code(source_, node_, code, scope_);
    read_region();
    with("when", &ProbeReader::read_when);
    with("level", &ProbeReader::read_level);
    with("sample", &ProbeReader::read_sample);
    with("limit", &ProbeReader::read_limit);
    with("capture", &ProbeReader::read_capture);
    with("by", &ProbeReader::read_by);
    with("max_keys", &ProbeReader::read_max_keys);
    with("aggregate", &ProbeReader::read_aggregates);
    add_implied_keys();
    with("set", &ProbeReader::read_set);
    check_combinations();
    with("report", &ProbeReader::read_report);
    with("detail", &ProbeReader::read_detail);
    return std::move(probe_);
  }

 private:
  void with(std::string_view key, void (ProbeReader::*step)(const YamlPtr&)) {
    if (const YamlEntry* entry = node_.find(key)) (this->*step)(entry->value);
  }

  void check_keys() const {
    if (node_.kind != Kind::Map) {
      source_.fail(node_.offset, "expected a probe",
                   "a probe is a map, such as {at: load, capture: [addr]}; each ':' needs a space");
    }
    for (const YamlEntry& entry : node_.entries) {
      const std::string& key = entry.key->text;
      if (find_named(report_keys(), key) != nullptr) {
        source_.fail(entry.key->offset, fmt::format("'{}' belongs inside 'report'", key),
                     "indent it under 'report:'");
      }
      if (key == "vars" || key == "params") {
        source_.fail(entry.key->offset, fmt::format("'{}' belongs at the top of a spec file", key),
                     "put it beside 'probes:'");
      }
      check_key(source_, entry, names_of(probe_keys()));
    }
    if (node_.find("at") == nullptr) {
      source_.fail(node_.offset, "this probe has no 'at'",
                   fmt::format("add one of: {}", fmt::join(attach_names(), ", ")));
    }
  }

  void refuse(std::string_view key, std::string_view because, std::string hint) const {
    if (const YamlEntry* entry = node_.find(key)) {
      source_.fail(entry->key->offset, fmt::format("'{}' {}", key, because), std::move(hint));
    }
  }

  void check_combinations() const {
    if (probe_.aggregates.empty()) {
      refuse("by", "groups aggregates, and this probe has none", "add aggregate: {n: count()}");
      refuse("report", "reads aggregates, and this probe has none", "add aggregate: {n: count()}");
    }
    if (probe_.by.empty()) {
      refuse("max_keys", "sizes the table of 'by', and this probe has none",
             "add a 'by', or remove 'max_keys'");
    }
    if (!probe_.emits_events()) {
      refuse("limit", "counts events, and this probe emits none",
             "add a 'capture', or remove 'limit'");
    }
  }

  void read_name(const YamlPtr& value) {
    probe_.name = scalar_text(source_, *value, "a name");
    check_name(source_, *value, probe_.name);
  }

  void read_kernel(const YamlPtr& value) {
    for (const YamlPtr& item : non_empty_list(source_, value)) {
      try {
        probe_.kernels.emplace_back(scalar_text(source_, *item, "a kernel pattern"));
      } catch (const std::invalid_argument& error) {
        source_.fail(item->offset, error.what());
      }
      if (item->text.starts_with("regex:") && ++scope_.expansion->regexes > kMaxRegexes) {
        source_.fail(item->offset,
                     fmt::format("there can be at most {} regular expressions", kMaxRegexes),
                     "use globs, or join them with '|'");
      }
    }
  }

  void read_at(const YamlPtr& value) {
    for (const YamlPtr& item : non_empty_list(source_, value)) {
      const std::string& name = scalar_text(source_, *item, "an attach point");
      if (const AttachPointInfo* point = find_named(attach_points(), name)) {
        probe_.at.insert(point->point);
      } else if (const AttachAliasInfo* alias = find_named(attach_aliases(), name)) {
        probe_.at.insert(alias->points);
      } else {
        const bool is_list = name.find(',') != std::string::npos;
        source_.fail(
            item->offset, fmt::format("unknown attach point '{}'", name),
            is_list ? "a list goes in brackets: [" + name + "]" : suggest(name, attach_names()));
      }
    }
    reader_.check_against(probe_.at);
  }

  void read_region() {
    if (!probe_.at.contains(AttachPoint::Region)) {
      for (const std::string_view key : {"from", "to"}) {
        refuse(key, "marks an end of a region, and this probe is not at one",
               "write at: region, or narrow the sites with 'when'");
      }
      return;
    }
    const size_t at = node_.find("at")->value->offset;
    if (probe_.at != AttachSet{AttachPoint::Region}) {
      source_.fail(at, "a region can't share a probe with other attach points",
                   "give it a probe of its own");
    }
    ExprReader ends(source_, scope_);
    ends.check_against({AttachPoint::Instruction});
    const auto end = [&](std::string_view key) {
      const YamlEntry* entry = node_.find(key);
      if (entry == nullptr) {
        source_.fail(at, fmt::format("this region has no '{}'", key),
                     "give both ends, as in from: line == 40 and to: line == 55");
      }
      const YamlNode& value = *entry->value;
      Expr condition = ends.condition(value, ExprReader::Known::Statically);
      // It would hold at every instruction.
      if (constant_number(condition)) {
        source_.fail(value.offset, fmt::format("'{}' is a condition, not a number", key),
                     fmt::format("write {}: line == {}", key, value.text));
      }
      return condition;
    };
    probe_.from = end("from");
    probe_.to = end("to");
  }

  void read_when(const YamlPtr& value) { probe_.when = reader_.condition(*value); }

  void read_level(const YamlPtr& value) {
    const std::string& level = scalar_text(source_, *value, "lane or warp");
    if (level != "lane" && level != "warp") {
      source_.fail(value->offset, fmt::format("unknown level '{}'", level),
                   suggest(level, {"lane", "warp"}));
    }
    probe_.level = level == "warp" ? Level::Warp : Level::Lane;
  }

  void read_detail(const YamlPtr& value) {
    const std::optional<Expr> flag = parse_number(scalar_text(source_, *value, "true or false"));
    if (!flag || flag->scalar != Scalar::Bool) {
      source_.fail(value->offset, "'detail' must be true or false");
    }
    probe_.detail = flag->bits != 0;
  }

  void read_sample(const YamlPtr& value) {
    probe_.sample = reader_.count(*value, "sample", std::numeric_limits<uint32_t>::max());
  }

  void read_limit(const YamlPtr& value) {
    probe_.limit = reader_.count(*value, "limit", std::numeric_limits<int64_t>::max());
  }

  void read_max_keys(const YamlPtr& value) {
    probe_.max_keys = reader_.count(*value, "max_keys", kMostMaxKeys);
  }

  void read_capture(const YamlPtr& value) {
    probe_.has_capture = true;
    for (const NamedNode& item : reader_.named(value, "captures", kMaxCaptures)) {
      probe_.captures.push_back({item.name, reader_.capture(*item.value).expr});
    }
  }

  void read_by(const YamlPtr& value) {
    for (const NamedNode& item : reader_.named(value, "keys", kMaxKeys)) {
      probe_.by.push_back({item.name, reader_.expression(*item.value).expr});
    }
  }

  void read_aggregates(const YamlPtr& value) {
    for (const NamedNode& item : reader_.named(value, "aggregates", kMaxAggregates)) {
      probe_.aggregates.push_back(read_aggregate(reader_, item));
      if (probe_.level == Level::Warp) sum_bytes_over_lanes(probe_.aggregates.back(), probe_.when);
    }
    if (probe_.aggregates.empty()) {
      source_.fail(value->offset, "'aggregate' is empty", "try {n: count()}");
    }
  }

  // `location` is for printing. Results also need the whole path, and the line as a number.
  void add_implied_keys() {
    std::vector<NamedExpr>& by = probe_.by;
    auto at = std::ranges::find_if(
        by, [](const NamedExpr& key) { return is_field(key.expr, Field::Location); });
    if (at == by.end()) return;
    for (const auto& [name, text] : {std::pair{"file", R"(has(line) ? file : "PTX")"},
                                     {"line", "has(line) ? line : ptx_line"}}) {
      if (std::ranges::count(by, name, &NamedExpr::name) != 0 ||
          std::ranges::count(probe_.aggregates, name, &Aggregate::name) != 0)
        continue;
      at = by.insert(at + 1, {name, parse_expression(text, scope_), /*is_implied=*/true});
    }
  }

  void read_set(const YamlPtr& value) {
    for (const YamlPtr& item : as_list(value)) map_entries(source_, *item, "set", "{t0: clock}");
    for (const NamedNode& item : reader_.named(value, "values to set", kMaxVariables)) {
      const VariableType& type = declared_type(*item.key);
      Expr expr = reader_.expression(*item.value).expr;
      // Floats and bools convert directly. An integer goes by its function, which also cuts it.
      if (type.scalar == Scalar::F64 || type.scalar == Scalar::Bool) {
        expr = converted(std::move(expr), type.scalar, item.name);
      }
      if (type.cut) {
        expr = {
            .kind = ExprKind::Call, .text = item.name, .function = *type.cut, .operands = {expr}};
      }
      reader_.type_of(*item.value, expr);
      probe_.sets.push_back({scope_.values.at(item.name).index, std::move(expr)});
    }
    if (probe_.sets.empty()) source_.fail(value->offset, "'set' is empty", "try {t0: clock}");
  }

  const VariableType& declared_type(const YamlNode& key) const {
    Names known;
    for (const auto& [name, type] : scope_.variables) {
      if (name == key.text) return *type;
      known.push_back(name);
    }
    source_.fail(
        key.offset, fmt::format("'{}' is not a var", key.text),
        known.empty()
            ? fmt::format("declare it at the top of a spec file: vars: {{{}: u64}}", key.text)
            : suggest(key.text, known));
  }

  void read_report(const YamlPtr& value) {
    probe_.report = probes::read_report(source_, *value, scope_, probe_);
  }

  const SourceText& source_;
  const YamlNode& node_;
  Scope scope_;
  ExprReader reader_{source_, scope_};
  Probe probe_;
};

}  // namespace

Probe read_probe(const SourceText& source, const YamlNode& node, const Scope& file_scope,
                 const CodeTarget& code) {
  return ProbeReader(source, node, file_scope).read(code);
}

}  // namespace ptxprobe::probes
