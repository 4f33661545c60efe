// A precedence-climbing parser for C's operators, with `in` and `~` beside `<`.
#include "probes/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "probes/lexer.h"
#include "probes/names.h"

namespace ptxprobe::probes {
namespace {

// Every later stage recurses over the tree, so both the parser's depth and the tree's are bounded.
constexpr size_t kMaxExpressionDepth = 128;

struct BinaryOperator {
  ExprKind kind;
  int precedence;
};

constexpr int kShiftPrecedence = 8;
constexpr BinaryOperator kBinaryOperators[] = {
    {ExprKind::Or, 1},       {ExprKind::And, 2},          {ExprKind::BitOr, 3},
    {ExprKind::BitXor, 4},   {ExprKind::BitAnd, 5},       {ExprKind::Equal, 6},
    {ExprKind::NotEqual, 6}, {ExprKind::Less, 7},         {ExprKind::LessEqual, 7},
    {ExprKind::Greater, 7},  {ExprKind::GreaterEqual, 7}, {ExprKind::Glob, 7},
    {ExprKind::InRange, 7},  {ExprKind::ShiftLeft, 8},    {ExprKind::ShiftRight, 8},
    {ExprKind::Add, 9},      {ExprKind::Subtract, 9},     {ExprKind::Multiply, 10},
    {ExprKind::Divide, 10},  {ExprKind::Remainder, 10},
};

[[noreturn]] void too_deep(size_t position) {
  throw ExprError(position, fmt::format("the expression is nested more than {} levels deep",
                                        kMaxExpressionDepth));
}

struct Tree {
  Expr expr;
  size_t height = 1;

  void add(Tree operand) {
    height = std::max(height, operand.height + 1);
    if (height > kMaxExpressionDepth) too_deep(expr.position);
    expr.operands.push_back(std::move(operand.expr));
  }
};

Tree node(ExprKind kind, const Token& token) {
  return {{.kind = kind, .position = token.position}};
}

class Parser {
 public:
  Parser(std::string_view text, const Scope& scope) : tokens_(tokenise(text)), scope_(scope) {}

  Expr whole_expression() {
    Tree tree = expression();
    if (peek().kind != Token::Kind::End) unexpected("an operator");
    return std::move(tree.expr);
  }

  AggregateCall whole_aggregate() {
    if (peek().kind != Token::Kind::Name) unexpected("an aggregator, such as count() or sum(x)");
    const Token& name = next();
    const AggregatorInfo* aggregator = find_named(aggregators(), name.text);
    if (aggregator == nullptr) {
      throw ExprError(name.position, fmt::format("unknown aggregator '{}'", name.text),
                      suggest(name.text, names_of(aggregators())));
    }
    Tree call = node(ExprKind::Call, name);
    arguments(call);
    check_arity(call.expr, aggregator->name, aggregator->arity, aggregator->arguments);
    if (peek().kind != Token::Kind::End) {
      throw ExprError(peek().position, "an aggregate is one call, with nothing after it",
                      "compute inside it, as in sum(size * 8); put several in braces");
    }
    return {aggregator->kind, std::move(call.expr.operands)};
  }

 private:
  const Token& peek() const { return tokens_[at_]; }
  const Token& next() { return tokens_[at_++]; }
  bool sees(std::string_view symbol) const {
    return peek().kind == Token::Kind::Symbol && peek().text == symbol;
  }
  bool accept(std::string_view symbol) {
    if (!sees(symbol)) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) unexpected(fmt::format("'{}'", symbol));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    const Token& token = peek();
    if (token.kind == Token::Kind::End) {
      throw ExprError(token.position, fmt::format("expected {}, but the expression ends", wanted));
    }
    if (sees("%") && wanted == "a value") {
      throw ExprError(token.position, "a value can't start with '%'",
                      "a register is reg(\"%r5\"), with the quotes, and a field has no '%'");
    }
    throw ExprError(
        token.position, fmt::format("expected {}, not '{}'", wanted, token.text),
        sees(",") && depth_ == 0 ? "a list goes in brackets: [a, b]" : other_name_hint(token.text));
  }

  Tree nested(Tree (Parser::*rule)()) {
    if (++depth_ > kMaxExpressionDepth) too_deep(peek().position);
    Tree tree = (this->*rule)();
    --depth_;
    return tree;
  }

  Tree expression() { return nested(&Parser::conditional); }

  Tree conditional() {
    Tree condition = binary(1);
    if (!sees("?")) return condition;
    Tree tree = node(ExprKind::Select, next());
    tree.add(std::move(condition));
    tree.add(expression());
    expect(":");
    tree.add(expression());
    return tree;
  }

  Tree binary(int least_precedence) {
    Tree left = unary();
    while (true) {
      const auto* op = std::ranges::find_if(
          kBinaryOperators, [&](const BinaryOperator& row) { return sees(spelling(row.kind)); });
      if (op == std::end(kBinaryOperators) || op->precedence < least_precedence) return left;
      Tree tree = node(op->kind, next());
      tree.add(std::move(left));
      if (op->kind == ExprKind::InRange) {
        membership(tree);
      } else {
        const bool chains = op->kind == ExprKind::And || op->kind == ExprKind::Or;
        do {
          tree.add(binary(op->precedence + 1));
        } while (chains && accept(spelling(op->kind)));
      }
      left = std::move(tree);
    }
  }

  // After `in`. Parentheses hold a set unless they start a range: (a + 1)..b.
  void membership(Tree& tree) {
    if (sees("(") && !range_follows()) {
      tree.expr.kind = ExprKind::InSet;
      arguments(tree);
      if (tree.expr.operands.size() == 1) throw ExprError(tree.expr.position, "the set is empty");
      return;
    }
    tree.add(binary(kShiftPrecedence));
    if (!accept("..")) unexpected("a range A..B or a set (A, B)");
    tree.add(binary(kShiftPrecedence));
  }

  // Whether the parenthesis here is followed by ".." or by more of a range's lower end.
  bool range_follows() const {
    size_t at = at_;
    for (size_t open = 0; tokens_[at].kind != Token::Kind::End;) {
      const std::string_view text = tokens_[at++].text;
      if (text == "(") ++open;
      if (text == ")" && --open == 0) break;
    }
    const std::string_view after = tokens_[at].text;
    return after == ".." || std::ranges::any_of(kBinaryOperators, [&](const BinaryOperator& row) {
             return row.precedence >= kShiftPrecedence && spelling(row.kind) == after;
           });
  }

  Tree unary() {
    while (accept("+")) {
    }
    for (const ExprKind kind : {ExprKind::Negate, ExprKind::Not, ExprKind::BitNot}) {
      if (!sees(spelling(kind))) continue;
      Tree tree = node(kind, next());
      tree.add(nested(&Parser::unary));
      return tree;
    }
    return primary();
  }

  Tree primary() {
    if (peek().kind == Token::Kind::Literal) return {next().literal};
    if (peek().kind == Token::Kind::Name) {
      const Token& name = next();
      return sees("(") ? call(name) : Tree{resolve_name(scope_, name)};
    }
    if (!accept("(")) unexpected("a value");
    Tree tree = expression();
    expect(")");
    return tree;
  }

  void arguments(Tree& call) {
    expect("(");
    if (accept(")")) return;
    do {
      call.add(expression());
    } while (accept(","));
    expect(")");
  }

  Tree call(const Token& name) {
    Tree tree{resolve_callee(scope_, name)};
    arguments(tree);
    complete_call(scope_, tree.expr);
    return tree;
  }

  std::vector<Token> tokens_;
  const Scope& scope_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Expr parse_expression(std::string_view text, const Scope& scope) {
  return Parser(text, scope).whole_expression();
}

AggregateCall parse_aggregate(std::string_view text, const Scope& scope) {
  return Parser(text, scope).whole_aggregate();
}

}  // namespace ptxprobe::probes
