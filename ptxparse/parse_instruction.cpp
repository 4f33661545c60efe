// The grammar of instructions, operands and initialisers.
#include "ptxparse/parse_instruction.h"

#include <iterator>
#include <utility>

#include "ptxparse/builder.h"
#include "ptxparse/opcodes.h"
#include "ptxparse/parse_constant.h"

namespace ptxparse {
namespace {

bool is_name(const Token& token) {
  return token.kind == TokenKind::kIdentifier && token.text != kWarpSizeName;
}

/// `.x`, `.h1`, `.b3210`; not a directive or a type.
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

// Without this, an instruction that has no operands and lacks its `;` would take the next
// statement for one.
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
