// Names the columns of a probe's table, and checks the report's expressions against them.
#include "probes/report_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "probes/checker.h"
#include "probes/expr_reader.h"
#include "probes/message.h"
#include "probes/parser.h"
#include "probes/report_plan.h"
#include "probes/yaml_fields.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMaxLets = 32;

class ReportReader {
 public:
  ReportReader(const SourceText& source, const Scope& probe_scope, const Probe& probe)
      : source_(source),
        probe_(probe),
        scope_{.has_code = probe_scope.has_code,
               .is_report = true,
               .expansion = probe_scope.expansion} {
    for (const auto& [name, value] : probe_scope.values) {
      if (value.kind != ExprKind::Variable) scope_.values[name] = value;
    }
    for (const NamedExpr& key : probe.by) {
      Field field = key.expr.kind == ExprKind::Field ? key.expr.field : Field{};
      for (const Field path : {Field::File, Field::InnerFile}) {
        if (shows_field(key.expr, path)) field = path;
      }
      add_column(key.name, check(key.expr, probe.at).type, field);
      if (key.is_implied) shown_.pop_back();
    }
    for (const Aggregate& aggregate : probe.aggregates) add_aggregate(aggregate);
  }

  Report read(const YamlNode& node) && {
    for (const YamlEntry& entry : map_entries(source_, node, "report", "{order_by: n, top: 10}")) {
      check_key(source_, entry, names_of(report_keys()));
    }
    if (const YamlEntry* let = node.find("let")) read_lets(let->value);
    if (const YamlEntry* having = node.find("having")) {
      report_.having =
          lifted({.kind = ExprKind::And, .operands = {reader_.condition(*having->value)}});
    }
    if (const YamlEntry* order = node.find("order_by")) read_order(order->value);
    if (const YamlEntry* top = node.find("top")) {
      report_.top = reader_.count(*top->value, "top", std::numeric_limits<int32_t>::max());
    }
    if (const YamlEntry* message = node.find("message")) {
      read_message(*message->value);
    } else {
      list_every_column();
    }
    return std::move(report_);
  }

 private:
  Expr next_column(const std::string& name, ExprType type) {
    return {.kind = ExprKind::Column, .text = name, .index = columns_++, .type = type};
  }

  // A key that is a plain `field` is checked and shown as one.
  void add_column(const std::string& name, ExprType type, Field field = {}) {
    Expr& column = shown_.emplace_back(next_column(name, type));
    column.field = field;
    if (!scope_.values.emplace(name, column).second) {
      scope_.refused[name] = {fmt::format("'{}' has two meanings here", name),
                              "give each key, aggregate and param a name of its own"};
    }
  }

  void add_aggregate(const Aggregate& aggregate) {
    if (aggregate.kind == AggregateKind::Hist || aggregate.kind == AggregateKind::LinearHist) {
      ++columns_;
      scope_.refused[aggregate.name] = {
          fmt::format("'{}' is a histogram, which a report can't use", aggregate.name),
          "add an aggregate that is one number, such as avg(x) or max(x)"};
      return;
    }
    add_column(aggregate.name, aggregate.kind == AggregateKind::Avg
                                   ? ExprType::Float
                                   : check(aggregate.expr, probe_.at).type);
  }

  // Makes each call over the whole table a step, so that it is computed once and not for each row.
  Expr lifted(Expr expr) {
    for (Expr& operand : expr.operands) operand = lifted(std::move(operand));
    if (expr.kind != ExprKind::Call || !info(expr.function).spans_table()) return expr;
    Expr argument = expr.operands.empty() ? Expr() : std::move(expr.operands[0]);
    report_.steps.push_back({.over_table = expr.function, .expr = std::move(argument)});
    return next_column({}, ExprType::Numeric);
  }

  void read_lets(const YamlPtr& value) {
    for (const YamlPtr& item : as_list(value)) {
      map_entries(source_, *item, "let", "{waste: f64(used) / needed}");
    }
    for (const NamedNode& let : reader_.named(value, "lets", kMaxLets)) {
      check_identifier(source_, *let.key, "let");
      if (scope_.values.contains(let.name) || scope_.refused.contains(let.name)) {
        source_.fail(let.key->offset,
                     fmt::format("'{}' is already a key, an aggregate or a param", let.name),
                     "give the let another name");
      }
      auto [expr, type] = reader_.expression(*let.value);
      expr = lifted(std::move(expr));
      report_.steps.push_back({.let = let.name, .expr = std::move(expr)});
      add_column(let.name, type);
    }
  }

  void read_order(const YamlPtr& value) {
    for (const YamlPtr& item : non_empty_list(source_, value)) {
      if (item->text.ends_with(" desc") || item->text.ends_with(" asc")) {
        reader_.fail(*item, {item->text.rfind(' '), "'order_by' takes no direction",
                             "the largest comes first; for the smallest first, write -x"});
      }
      auto [expr, type] = reader_.expression(*item);
      if (type == ExprType::Text) {
        reader_.fail(*item, {expr.position, "'order_by' needs a number, but this is text",
                             "rank by an aggregate or a let"});
      }
      report_.order_by.push_back(lifted(std::move(expr)));
    }
  }

  void read_message(const YamlNode& node) {
    if (node.kind != YamlNode::Kind::Scalar) {
      source_.fail(node.offset, "a message must be text",
                   "if it starts with '{' or '[', put it in quotes");
    }
    const std::string_view text =
        std::string_view(node.text).substr(0, node.text.find_last_not_of(" \n") + 1);
    if (text.empty()) source_.fail(node.offset, "the message is empty");
    check_not_cut_short(node);
    reader_.within(node, [&] {
      for (const MessagePiece& piece : split_message(text)) add_piece(piece);
    });
  }

  // Without quotes, `message: bank #{bank} is busy` is "bank" and a comment.
  void check_not_cut_short(const YamlNode& node) const {
    const std::string_view text = source_.text();
    if (std::string_view("\"'|>").find(text[node.offset]) != std::string_view::npos) return;
    const size_t end = locate(source_, node, node.text.size());
    const size_t next = text.find_first_not_of(" \t", end);
    if (next == std::string_view::npos || text[next] != '#') return;
    if (next + 1 == text.size() || is_space(text[next + 1])) return;
    source_.fail(next, "YAML reads the rest of this message as a comment",
                 "put the message in quotes, or a space after the '#' if it is a comment");
  }

  void add_piece(const MessagePiece& piece) {
    if (piece.value.empty()) {
      report_.message.push_back({piece.text});
      return;
    }
    auto [value, type] = placeholder(piece);
    check_format(piece.format, type, piece.position + piece.value.size() + 1);
    const std::string format = piece.format.empty() ? plain_format(value) : piece.format;
    report_.message.push_back({piece.text, lifted(std::move(value)), format});
  }

  TypedExpr placeholder(const MessagePiece& piece) const {
    try {
      // A column that is named by its text, such as count(), is no name to the parser.
      const bool is_name =
          scope_.values.contains(piece.value) || scope_.refused.contains(piece.value);
      Expr expr = is_name ? resolve_name(scope_, {.text = piece.value})
                          : parse_expression(piece.value, scope_);
      const ExprType type = check(expr, {}).type;
      return {std::move(expr), type};
    } catch (ExprError& error) {
      error.position += piece.position;
      throw;
    }
  }

  static std::string plain_format(const Expr& value) {
    if (value.field == Field::File || value.field == Field::InnerFile) return "name";
    const bool is_bits = value.field == Field::Addr || value.field == Field::SharedAddr ||
                         value.field == Field::ActiveMask;
    return is_bits ? "#x" : "";
  }

  // "kernel=spmv, line=41: n=1024, waste=8".
  void list_every_column() {
    const size_t keys = std::ranges::count(probe_.by, false, &NamedExpr::is_implied);
    for (size_t i = 0; i < shown_.size(); ++i) {
      const std::string_view separator = i == 0 ? "" : i == keys ? ": " : ", ";
      report_.message.push_back(
          {fmt::format("{}{}=", separator, shown_[i].text), shown_[i], plain_format(shown_[i])});
    }
    if (shown_.empty()) report_.message.push_back({"it fired"});
  }

  const SourceText& source_;
  const Probe& probe_;
  Scope scope_;
  ExprReader reader_{source_, scope_};
  uint32_t columns_ = 0;
  std::vector<Expr> shown_;  // The columns that a report without a message lists.
  Report report_;
};

}  // namespace

std::shared_ptr<const Report> read_report(const SourceText& source, const YamlNode& node,
                                          const Scope& probe_scope, const Probe& probe) {
  return std::make_shared<Report>(ReportReader(source, probe_scope, probe).read(node));
}

}  // namespace ptxprobe::probes
