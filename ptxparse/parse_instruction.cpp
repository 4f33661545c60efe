// The grammar of instructions, operands and initialisers. Constant expressions have C's operators
// over .s64, .u64 and .f64, and are folded as ptxas folds them.
#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <iterator>
#include <string>
#include <utility>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "ptxparse/grammar.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

constexpr std::string_view kWarpSizeName = "WARP_SZ";  // The only name that is a constant.
constexpr uint64_t kWarpSize = 32;

enum class Type : uint8_t { kSigned, kUnsigned, kFloat32, kFloat64 };

struct Constant {
  Type type = Type::kSigned;
  uint64_t bits = 0;

  bool is_float() const { return type == Type::kFloat32 || type == Type::kFloat64; }
  int64_t as_signed() const { return static_cast<int64_t>(bits); }
  double as_double() const {
    if (type == Type::kFloat32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    return std::bit_cast<double>(bits);
  }
};

Constant from_bool(bool value) { return {Type::kSigned, value ? 1U : 0U}; }
Constant from_double(double value) { return {Type::kFloat64, std::bit_cast<uint64_t>(value)}; }

[[noreturn]] void fail_number(const Token& token) {
  fail(token.position, "'" + std::string(token.text.substr(0, 40)) + "' is not a valid number");
}

uint64_t read_digits(const Token& token, std::string_view digits, int base) {
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error == std::errc::invalid_argument || stop != digits.end()) fail_number(token);
  if (error != std::errc()) fail(token.position, "this integer does not fit in 64 bits");
  return value;
}

Constant read_decimal_float(const Token& token) {
  double value = 0;
  const auto [stop, error] = std::from_chars(token.text.begin(), token.text.end(), value);
  if (stop != token.text.end()) fail_number(token);
  if (error != std::errc()) fail(token.position, "this number is out of the range of .f64");
  return from_double(value);
}

Constant read_number(const Token& token) {
  std::string_view text = token.text;
  const char prefix = text.size() > 1 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    if (text.size() != (prefix == 'f' ? 10U : 18U)) fail_number(token);
    return {prefix == 'f' ? Type::kFloat32 : Type::kFloat64,
            read_digits(token, text.substr(2), 16)};
  }
  int base = text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    text.remove_prefix(2);
  } else if (text.find_first_of(".eE") != std::string_view::npos) {
    return read_decimal_float(token);
  }
  const bool suffixed = text.ends_with('U');
  if (suffixed) text.remove_suffix(1);
  const uint64_t value = read_digits(token, text, base);
  return {suffixed || value > INT64_MAX ? Type::kUnsigned : Type::kSigned, value};
}

/// How tightly a binary operator binds; 0 if the token is none.
int precedence(const Token& token) {
  static constexpr std::pair<std::string_view, int> kOperators[] = {
      {"*", 10}, {"/", 10}, {"%", 10}, {"+", 9},  {"-", 9},  {"<<", 8},
      {">>", 8}, {"<", 7},  {">", 7},  {"<=", 7}, {">=", 7}, {"==", 6},
      {"!=", 6}, {"&", 5},  {"^", 4},  {"|", 3},  {"&&", 2}, {"||", 1}};
  if (token.kind != TokenKind::kPunctuation || token.is(',') || token.is(';') || token.is(']') ||
      token.is('}')) {
    return 0;
  }
  for (const auto& [text, level] : kOperators) {
    if (text == token.text) return level;
  }
  return 0;
}

template <typename T>
std::optional<Constant> compare(std::string_view op, T a, T b) {
  if (op == "<") return from_bool(a < b);
  if (op == ">") return from_bool(a > b);
  if (op == "<=") return from_bool(a <= b);
  if (op == ">=") return from_bool(a >= b);
  if (op == "==") return from_bool(a == b);
  if (op == "!=") return from_bool(a != b);
  return std::nullopt;
}

void require_integer(const Token& op, const Constant& value) {
  if (value.is_float()) fail(op.position, "'" + std::string(op.text) + "' needs integers");
}

Constant apply_to_floats(const Token& op, double a, double b) {
  if (const auto result = compare(op.text, a, b)) return *result;
  switch (op.single) {
    case '+': return from_double(a + b);
    case '-': return from_double(a - b);
    case '*': return from_double(a * b);
    case '/': return from_double(a / b);
    default: fail(op.position, "'" + std::string(op.text) + "' needs integers");
  }
}

Constant divide(const Token& op, Type type, Constant a, Constant b) {
  if (b.bits == 0) fail(op.position, "division by zero in a constant expression");
  if (op.is('%')) return {Type::kUnsigned, a.bits % b.bits};
  if (type == Type::kUnsigned) return {type, a.bits / b.bits};
  if (b.as_signed() == -1) return {type, 0 - a.bits};  // INT64_MIN / -1 would trap.
  return {type, static_cast<uint64_t>(a.as_signed() / b.as_signed())};
}

Constant apply(const Token& op, Constant a, Constant b) {
  if (a.is_float() != b.is_float()) {
    fail(op.position, "'" + std::string(op.text) + "' mixes an integer with a float");
  }
  if (a.is_float()) return apply_to_floats(op, a.as_double(), b.as_double());
  const Type type = a.type == Type::kSigned ? b.type : Type::kUnsigned;
  switch (op.single) {
    case '+': return {type, a.bits + b.bits};
    case '-': return {type, a.bits - b.bits};
    case '*': return {type, a.bits * b.bits};
    case '/':
    case '%': return divide(op, type, a, b);
    case '&': return {type, a.bits & b.bits};
    case '|': return {type, a.bits | b.bits};
    case '^': return {type, a.bits ^ b.bits};
    default: break;
  }
  const uint64_t shift = b.bits % 64;
  if (op.text == "<<") return {a.type, a.bits << shift};
  if (op.text == ">>") {
    return {a.type, a.type == Type::kSigned ? static_cast<uint64_t>(a.as_signed() >> shift)
                                            : a.bits >> shift};
  }
  if (op.text == "&&") return from_bool(a.bits != 0 && b.bits != 0);
  if (op.text == "||") return from_bool(a.bits != 0 || b.bits != 0);
  return *(type == Type::kSigned ? compare(op.text, a.as_signed(), b.as_signed())
                                 : compare(op.text, a.bits, b.bits));
}

/// Keeps the recursive parts of the parser from overflowing the stack.
void check_nesting(const Lexer& lexer, int depth) {
  if (depth > kMaxOperandDepth) {
    fail(lexer.token().position,
         fmt::format("this operand is nested more than {} deep", kMaxOperandDepth));
  }
}

Constant parse_conditional(Lexer& lexer, int depth);
Constant parse_unary(Lexer& lexer, int depth);

Constant parse_cast(Lexer& lexer, int depth) {
  const Token type = lexer.token();
  if (!lexer.accept_dotted("s64") && !lexer.accept_dotted("u64"))
    lexer.fail_expected(".s64 or .u64");
  lexer.expect(')');
  const Constant value = parse_unary(lexer, depth + 1);
  require_integer(type, value);
  return {type.is_dotted("s64") ? Type::kSigned : Type::kUnsigned, value.bits};
}

Constant parse_unary(Lexer& lexer, int depth) {
  if (lexer.at(TokenKind::kNumber)) return read_number(lexer.take());
  check_nesting(lexer, depth);
  const Token op = lexer.token();
  if (op.text == kWarpSizeName) {
    lexer.take();
    return {Type::kSigned, kWarpSize};
  }
  if (lexer.accept('(')) {
    if (lexer.at(TokenKind::kDotted)) return parse_cast(lexer, depth);
    const Constant value = parse_conditional(lexer, depth + 1);
    lexer.expect(')');
    return value;
  }
  if (!op.is('+') && !op.is('-') && !op.is('!') && !op.is('~')) lexer.fail_expected("a constant");
  lexer.take();
  const Constant value = parse_unary(lexer, depth + 1);
  if (op.is('+')) return value;
  if (op.is('-')) {
    if (!value.is_float()) return {value.type, 0 - value.bits};
    return {value.type, value.bits ^ (uint64_t{1} << (value.type == Type::kFloat32 ? 31 : 63))};
  }
  require_integer(op, value);
  return op.is('!') ? from_bool(value.bits == 0) : Constant{Type::kUnsigned, ~value.bits};
}

Constant parse_binary(Lexer& lexer, int weakest, int depth) {
  Constant left = parse_unary(lexer, depth);
  for (int level = 0; (level = precedence(lexer.token())) >= weakest;) {
    const Token op = lexer.take();
    left = apply(op, left, parse_binary(lexer, level + 1, depth + 1));
  }
  return left;
}

Constant parse_conditional(Lexer& lexer, int depth) {
  const Constant condition = parse_binary(lexer, 1, depth);
  if (!lexer.at('?')) return condition;
  check_nesting(lexer, depth);
  const Token op = lexer.take();
  require_integer(op, condition);
  const Constant yes = parse_conditional(lexer, depth + 1);
  lexer.expect(':');
  const Constant no = parse_conditional(lexer, depth + 1);
  if (yes.is_float() != no.is_float()) fail(op.position, "'?' mixes an integer with a float");
  return condition.bits != 0 ? yes : no;
}

/// A constant expression, as a kInteger or a kFloat.
Operand parse_constant(Lexer& lexer) {
  const Constant constant = parse_conditional(lexer, 0);
  Operand result{.kind = constant.is_float() ? OperandKind::kFloat : OperandKind::kInteger,
                 .is_unsigned = constant.type == Type::kUnsigned,
                 .value = constant.as_signed()};
  if (constant.is_float()) result.width = constant.type == Type::kFloat32 ? 32 : 64;
  return result;
}

bool is_name(const Token& token) {
  return token.kind == TokenKind::kIdentifier && token.text != kWarpSizeName;
}

/// Whether the token selects a component (`.x`, `.h1`, `.b3210`), unlike a directive or a type.
bool is_selector(const Token& token) {
  if (token.kind != TokenKind::kDotted) return false;
  const std::string_view word = token.word();
  return word.size() == 1 ||
         ((word[0] == 'b' || word[0] == 'h') && word.size() <= 5 && type_bits(word) < 8 &&
          word.find_first_not_of("01234567", 1) == std::string_view::npos);
}

Operand parse_operand(Lexer& lexer, int depth);

/// A kVector or a kList, after its opening bracket.
Operand parse_elements(Lexer& lexer, OperandKind kind, int depth,
                       Operand (*parse_element)(Lexer&, int) = parse_operand) {
  check_nesting(lexer, depth);
  const char close = kind == OperandKind::kList ? ')' : '}';
  Operand operand{.kind = kind};
  if (lexer.accept(close)) return operand;
  do {
    operand.elements.push_back(parse_element(lexer, depth + 1));
  } while (lexer.accept(','));
  lexer.expect(close);
  return operand;
}

void parse_name_and_offset(Lexer& lexer, Operand& operand) {
  operand.name = lexer.take().text;
  if (lexer.at(TokenKind::kDotted) && (lexer.is_adjacent() || is_selector(lexer.token()))) {
    if (lexer.token().word().size() > Component::kCapacity) lexer.fail_expected("a component");
    operand.component = Component(lexer.take().word());
  }
  if (lexer.at('+') || lexer.at('-')) {
    operand.value = parse_offset(lexer);
    operand.plus_zero = operand.value == 0;
  }
}

Operand parse_named(Lexer& lexer, int depth) {
  if (lexer.token().text == "_") {
    lexer.take();
    return {.kind = OperandKind::kSink};
  }
  Operand operand{.kind = OperandKind::kName};
  parse_name_and_offset(lexer, operand);
  if (lexer.accept('[')) {
    check_nesting(lexer, depth);
    operand.kind = OperandKind::kElement;
    operand.elements.push_back(parse_operand(lexer, depth + 1));
    lexer.expect(']');
  }
  return operand;
}

Operand parse_address(Lexer& lexer, int depth) {
  if (lexer.at(']') || lexer.at(TokenKind::kEnd)) lexer.fail_expected("an address");
  Operand operand{.kind = OperandKind::kAddress};
  if (is_name(lexer.token())) {
    parse_name_and_offset(lexer, operand);
  } else {
    operand.value = parse_integer_constant(lexer);
  }
  while (lexer.accept(',')) {
    check_nesting(lexer, depth);
    operand.elements.push_back(parse_operand(lexer, depth + 1));
  }
  lexer.expect(']');
  operand.unified = lexer.accept_dotted("unified");
  return operand;
}

Operand parse_operand(Lexer& lexer, int depth) {
  if (is_name(lexer.token())) return parse_named(lexer, depth);
  if (lexer.accept('[')) return parse_address(lexer, depth);
  if (lexer.accept('{')) return parse_elements(lexer, OperandKind::kVector, depth);
  if ((lexer.at('!') || lexer.at('-')) && is_name(lexer.peek())) {
    const bool is_not = lexer.take().is('!');
    Operand operand = parse_named(lexer, depth);
    (is_not ? operand.negated : operand.minus) = true;
    return operand;
  }
  if (lexer.at(TokenKind::kNumber) || lexer.at(TokenKind::kIdentifier) || lexer.at('-') ||
      lexer.at('+') || lexer.at('(') || lexer.at('!') || lexer.at('~')) {
    return parse_constant(lexer);
  }
  lexer.fail_expected("an operand");
}

/// Lists and pairs can't be inside another operand.
Operand parse_top_level_operand(Lexer& lexer, const Instruction& instruction) {
  // Outside a call, a parenthesis opens a constant expression, which holds no names.
  if (lexer.at('(') &&
      (instruction.opcode == "call" || lexer.peek().is(')') || is_name(lexer.peek()))) {
    lexer.take();
    return parse_elements(lexer, OperandKind::kList, 0);
  }
  Operand operand = parse_operand(lexer, 0);
  if (!lexer.accept('|')) return operand;
  return pair_of(std::move(operand), parse_operand(lexer, 0));
}

// Detects a missing `;` after an instruction with no operands, which would otherwise take the next
// statement for its operand.
void check_first_operand(const Lexer& lexer, const Instruction& instruction) {
  if (lexer.at('}') || lexer.at('@') || lexer.at(TokenKind::kEnd)) {
    lexer.fail_missing_semicolon();
  }
  if (!lexer.at_new_line()) return;
  if (opcode_class(instruction.opcode) == OpcodeClass::kNoOperands) {
    lexer.fail_missing_semicolon();
  }
  if (!lexer.at(TokenKind::kIdentifier)) return;
  const Token next = lexer.peek();
  const OpcodeClass as_opcode = opcode_class(lexer.token().text);
  if (next.is(':') || (as_opcode == OpcodeClass::kNoOperands && instruction.opcode != "bra") ||
      (as_opcode != OpcodeClass::kUnknown && next.kind == TokenKind::kDotted &&
       !is_selector(next))) {
    lexer.fail_missing_semicolon();
  }
}

}  // namespace

int64_t parse_integer_constant(Lexer& lexer) {
  const Position start = lexer.token().position;
  const Constant constant = parse_conditional(lexer, 0);
  if (constant.is_float()) fail(start, "expected an integer, found a float");
  return constant.as_signed();
}

int64_t parse_offset(Lexer& lexer) {
  return lexer.at('+') || lexer.at('-') ? parse_integer_constant(lexer) : 0;
}

uint64_t parse_literal(Lexer& lexer, std::string_view what, uint64_t limit) {
  if (!lexer.at(TokenKind::kNumber)) lexer.fail_expected(what);
  const Constant constant = read_number(lexer.token());
  if (constant.is_float() || constant.bits > limit) lexer.fail_expected(what);
  lexer.take();
  return constant.bits;
}

Position InstructionParser::parse_after_opcode(Lexer& lexer, Instruction& instruction) {
  instruction.modifiers = parse_modifiers(lexer);
  Position last_operand;
  if (lexer.accept(';')) return last_operand;
  check_first_operand(lexer, instruction);
  operands_.clear();
  do {
    last_operand = lexer.token().position;
    operands_.push_back(parse_top_level_operand(lexer, instruction));
  } while (lexer.accept(','));
  lexer.expect_semicolon();
  instruction.operands.assign(std::move_iterator(operands_.begin()),
                              std::move_iterator(operands_.end()));
  return last_operand;
}

CompactVector<std::string> InstructionParser::parse_modifiers(Lexer& lexer) {
  if (!lexer.at(TokenKind::kDotted)) return {};
  Lexer start = lexer;
  for (; lexer.at(TokenKind::kDotted); lexer.take()) {
    if (lexer.at_new_line() &&
        (lexer.at_dotted("loc") || lexer.at_dotted("reg") || lexer.at_dotted("pragma"))) {
      lexer.fail_missing_semicolon();
    }
  }
  auto& shared = modifiers_[{start.token().text.begin(), lexer.previous().text.end()}];
  if (shared.empty()) {
    std::vector<std::string> words;
    while (start.at(TokenKind::kDotted)) words.emplace_back(start.take().word());
    shared = CompactVector<std::string>::shared(std::move(words));
  }
  return shared;
}

Operand parse_initializer(Lexer& lexer, int depth) {
  check_nesting(lexer, depth);
  if (lexer.accept('{'))
    return parse_elements(lexer, OperandKind::kVector, depth, parse_initializer);
  if (lexer.token().text == "generic" && lexer.peek().is('(')) {
    lexer.take();
    lexer.take();
    const std::string_view name = lexer.expect(TokenKind::kIdentifier, "a variable's name");
    lexer.expect(')');
    return {.kind = OperandKind::kGeneric, .value = parse_offset(lexer), .name = std::string(name)};
  }
  Operand value = is_name(lexer.token()) ? parse_named(lexer, depth) : parse_constant(lexer);
  if (value.kind == OperandKind::kInteger && lexer.accept('(')) {
    value.kind = OperandKind::kMask;
    value.is_unsigned = false;
    value.elements.push_back(parse_initializer(lexer, depth + 1));
    lexer.expect(')');
  } else if (value.kind == OperandKind::kName && depth > 0 && lexer.accept('=')) {
    value.kind = OperandKind::kField;
    value.elements.push_back(parse_initializer(lexer, depth + 1));
  }
  return value;
}

}  // namespace ptxparse
