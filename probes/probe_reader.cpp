// Reads one probe: its `code`, its aggregates and its other keys.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "probes/histogram.h"
#include "probes/readers.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

// Collects the names of user functions that are called. Expressions can't be parsed until these are
// compiled, so it works on tokens. The first `skipped` tokens of each expression are ignored.
void collect_calls(const YamlNode& node, size_t skipped, std::vector<std::string>& names) {
  for (const YamlPtr& item : node.items) collect_calls(*item, skipped, names);
  for (const YamlEntry& entry : node.entries) collect_calls(*entry.value, skipped, names);
  std::vector<Token> tokens;
  try {
    tokens = tokenise(node.text);
  } catch (const ExprError&) {
    return;  // Parsing will report it.
  }
  for (size_t i = skipped; i + 1 < tokens.size(); ++i) {
    const std::string_view name = tokens[i].text;
    if (tokens[i].kind == Token::Kind::Name && tokens[i + 1].text == "(" && is_identifier(name) &&
        !is_built_in_call(name) && std::ranges::count(names, name) == 0) {
      names.emplace_back(name);
    }
  }
}

std::vector<std::string> called_names(const YamlNode& probe) {
  std::vector<std::string> names;
  for (const std::string_view key : {"from", "to", "when", "capture", "by", "aggregate", "set"}) {
    const size_t aggregator_tokens = key == "aggregate" ? 1 : 0;
    if (const YamlNode* value = probe.get(key)) collect_calls(*value, aggregator_tokens, names);
  }
  return names;
}

size_t offset_of(const YamlNode& code, const CodeError& error) {
  if (error.line == 0) return code.offset;
  const std::string& text = code.text;
  size_t start = 0;
  for (unsigned line = 1; line < error.line && start < text.size(); ++line) {
    start = std::min(text.find('\n', start), text.size() - 1) + 1;
  }
  // A column beyond the line's text stays on that line.
  const std::string_view line =
      std::string_view(text).substr(start, text.find('\n', start) - start);
  const size_t last = line.find_last_not_of(" \t");
  const size_t column = std::max(error.column, 1U) - 1;
  if (last == std::string_view::npos) return code.locate(start);
  return column <= last ? code.locate(start + column) : code.locate(start + last) + 1;
}

// Compiles the probe's `code`. The functions that it calls go into `scope` and `all_functions`.
void read_code(const YamlNode& probe, const CodeCompiler& compile, Scope& scope,
               std::vector<UserFunction>& all_functions) {
  const YamlEntry* entry = probe.find("code");
  if (entry == nullptr) return;
  const YamlNode& code = *entry->value;
  if (code.kind != YamlNode::Kind::Scalar) {
    code.fail("'code' must be text", "write code: | and put the C++ on indented lines under it");
  }
  if (!compile) entry->key->fail("'code' can't be used here: there is no compiler for it");
  std::vector<UserFunction> functions;
  try {
    functions = compile(code.text, called_names(probe));
  } catch (const CodeError& error) {
    code.source->fail(offset_of(code, error), error.what(), error.hint);
  }
  scope.has_code = true;
  for (UserFunction& function : functions) {
    scope.functions[function.name] = {static_cast<uint32_t>(all_functions.size()), function.result,
                                      function.parameters};
    all_functions.push_back(std::move(function));
  }
}

constexpr uint32_t kMaxSteps = 256;
constexpr uint32_t kOuterBuckets = 3;  // Underflow, overflow and NaN.
constexpr size_t kBucketCopies = 12;   // Copies of the value in bucket_of()'s term, at most.

Term bound(const Expr& expr) {
  check(expr, AttachSet::all());
  const std::optional<Term> number = constant_number(expr);
  if (!number) {
    throw ExprError(expr.position, "the bounds and the step of lhist must be constant numbers",
                    "as in lhist(latency, 0, 1000, 50); params work too");
  }
  const bool fits = number->type == Scalar::F64
                        ? std::isfinite(std::bit_cast<double>(number->bits))
                        : number->type == Scalar::I64 || number->bits >> 63 == 0;
  if (!fits) {
    throw ExprError(expr.position, "this is too large for lhist",
                    "values beyond the bounds get buckets of their own");
  }
  return *number;
}

// `arguments` are lo, hi and step.
void read_bounds(std::span<const Expr> arguments, Aggregate& histogram) {
  const Term bounds[] = {bound(arguments[0]), bound(arguments[1]), bound(arguments[2])};
  const Scalar type =
      std::ranges::count(bounds, Scalar::F64, &Term::type) != 0 ? Scalar::F64 : Scalar::I64;
  histogram.low = build::convert(bounds[0], type);
  histogram.high = build::convert(bounds[1], type);
  histogram.step = build::convert(bounds[2], type);
  if (build::compare(Op::Less, histogram.low, histogram.high).bits == 0) {
    throw ExprError(arguments[1].position, "lhist's hi must be above its lo",
                    "write lhist(x, lo, hi, step)");
  }
  if (build::compare(Op::Less, build::constant(type, 0), histogram.step).bits == 0) {
    throw ExprError(arguments[2].position, "lhist's step must be above 0");
  }
  if (bucket_count(histogram) > kMaxSteps + kOuterBuckets) {
    throw ExprError(arguments[2].position,
                    fmt::format("lhist can have at most {} steps", kMaxSteps),
                    "take a larger step or a smaller range, or use hist(x)");
  }
}

double read_share(const Expr& expr) {
  check(expr, AttachSet::all());
  const std::optional<Term> number = constant_number(expr);
  const double share =
      number ? std::bit_cast<double>(build::convert(*number, Scalar::F64).bits) : -1;
  if (std::isnan(share) || share < 0 || share > 1) {
    throw ExprError(expr.position, "quantile's q must be a constant number from 0 to 1",
                    "the 99th percentile is quantile(x, 0.99); params work too");
  }
  return share;
}

// Whether `expr` is `size`, perhaps converted, scaled by a constant, or chosen by a condition.
bool is_bytes(const Expr& expr) {
  const std::vector<Expr>& operands = expr.operands;
  const auto is_number = [](const Expr& operand) { return constant_number(operand).has_value(); };
  switch (expr.kind) {
    case ExprKind::Multiply:
      return std::ranges::any_of(operands, is_bytes) && std::ranges::any_of(operands, is_number);
    case ExprKind::Divide: return is_bytes(operands[0]) && is_number(operands[1]);
    case ExprKind::Select:
      return is_bytes(operands[1]) ? is_bytes(operands[2]) || is_number(operands[2])
                                   : is_bytes(operands[2]) && is_number(operands[1]);
    case ExprKind::Call:
      return expr.function >= Function::ToU8 && expr.function <= Function::ToF64 &&
             is_bytes(operands[0]);
    default: return is_field(expr, Field::Size);
  }
}

// For `level: warp`, where only the lowest lane's values count. A sum of `size` is rewritten to
// cover every lane for which `when` holds, so that it gives the same bytes at either level.
void sum_bytes_over_lanes(Aggregate& aggregate, const Expr& when) {
  if (aggregate.kind != AggregateKind::Sum || !is_bytes(aggregate.expr)) return;
  const Expr zero{.scalar = Scalar::I64, .bits = 0};
  const Expr own{.kind = ExprKind::Select, .operands = {when, aggregate.expr, zero}};
  aggregate.expr = {.kind = ExprKind::Call, .function = Function::WarpSum, .operands = {own}};
}

Aggregate read_aggregate(ExprReader& reader, const NamedNode& item) {
  const YamlNode& node = *item.value;
  AggregateCall call = within(node, [&] { return parse_aggregate(node.text, reader.scope()); });
  Aggregate aggregate{.name = item.name, .kind = call.kind, .expr = {.scalar = Scalar::I64}};
  if (call.arguments.empty()) return aggregate;

  Expr& value = aggregate.expr = std::move(call.arguments[0]);
  if (is_field(value, Field::Registers)) fail_in(node, misplaced_registers(value));
  const bool is_linear = call.kind == AggregateKind::LinearHist;
  const bool has_buckets =
      is_linear || call.kind == AggregateKind::Hist || call.kind == AggregateKind::Quantile;
  const ExprType type = reader.type_of(node, value, has_buckets ? kBucketCopies : 1);
  if (type == ExprType::Text && call.kind != AggregateKind::CountDistinct) {
    fail_in(node, {value.position,
                   fmt::format("{}() needs a number, but this is text", info(call.kind).name),
                   "to get a row for each text, put it in 'by'"});
  }
  if (type == ExprType::Bool) {
    value = {.kind = ExprKind::Call, .function = Function::ToS64, .operands = {value}};
  }
  if (is_linear) {
    within(node, [&] { read_bounds(std::span(call.arguments).subspan(1), aggregate); });
  }
  if (call.kind == AggregateKind::Quantile)
    aggregate.share = within(node, [&] { return read_share(call.arguments[1]); });
  return aggregate;
}

constexpr size_t kMaxRegexes = 512;

void check_probe_keys(const YamlNode& probe) {
  if (probe.kind != YamlNode::Kind::Map) {
    probe.fail("expected a probe",
               "a probe is a map, such as {at: load, capture: [addr]}; each ':' needs a space");
  }
  for (const YamlEntry& entry : probe.entries) {
    const std::string& key = entry.key->text;
    if (find_named(report_keys(), key) != nullptr) {
      entry.key->fail(fmt::format("'{}' belongs inside 'report'", key),
                      "indent it under 'report:'");
    }
    if (key == "vars" || key == "params") {
      entry.key->fail(fmt::format("'{}' belongs at the top of a spec file", key),
                      "put it beside 'probes:'");
    }
    entry.check(names_of(probe_keys()));
  }
  if (probe.find("at") == nullptr && probe.find("check") == nullptr) {
    probe.fail("this probe has no 'at'",
               fmt::format("add one of: {}", fmt::join(attach_names(), ", ")));
  }
}

AttachSet read_at(const YamlNode& value) {
  AttachSet at;
  for (const YamlNode* item : value.non_empty_list()) {
    const std::string& name = item->scalar("an attach point");
    if (const AttachPointInfo* point = find_named(attach_points(), name)) {
      at.insert(point->point);
    } else if (const AttachAliasInfo* alias = find_named(attach_aliases(), name)) {
      at.insert(alias->points);
    } else {
      const bool is_list = name.find(',') != std::string::npos;
      item->fail(
          fmt::format("unknown attach point '{}'", name),
          is_list ? "a list goes in brackets: [" + name + "]" : suggest(name, attach_names()));
    }
  }
  return at;
}

Level read_level(const YamlNode& value) {
  const std::string& level = value.scalar("lane or warp");
  if (level == "lane") return Level::Lane;
  if (level == "warp") return Level::Warp;
  value.fail(fmt::format("unknown level '{}'", level), suggest(level, {"lane", "warp"}));
}

bool read_flag(const YamlNode& probe, const char* key) {
  const YamlNode* value = probe.get(key);
  if (value == nullptr) return false;
  const std::optional<Expr> flag = parse_number(value->scalar("true or false"));
  if (!flag || flag->scalar != Scalar::Bool)
    value->fail(fmt::format("'{}' must be true or false", key));
  return flag->bits != 0;
}

class ProbeReader {
 public:
  ProbeReader(const YamlNode& node, const Scope& scope, AttachSet at)
      : node_(node), scope_(scope), reader_(scope, at), probe_{.at = at} {}

  Probe read() && {
    probe_.file = node_.source->name();
    probe_.line = node_.source->line_of(node_.offset);
    if (const YamlNode* name = node_.get("name")) {
      probe_.name = name->scalar("a name");
      name->check_name(probe_.name);
    }
    if (const YamlNode* kernel = node_.get("kernel")) read_kernel(*kernel);
    if (node_.find("check") != nullptr) read_check(node_, scope_, probe_);
    read_region();
    if (const YamlNode* when = node_.get("when")) probe_.when = reader_.condition(*when);
    if (const YamlNode* level = node_.get("level")) probe_.level = read_level(*level);
    probe_.detail = read_flag(node_, "detail");
    probe_.prefer_lifted = read_flag(node_, "prefer_lifted");
    probe_.sample = count("sample", UINT32_MAX).value_or(1);
    probe_.limit = count("limit", INT64_MAX);
    probe_.has_capture = node_.find("capture") != nullptr;
    for (const NamedNode& item : named("capture", "captures", kMaxCaptures)) {
      probe_.captures.push_back({item.name, reader_.capture(*item.value).expr});
    }
    for (const NamedNode& item : named("by", "keys", kMaxKeys)) {
      probe_.by.push_back({item.name, reader_.expression(*item.value).expr});
    }
    if (const YamlNode* aggregates = node_.get("aggregate")) read_aggregates(*aggregates);
    probe_.max_keys = count("max_keys", kMostMaxKeys)
                          .value_or(keeps_values() ? kDefaultMaxValues : kDefaultMaxKeys);
    add_implied_keys();
    if (const YamlNode* set = node_.get("set")) read_set(*set);
    check_combinations();
    // Last, since it is checked against the keys and aggregates.
    if (const YamlNode* report = node_.get("report")) {
      probe_.report = std::make_shared<Report>(read_report(*report, scope_, probe_));
    }
    return std::move(probe_);
  }

 private:
  std::optional<uint64_t> count(std::string_view key, int64_t most) {
    const YamlNode* value = node_.get(key);
    return value != nullptr ? std::optional(reader_.count(*value, key, most)) : std::nullopt;
  }

  std::vector<NamedNode> named(std::string_view key, std::string_view noun, size_t most) const {
    const YamlNode* value = node_.get(key);
    return value != nullptr ? named_nodes(*value, noun, most) : std::vector<NamedNode>();
  }

  void refuse(std::string_view key, std::string_view because, std::string hint) const {
    if (const YamlEntry* entry = node_.find(key)) {
      entry->key->fail(fmt::format("'{}' {}", key, because), std::move(hint));
    }
  }

  bool keeps_values() const {
    return std::ranges::any_of(probe_.aggregates, &Aggregate::keeps_values);
  }

  void check_combinations() const {
    if (!probe_.check) refuse("timeout", "is only for check: hang", "");
    if (probe_.aggregates.empty()) {
      refuse("by", "groups aggregates, and this probe has none", "add aggregate: {n: count()}");
      refuse("report", "reads aggregates, and this probe has none", "add aggregate: {n: count()}");
    }
    if (probe_.by.empty() && !keeps_values()) {
      refuse("max_keys", "sizes the table of 'by', and this probe has none",
             "add a 'by', or remove 'max_keys'");
    }
    if (!probe_.emits_events()) {
      refuse("limit", "counts events, and this probe emits none",
             "add a 'capture', or remove 'limit'");
    }
  }

  void read_kernel(const YamlNode& value) {
    for (const YamlNode* item : value.non_empty_list()) {
      try {
        probe_.kernels.emplace_back(item->scalar("a kernel pattern"));
      } catch (const std::invalid_argument& error) {
        item->fail(error.what());
      }
      if (item->text.starts_with("regex:") && ++scope_.usage->regexes > kMaxRegexes) {
        item->fail(fmt::format("there can be at most {} regular expressions", kMaxRegexes),
                   "use globs, or join them with '|'");
      }
    }
  }

  void read_region() {
    if (!probe_.at.contains(AttachPoint::Region)) {
      for (const std::string_view key : {"from", "to"}) {
        refuse(key, "marks an end of a region, and this probe is not at one",
               "write at: region, or narrow the sites with 'when'");
      }
      return;
    }
    const YamlNode& at = *node_.get("at");
    if (probe_.at != AttachSet{AttachPoint::Region}) {
      at.fail("a region can't share a probe with other attach points",
              "give it a probe of its own");
    }
    ExprReader ends(scope_, {AttachPoint::Instruction});
    const auto end = [&](std::string_view key) {
      const YamlNode* value = node_.get(key);
      if (value == nullptr) {
        at.fail(fmt::format("this region has no '{}'", key),
                "give both ends, as in from: line == 40 and to: line == 55");
      }
      Expr condition = ends.condition(*value, ExprReader::Known::Statically);
      // A bare line number would be true at every instruction.
      if (constant_number(condition)) {
        value->fail(fmt::format("'{}' is a condition, not a number", key),
                    fmt::format("write {}: line == {}", key, value->text));
      }
      return condition;
    };
    probe_.from = end("from");
    probe_.to = end("to");
  }

  void read_aggregates(const YamlNode& value) {
    for (const NamedNode& item : named_nodes(value, "aggregates", kMaxAggregates)) {
      probe_.aggregates.push_back(read_aggregate(reader_, item));
      if (probe_.level == Level::Warp) sum_bytes_over_lanes(probe_.aggregates.back(), probe_.when);
    }
    if (probe_.aggregates.empty()) value.fail("'aggregate' is empty", "try {n: count()}");
  }

  void add_implied_keys() {
    std::vector<NamedExpr>& by = probe_.by;
    auto at = std::ranges::find_if(
        by, [](const NamedExpr& key) { return is_field(key.expr, Field::Location); });
    if (at == by.end()) return;
    for (NamedExpr& key : keys_of_location()) {
      if (std::ranges::count(by, key.name, &NamedExpr::name) == 0 &&
          std::ranges::count(probe_.aggregates, key.name, &Aggregate::name) == 0)
        at = by.insert(at + 1, std::move(key));
    }
  }

  void read_set(const YamlNode& value) {
    for (const YamlNode* item : value.list()) item->map("set", "{t0: clock}");
    for (const NamedNode& item : named_nodes(value, "values to set", kMaxVariables)) {
      const VariableType& type = declared_type(*item.key);
      Expr expr = reader_.expression(*item.value).expr;
      // Floats and bools convert directly. An integer goes through u32() or the like, to narrow it.
      if (type.scalar == Scalar::F64 || type.scalar == Scalar::Bool) {
        expr = converted(std::move(expr), type.scalar, item.name);
      }
      if (type.narrow) {
        expr = {.kind = ExprKind::Call,
                .text = item.name,
                .function = *type.narrow,
                .operands = {expr}};
      }
      reader_.type_of(*item.value, expr);
      probe_.sets.push_back({scope_.values.at(item.name).index, std::move(expr)});
    }
    if (probe_.sets.empty()) value.fail("'set' is empty", "try {t0: clock}");
  }

  const VariableType& declared_type(const YamlNode& key) const {
    Names known;
    for (const auto& [name, type] : scope_.variables) {
      if (name == key.text) return *type;
      known.push_back(name);
    }
    key.fail(fmt::format("'{}' is not a var", key.text),
             known.empty()
                 ? fmt::format("declare it at the top of a spec file: vars: {{{}: u64}}", key.text)
                 : suggest(key.text, known));
  }

  const YamlNode& node_;
  const Scope& scope_;
  ExprReader reader_;
  Probe probe_;
};

}  // namespace

Probe read_probe(const YamlNode& node, Scope scope, const CodeCompiler& compile,
                 std::vector<UserFunction>& functions) {
  check_probe_keys(node);
  // These two come first, since expressions are checked against them.
  const AttachSet at = node.find("check") != nullptr ? AttachSet{AttachPoint::Instruction}
                                                     : read_at(*node.get("at"));
  read_code(node, compile, scope, functions);
  return ProbeReader(node, scope, at).read();
}

}  // namespace ptxprobe::probes
