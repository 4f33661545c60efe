// A precedence-climbing parser for C's operators, with `in` and `~` at the level of `<`. It
// resolves names as it goes, and suggests a fix for an unknown one.
#include "probes/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "probes/diagnostic.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMaxParamUseBytes = size_t{4} << 20;

// Names from CUDA C++ and Python, and the spec language's name for each.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
    {"threadIdx", "tid"}, {"blockIdx", "ctaid"}, {"blockDim", "ntid"}, {"gridDim", "nctaid"},
    {"and", "&&"},        {"or", "||"},          {"not", "!"},         {"null", "has(field)"},
    {"nan", "isnan(x)"},  {"float", "f32"},      {"double", "f64"},    {"int", "s32"},
};

std::string other_name_hint(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find('.'));
  for (const auto& [theirs, ours] : kOtherNames) {
    if (stem == theirs) return fmt::format("did you mean '{}{}'?", ours, name.substr(stem.size()));
  }
  return {};
}

// `arguments` is for the hint, which shows `name(arguments)`.
void check_arity(const Expr& call, std::string_view name, size_t arity,
                 std::string_view arguments) {
  if (call.operands.size() == arity) return;
  throw ExprError(call.position,
                  fmt::format("{} takes {} argument{}, not {}", name, arity, arity == 1 ? "" : "s",
                              call.operands.size()),
                  fmt::format("write {}({})", name, arguments));
}

const FunctionInfo* find_function(std::string_view name) {
  if (const FunctionInfo* function = find_named(functions(), name)) return function;
  // i32 is s32, and as_i32 is as_s32.
  const size_t at = name.starts_with("as_") ? 3 : 0;
  if (name.substr(at, 1) != "i") return nullptr;
  return find_named(functions(), std::string(name).replace(at, 1, "s"));
}

// How to write a field that takes arguments. Empty for the others.
std::string_view call_hint(Field field) {
  if (field == Field::Param) return "the first argument is param(0)";
  if (field == Field::Src) return "the first input is src(0), and all of them are srcs";
  return field == Field::Reg ? "write reg(\"%r5\")" : "";
}

const FieldInfo* find_callable_field(std::string_view name) {
  const FieldInfo* field = find_named(fields(), name);
  return field != nullptr && !call_hint(field->field).empty() ? field : nullptr;
}

uint32_t small_integer(const Expr& expr, std::string_view what) {
  const bool is_integer = expr.scalar == Scalar::I64 || expr.scalar == Scalar::U64;
  if (expr.kind != ExprKind::Number || !is_integer ||
      expr.bits > std::numeric_limits<int32_t>::max()) {
    throw ExprError(expr.position, fmt::format("the {} must be a plain number, from 0", what));
  }
  return expr.bits;
}

Element read_element(const Expr& expr) {
  if (expr.kind != ExprKind::Text) {
    throw ExprError(expr.position, "the type must be a string, such as \"u32\"");
  }
  if (const std::optional<Element> element = element_named(expr.text)) return *element;
  Names names;
  for (int i = 0; i <= static_cast<int>(Element::F64); ++i) names.push_back(to_string(Element(i)));
  throw ExprError(expr.position, fmt::format("unknown type \"{}\"", expr.text),
                  fmt::format("use one of: {}", fmt::join(names, ", ")));
}

Expr to_param(const Expr& call) {
  const std::vector<Expr>& arguments = call.operands;
  if (arguments.size() != 1 && arguments.size() != 3) {
    throw ExprError(call.position, "param takes 1 or 3 arguments",
                    "write param(0), or param(0, 8, \"u32\") inside a struct");
  }
  ParamRef ref{small_integer(arguments[0], "parameter's index")};
  if (arguments.size() == 3) {
    ref.offset = small_integer(arguments[1], "offset");
    ref.element = read_element(arguments[2]);
    const unsigned bytes = bit_width(*ref.element) / 8;
    if (*ref.offset % bytes != 0) {
      throw ExprError(arguments[1].position,
                      fmt::format("the offset of a {} must be a multiple of {}",
                                  to_string(*ref.element), bytes),
                      "the offset is in bytes");
    }
  }
  return {.kind = ExprKind::Param, .field = Field::Param, .param = ref, .position = call.position};
}

void take_operand_argument(Expr& call) {
  if (call.field == Field::Src) {
    check_arity(call, "src", 1, "i");
    call.index = small_integer(call.operands[0], "input's index");
  } else {
    check_arity(call, "reg", 1, "\"%r5\"");
    const Expr& name = call.operands[0];
    if (name.kind != ExprKind::Text || name.text.empty()) {
      throw ExprError(name.position, "reg takes a register's name, in quotes",
                      std::string(call_hint(Field::Reg)));
    }
    call.text = name.text;
  }
  call.operands.clear();
}

void convert_arguments(const UserSignature& signature, Expr& call) {
  Names types;
  for (const Scalar type : signature.parameters) types.push_back(type_name(type));
  check_arity(call, call.text, types.size(), fmt::format("{}", fmt::join(types, ", ")));
  for (size_t i = 0; i < types.size(); ++i) {
    call.operands[i] = converted(std::move(call.operands[i]), signature.parameters[i], call.text);
  }
}

std::string function_hint(const Scope& scope, std::string_view name) {
  if (find_named(aggregators(), name) != nullptr) {
    return scope.is_report ? "give it a name under 'aggregate', and use that name here"
                           : "it is an aggregator, and goes under 'aggregate'";
  }
  if (find_named(fields(), name) != nullptr) return "it is a field: drop the parentheses";
  if (std::string hint = other_name_hint(name); !hint.empty()) return hint;
  if (scope.has_code && scope.is_report) return "a report runs on the host, and can't call 'code'";
  if (scope.has_code) return "this probe's 'code' defines no __device__ function of that name";
  return suggest(name, names_of(functions()));
}

std::string name_hint(const Scope& scope, std::string_view name) {
  if (std::string hint = other_name_hint(name); !hint.empty()) return hint;
  const bool is_choice = std::ranges::any_of(fields(), [&](const FieldInfo& field) {
    return std::ranges::count(field.choices, name) != 0;
  });
  if (is_choice) return fmt::format("a string needs quotes: \"{}\"", name);
  if (const FunctionInfo* function = find_function(name)) {
    return fmt::format("it is a function, {}({}); a string needs quotes", name,
                       function->arguments);
  }
  Names known = scope.is_report ? Names() : names_of(fields());
  for (const auto& value : scope.values) known.push_back(value.first);
  return suggest(name, known);
}

[[noreturn]] void not_in_report(const Token& name) {
  throw ExprError(name.position, fmt::format("a report can't see '{}'", name.text),
                  "it sees keys, aggregates, lets and params: put this in 'by' or in an aggregate");
}

// Resolves a name before '(' to a call that has no operands yet.
Expr resolve_callee(const Scope& scope, const Token& name) {
  if (const FieldInfo* field = find_callable_field(name.text)) {
    if (scope.is_report) not_in_report(name);
    return {.kind = ExprKind::Field, .field = field->field, .position = name.position};
  }
  if (const auto user = scope.functions.find(name.text); user != scope.functions.end()) {
    return {.kind = ExprKind::UserCall,
            .scalar = user->second.result,
            .text = user->first,
            .index = user->second.index,
            .position = name.position};
  }
  const FunctionInfo* function = find_function(name.text);
  if (function == nullptr) {
    throw ExprError(name.position, fmt::format("unknown function '{}'", name.text),
                    function_hint(scope, name.text));
  }
  if (function->spans_warp() && scope.is_report) not_in_report(name);
  if (function->spans_table() && !scope.is_report) {
    throw ExprError(name.position, fmt::format("{}() works only in a 'report'", name.text),
                    "it looks at the whole table, after the run");
  }
  return {.kind = ExprKind::Call, .function = function->function, .position = name.position};
}

// Checks a call once it has its arguments, and gives it its final form.
void complete_call(const Scope& scope, Expr& call) {
  if (call.kind == ExprKind::Call) {
    const FunctionInfo& function = info(call.function);
    check_arity(call, function.name, function.arity, function.arguments);
  } else if (call.kind == ExprKind::UserCall) {
    convert_arguments(scope.functions.at(call.text), call);
  } else if (call.field == Field::Param) {
    call = to_param(call);
  } else {
    take_operand_argument(call);
  }
}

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

  // Parses what follows `in`. Parentheses hold a set unless they start a range: (a + 1)..b.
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

Expr resolve_name(const Scope& scope, const Token& name) {
  if (const auto error = scope.unusable.find(name.text); error != scope.unusable.end()) {
    throw ExprError(name.position, error->second.what(), error->second.hint);
  }
  if (const auto value = scope.values.find(name.text); value != scope.values.end()) {
    Expr expr = value->second;
    if (expr.kind == ExprKind::Text) scope.usage->param_bytes += expr.text.size();
    if (scope.usage->param_bytes > kMaxParamUseBytes) {
      throw ExprError(name.position, fmt::format("the uses of text params come to more than {} MiB",
                                                 kMaxParamUseBytes >> 20));
    }
    expr.position = name.position;
    return expr;
  }
  const FieldInfo* field = find_named(fields(), name.text);
  if (field == nullptr) {
    throw ExprError(name.position,
                    fmt::format("unknown {} '{}'", scope.is_report ? "name" : "field", name.text),
                    name_hint(scope, name.text));
  }
  if (scope.is_report) not_in_report(name);
  if (const std::string_view hint = call_hint(field->field); !hint.empty()) {
    throw ExprError(
        name.position,
        fmt::format("{} needs {}", name.text, field->field == Field::Reg ? "a name" : "an index"),
        std::string(hint));
  }
  return {.kind = ExprKind::Field, .field = field->field, .position = name.position};
}

Expr converted(Expr value, Scalar type, std::string_view receiver) {
  Expr conversion{.kind = ExprKind::Convert,
                  .scalar = type,
                  .text = std::string(receiver),
                  .position = value.position};
  conversion.operands.push_back(std::move(value));
  return conversion;
}

bool is_built_in_call(std::string_view name) {
  return find_callable_field(name) != nullptr || find_function(name) != nullptr;
}

Expr parse_expression(std::string_view text, const Scope& scope) {
  return Parser(text, scope).whole_expression();
}

AggregateCall parse_aggregate(std::string_view text, const Scope& scope) {
  return Parser(text, scope).whole_aggregate();
}

}  // namespace ptxprobe::probes
