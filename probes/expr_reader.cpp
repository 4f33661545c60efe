// The forms that expressions take in YAML.
#include <fmt/format.h>

#include <iterator>
#include <set>
#include <sstream>
#include <utility>

#include "probes/readers.h"
#include "probes/specialise.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

// The value of a constant expression, if it is a whole number below 2^63. Floats such as 1e6 count.
std::optional<int64_t> whole_number(const Expr& expr) {
  const std::optional<Term> number = constant_number(expr);
  if (!number) return std::nullopt;
  const Term whole = build::convert(*number, Scalar::I64);
  if (evaluate(build::compare(Op::Equal, whole, *number)) == 0) return std::nullopt;
  return static_cast<int64_t>(whole.bits);
}

// Collapses white space, so that an expression's text can name its column.
std::string on_one_line(const std::string& text) {
  std::istringstream stream(text);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  return fmt::to_string(fmt::join(words, " "));
}

void require_static(const YamlNode& node, const Expr& expr) {
  const Expr* part = find_run_time_part(expr);
  if (part == nullptr) return;
  std::string_view name = part->text;
  if (part->kind == ExprKind::Call) name = info(part->function).name;
  if (part->kind == ExprKind::Field || part->kind == ExprKind::Param) name = info(part->field).name;
  fail_in(node, {part->position, fmt::format("'{}' is known only at run time", name),
                 "'from' and 'to' pick instructions by static fields, such as line, ptx_line or "
                 "opcode; test the rest in 'when'"});
}

}  // namespace

std::optional<Term> constant_number(const Expr& expr) {
  if (!is_constant(expr)) return std::nullopt;
  std::optional<Term> number = as_term(host_value(expr, {}));
  if (number && number->type == Scalar::Bool) return std::nullopt;
  return number;
}

TypedExpr ExprReader::expression(const YamlNode& node) {
  TypedExpr result = capture(node);
  if (is_field(result.expr, Field::Registers)) fail_in(node, misplaced_registers(result.expr));
  return result;
}

TypedExpr ExprReader::capture(const YamlNode& node) {
  const std::string& text = node.scalar("an expression");
  Expr expr = within(node, [&] { return parse_expression(text, scope_); });
  const ExprType type = type_of(node, expr);
  return {std::move(expr), type};
}

ExprType ExprReader::type_of(const YamlNode& node, const Expr& expr, size_t copies) {
  const Checked checked = within(node, [&] { return check(expr, points_); });
  terms_ += checked.terms * copies;
  if (terms_ > kMaxTerms) {
    node.fail("the probe would need too much code at each site", "simplify it");
  }
  return checked.type;
}

Expr ExprReader::condition(const YamlNode& node, Known known) {
  if (node.kind == YamlNode::Kind::List) {
    node.fail("a list of conditions must say how they combine", "put it under 'all:' or 'any:'");
  }
  if (node.kind != YamlNode::Kind::Map) {
    auto [expr, type] = expression(node);
    if (type == ExprType::Text) {
      node.source->fail(node.locate(expr.position), "text is not a condition",
                        "compare it, as in space == \"global\", or ask has(field)");
    }
    if (known == Known::Statically) require_static(node, expr);
    return std::move(expr);
  }
  for (const YamlEntry& entry : node.entries) entry.check({"all", "any", "not"});
  if (node.entries.size() != 1) {
    (node.entries.empty() ? node : *node.entries[1].key)
        .fail("a condition has exactly one of all, any and not",
              "make each a list item under 'all:' or 'any:'");
  }
  const auto& [key, value] = node.entries[0];
  Expr tree{.kind = key->text == "all"   ? ExprKind::And
                    : key->text == "any" ? ExprKind::Or
                                         : ExprKind::Not};
  for (const YamlNode* item : value->non_empty_list())
    tree.operands.push_back(condition(*item, known));
  if (tree.kind == ExprKind::Not && tree.operands.size() > 1) {
    key->fail("'not' takes one condition", "put the list under 'all:' or 'any:'");
  }
  return tree;
}

std::vector<NamedNode> named_nodes(const YamlNode& value, std::string_view noun, size_t most) {
  std::vector<NamedNode> result;
  std::set<std::string> names;
  const auto add = [&](const YamlNode& named_at, std::string name, const YamlNode& expr) {
    expr.scalar("an expression");
    named_at.check_name(name);
    if (!names.insert(name).second) {
      named_at.fail(fmt::format("two {} are called '{}'", noun, name));
    }
    if (result.size() == most) {
      named_at.fail(fmt::format("a probe can have at most {} {}", most, noun),
                    "split it into two probes");
    }
    result.push_back({std::move(name), &named_at, &expr});
  };
  for (const YamlNode* item : value.list()) {
    if (item->kind != YamlNode::Kind::Map) add(*item, on_one_line(item->text), *item);
    for (const auto& [key, expr] : item->entries) {
      if (expr->kind == YamlNode::Kind::Null) {
        key->fail(fmt::format("'{}' has no expression", key->text),
                  "write {name: expression}, with a space after the ':', or a list [a, b]");
      }
      add(*key, key->text, *expr);
    }
  }
  return result;
}

uint64_t ExprReader::count(const YamlNode& node, std::string_view key, int64_t most) {
  node.scalar("a number");
  const std::optional<int64_t> number = whole_number(expression(node).expr);
  if (!number || *number < 1 || *number > most) {
    node.fail(fmt::format("'{}' must be a whole number from 1 to {}", key, most));
  }
  return *number;
}

void fail_in(const YamlNode& node, const ExprError& error) {
  std::string hint = error.hint;
  if (node.source->text()[node.offset] == '"' && is_identifier(node.text)) {
    hint += fmt::format("{}YAML removes these quotes, so a string alone is '\"{}\"'",
                        hint.empty() ? "" : "; ", node.text);
  }
  node.source->fail(node.locate(error.position), error.what(), hint);
}

}  // namespace ptxprobe::probes
