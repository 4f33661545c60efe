// Names the columns of a probe's table, and checks the report's expressions against them.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "probes/readers.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMaxLets = 32;

// Finds the ':' of `value:format`, or npos. Skips colons in strings and those of `a ? b : c`.
size_t format_colon(std::string_view field) {
  char quote = 0;
  size_t conditionals = 0;
  for (size_t at = 0; at < field.size(); ++at) {
    const char c = field[at];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '?') {
      ++conditionals;
    } else if (c == ':' && conditionals-- == 0) {
      return at;
    }
  }
  return std::string::npos;
}

class ReportReader {
 public:
  ReportReader(const Scope& probe_scope, const Probe& probe)
      : probe_(probe),
        scope_{.has_code = probe_scope.has_code, .is_report = true, .usage = probe_scope.usage} {
    for (const auto& [name, value] : probe_scope.values) {
      if (value.kind != ExprKind::Variable) scope_.values[name] = value;
    }
    for (const NamedExpr& key : probe.by) {
      Field field = key.expr.kind == ExprKind::Field ? key.expr.field : Field{};
      for (const Field path : {Field::File, Field::InnerFile, Field::UserFile}) {
        if (shows_field(key.expr, path)) field = path;
      }
      add_column(key.name, check(key.expr, probe.at).type, field);
      if (key.is_implied) shown_.pop_back();
    }
    for (const Aggregate& aggregate : probe.aggregates) add_aggregate(aggregate);
  }

  Report read(const YamlNode& node) && {
    for (const YamlEntry& entry : node.map("report", "{order_by: n, top: 10}")) {
      entry.check(names_of(report_keys()));
    }
    if (const YamlNode* let = node.get("let")) read_lets(*let);
    if (const YamlNode* having = node.get("having")) {
      report_.having =
          hoist_table_calls({.kind = ExprKind::And, .operands = {reader_.condition(*having)}});
    }
    if (const YamlNode* order = node.get("order_by")) read_order(*order);
    if (const YamlNode* top = node.get("top")) {
      report_.top = reader_.count(*top, "top", std::numeric_limits<int32_t>::max());
    }
    if (const YamlNode* message = node.get("message")) {
      read_message(*message);
    } else {
      list_every_column();
    }
    return std::move(report_);
  }

 private:
  Expr next_column(const std::string& name, ExprType type) {
    return {.kind = ExprKind::Column, .text = name, .index = columns_++, .type = type};
  }

  // If the column is a plain `field`, it gets that field's checks and default format.
  void add_column(const std::string& name, ExprType type, Field field = {}) {
    Expr& column = shown_.emplace_back(next_column(name, type));
    column.field = field;
    if (!scope_.values.emplace(name, column).second) {
      scope_.unusable.try_emplace(name, 0, fmt::format("'{}' has two meanings here", name),
                                  "give each key, aggregate and param a name of its own");
    }
  }

  void add_aggregate(const Aggregate& aggregate) {
    if (aggregate.kind == AggregateKind::Hist || aggregate.kind == AggregateKind::LinearHist) {
      ++columns_;
      scope_.unusable.try_emplace(
          aggregate.name, 0,
          fmt::format("'{}' is a histogram, which a report can't use", aggregate.name),
          "add an aggregate that is one number, such as avg(x) or max(x)");
      return;
    }
    if (aggregate.kind == AggregateKind::CountDistinct)
      return add_column(aggregate.name, ExprType::Integer);
    add_column(aggregate.name, aggregate.kind == AggregateKind::Avg
                                   ? ExprType::Float
                                   : check(aggregate.expr, probe_.at).type);
  }

  // Makes each call over the whole table a step, so that it is computed once and not for each row.
  Expr hoist_table_calls(Expr expr) {
    for (Expr& operand : expr.operands) operand = hoist_table_calls(std::move(operand));
    if (expr.kind != ExprKind::Call || !info(expr.function).spans_table()) return expr;
    Expr argument = expr.operands.empty() ? Expr() : std::move(expr.operands[0]);
    report_.steps.push_back({.over_table = expr.function, .expr = std::move(argument)});
    return next_column({}, ExprType::Numeric);
  }

  void read_lets(const YamlNode& value) {
    for (const YamlNode* item : value.list()) {
      item->map("let", "{waste: f64(used) / needed}");
    }
    for (const NamedNode& let : named_nodes(value, "lets", kMaxLets)) {
      let.key->check_identifier("let");
      if (scope_.values.contains(let.name) || scope_.unusable.contains(let.name)) {
        let.key->fail(fmt::format("'{}' is already a key, an aggregate or a param", let.name),
                      "give the let another name");
      }
      auto [expr, type] = reader_.expression(*let.value);
      expr = hoist_table_calls(std::move(expr));
      report_.steps.push_back({.let = let.name, .expr = std::move(expr)});
      add_column(let.name, type);
    }
  }

  void read_order(const YamlNode& value) {
    for (const YamlNode* item : value.non_empty_list()) {
      if (item->text.ends_with(" desc") || item->text.ends_with(" asc")) {
        fail_in(*item, {item->text.rfind(' '), "'order_by' takes no direction",
                        "the largest comes first; for the smallest first, write -x"});
      }
      auto [expr, type] = reader_.expression(*item);
      if (type == ExprType::Text) {
        fail_in(*item, {expr.position, "'order_by' needs a number, but this is text",
                        "rank by an aggregate or a let"});
      }
      report_.order_by.push_back(hoist_table_calls(std::move(expr)));
    }
  }

  void read_message(const YamlNode& node) {
    if (node.kind != YamlNode::Kind::Scalar) {
      node.fail("a message must be text", "if it starts with '{' or '[', put it in quotes");
    }
    const std::string_view text =
        std::string_view(node.text).substr(0, node.text.find_last_not_of(" \n") + 1);
    if (text.empty()) node.fail("the message is empty");
    check_not_cut_short(node);
    within(node, [&] { split_message(text); });
  }

  // Without quotes, `message: bank #{bank} is busy` is "bank" and a comment.
  void check_not_cut_short(const YamlNode& node) const {
    const std::string_view text = node.source->text();
    if (std::string_view("\"'|>").find(text[node.offset]) != std::string_view::npos) return;
    const size_t end = node.locate(node.text.size());
    const size_t next = text.find_first_not_of(" \t", end);
    if (next == std::string_view::npos || text[next] != '#') return;
    if (next + 1 == text.size() || is_space(text[next + 1])) return;
    node.source->fail(next, "YAML reads the rest of this message as a comment",
                      "put the message in quotes, or a space after the '#' if it is a comment");
  }

  void split_message(std::string_view message) {
    report_.message.emplace_back();
    for (size_t at = 0; at < message.size(); ++at) {
      const char c = message[at];
      const bool is_brace = c == '{' || c == '}';
      if (!is_brace || (at + 1 < message.size() && message[at + 1] == c)) {
        report_.message.back().text += c;
        if (is_brace) ++at;
        continue;
      }
      if (c == '}') throw ExprError(at, "this '}' closes nothing", "write }} to show a brace");
      const size_t close = message.find_first_of("{}", at + 1);
      if (close == std::string::npos || message[close] == '{') {
        throw ExprError(at, "this '{' is never closed", "write {{ to show a brace");
      }
      const std::string_view field = message.substr(at + 1, close - at - 1);
      if (field.empty() || field[0] == ':') {
        throw ExprError(at, "these braces name no value", "write {name}");
      }
      read_placeholder(field, at + 1, report_.message.back());
      report_.message.emplace_back();
      at = close;
    }
  }

  // `field` is `value` or `value:format`, and starts at `position` in the message.
  void read_placeholder(std::string_view field, size_t position, Report::Piece& piece) try {
    const size_t colon = format_colon(field);
    const std::string_view text = field.substr(0, colon);
    // A column may be named by its expression, such as count(), which would not parse as a name.
    const bool is_name = scope_.values.contains(text) || scope_.unusable.contains(text);
    Expr value = is_name ? resolve_name(scope_, {.text = text}) : parse_expression(text, scope_);
    const ExprType type = check(value, {}).type;
    if (colon != std::string::npos) piece.format = field.substr(colon + 1);
    if (!is_valid_format(piece.format, type)) {
      const bool is_text = type == ExprType::Text;
      throw ExprError(
          colon + 1,
          fmt::format("'{}' is not a format for {}", piece.format, is_text ? "text" : "a number"),
          is_text ? "try name, path, or a width such as <20"
                  : "try .1f, .0%, #x, a comma for 1,000, or a width such as 8");
    }
    if (piece.format.empty()) piece.format = default_format(value);
    piece.value = hoist_table_calls(std::move(value));
  } catch (ExprError& error) {
    error.position += position;
    throw;
  }

  static std::string default_format(const Expr& value) {
    if (is_path(value.field)) return "name";
    const bool is_bits = value.field == Field::Addr || value.field == Field::SharedAddr ||
                         value.field == Field::Allocation || value.field == Field::ActiveMask;
    return is_bits ? "#x" : "";
  }

  // "kernel=spmv, line=41: n=1024, waste=8".
  void list_every_column() {
    const size_t keys = std::ranges::count(probe_.by, false, &NamedExpr::is_implied);
    for (size_t i = 0; i < shown_.size(); ++i) {
      const std::string_view separator = i == 0 ? "" : i == keys ? ": " : ", ";
      report_.message.push_back(
          {fmt::format("{}{}=", separator, shown_[i].text), shown_[i], default_format(shown_[i])});
    }
    if (shown_.empty()) report_.message.push_back({"it fired"});
  }

  const Probe& probe_;
  Scope scope_;
  ExprReader reader_{scope_, {}};
  uint32_t columns_ = 0;
  std::vector<Expr> shown_;  // The columns that a report without a message lists.
  Report report_;
};

}  // namespace

Report read_report(const YamlNode& node, const Scope& probe_scope, const Probe& probe) {
  return ReportReader(probe_scope, probe).read(node);
}

}  // namespace ptxprobe::probes
