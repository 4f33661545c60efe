// The grammar of instructions, operands and initialisers.
#include "ptxparse/parse_instruction.h"

#include <utility>

#include "ptxparse/opcodes.h"
#include "ptxparse/parse_constant.h"
#include "ptxparse/size_hints.h"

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

void parse_operand(Lexer& lexer, Operand& operand, int depth);

void parse_elements(Lexer& lexer, Operand& operand, char close, int depth) {
  check_nesting(lexer, depth);
  if (lexer.accept(close)) return;
  operand.elements.reserve(guess_items(lexer.rest()));
  do {
    parse_operand(lexer, operand.elements.emplace_back(), depth + 1);
  } while (lexer.accept(','));
  lexer.expect(close);
}

void parse_name_and_offset(Lexer& lexer, Operand& operand) {
  operand.name.append(lexer.take().text);  // It is empty, and appending is the faster.
  if (lexer.at(TokenKind::kDotted) && (lexer.is_adjacent() || is_selector(lexer.token()))) {
    if (lexer.token().word().size() > Component::kCapacity) lexer.fail_expected("a component");
    operand.component = Component(lexer.take().word());
  }
  if (lexer.at('+') || lexer.at('-')) {
    operand.value = parse_offset(lexer);
    operand.plus_zero = operand.value == 0;
  }
}

void parse_named(Lexer& lexer, Operand& operand, int depth) {
  if (lexer.token().text == "_") {
    lexer.take();
    operand.kind = OperandKind::kSink;
    return;
  }
  operand.kind = OperandKind::kName;
  parse_name_and_offset(lexer, operand);
  if (lexer.accept('[')) {
    check_nesting(lexer, depth);
    operand.kind = OperandKind::kElement;
    parse_operand(lexer, operand.elements.emplace_back(), depth + 1);
    lexer.expect(']');
  }
}

void parse_address(Lexer& lexer, Operand& operand, int depth) {
  operand.kind = OperandKind::kAddress;
  if (is_name(lexer.token())) {
    parse_name_and_offset(lexer, operand);
  } else if (lexer.at(']') || lexer.at(TokenKind::kEnd)) {
    lexer.fail_expected("an address");
  } else {
    operand.value = parse_integer_constant(lexer);
  }
  while (lexer.accept(',')) {
    check_nesting(lexer, depth);
    parse_operand(lexer, operand.elements.emplace_back(), depth + 1);
  }
  lexer.expect(']');
  if (lexer.token().is_dotted("unified")) {
    lexer.take();
    operand.unified = true;
  }
}

void parse_operand(Lexer& lexer, Operand& operand, int depth) {
  if (is_name(lexer.token())) {
    parse_named(lexer, operand, depth);
  } else if (lexer.accept('[')) {
    parse_address(lexer, operand, depth);
  } else if (lexer.accept('{')) {
    operand.kind = OperandKind::kVector;
    parse_elements(lexer, operand, '}', depth);
  } else if ((lexer.at('!') || lexer.at('-')) && is_name(lexer.peek())) {
    (lexer.take().is('!') ? operand.negated : operand.minus) = true;
    parse_named(lexer, operand, depth);
  } else if (lexer.at(TokenKind::kNumber) || lexer.at(TokenKind::kIdentifier) || lexer.at('-') ||
             lexer.at('+') || lexer.at('(') || lexer.at('!') || lexer.at('~')) {
    parse_constant(lexer, operand);
  } else {
    lexer.fail_expected("an operand");
  }
}

void parse_second_of_pair(Lexer& lexer, Operand& operand) {
  Operand pair;
  pair.kind = OperandKind::kPair;
  pair.elements.resize(2);
  pair.elements[0] = std::move(operand);
  parse_operand(lexer, pair.elements[1], 0);
  operand = std::move(pair);
}

void parse_initial_value(Lexer& lexer, Operand& value, int depth) {
  check_nesting(lexer, depth);
  if (lexer.accept('{')) {
    value.kind = OperandKind::kVector;
    if (lexer.accept('}')) return;
    value.elements.reserve(guess_items(lexer.rest()));
    do {
      parse_initial_value(lexer, value.elements.emplace_back(), depth + 1);
    } while (lexer.accept(','));
    lexer.expect('}');
  } else if (!is_name(lexer.token())) {
    parse_constant(lexer, value);
    if (value.kind == OperandKind::kInteger && lexer.accept('(')) {
      value.kind = OperandKind::kMask;
      value.is_unsigned = false;
      parse_initial_value(lexer, value.elements.emplace_back(), depth + 1);
      lexer.expect(')');
    }
  } else if (lexer.token().text == "generic" && lexer.peek().is('(')) {
    lexer.take();
    lexer.take();
    value.kind = OperandKind::kGeneric;
    value.name = lexer.expect(TokenKind::kIdentifier, "a variable's name");
    lexer.expect(')');
    value.value = parse_offset(lexer);
  } else {
    parse_named(lexer, value, depth);
    if (depth > 0 && value.kind == OperandKind::kName && lexer.accept('=')) {
      value.kind = OperandKind::kField;
      parse_initial_value(lexer, value.elements.emplace_back(), depth + 1);
    }
  }
}

}  // namespace

void InstructionParser::parse_after_opcode(Instruction& instruction) {
  parse_modifiers(instruction);
  if (lexer_.accept(';')) return;
  check_first_operand(instruction);
  instruction.operands.reserve(guess_items(lexer_.rest()));
  do {
    last_operand_ = lexer_.token().position;
    Operand& operand = instruction.operands.emplace_back(OperandKind::kSink);
    if (lexer_.at('(') && opens_list(instruction)) {
      lexer_.take();
      operand.kind = OperandKind::kList;
      parse_elements(lexer_, operand, ')', 0);
    } else {
      parse_operand(lexer_, operand, 0);
      if (lexer_.accept('|')) parse_second_of_pair(lexer_, operand);
    }
  } while (lexer_.accept(','));
  lexer_.expect_semicolon();
}

void InstructionParser::parse_modifiers(Instruction& instruction) {
  modifiers_.clear();
  while (lexer_.at(TokenKind::kDotted)) {
    const std::string_view word = lexer_.token().word();
    if (lexer_.at_new_line() && (word == "loc" || word == "reg" || word == "pragma")) {
      lexer_.fail_missing_semicolon();
    }
    modifiers_.push_back(word);
    lexer_.take();
  }
  instruction.modifiers = std::vector<std::string>(modifiers_.begin(), modifiers_.end());
}

// Without this, an instruction that has no operands and lacks its `;` would take the next
// statement for one.
void InstructionParser::check_first_operand(const Instruction& instruction) const {
  if (lexer_.at('}') || lexer_.at('@') || lexer_.at(TokenKind::kEnd)) {
    lexer_.fail_missing_semicolon();
  }
  if (!lexer_.at_new_line()) return;
  if (opcode_class(instruction.opcode) == OpcodeClass::kNoOperands) {
    lexer_.fail_missing_semicolon();
  }
  if (!lexer_.at(TokenKind::kIdentifier)) return;
  const Token next = lexer_.peek();
  const OpcodeClass as_opcode = opcode_class(lexer_.token().text);
  if (next.is(':') || (as_opcode == OpcodeClass::kNoOperands && instruction.opcode != "bra") ||
      (as_opcode != OpcodeClass::kUnknown && next.kind == TokenKind::kDotted &&
       !is_selector(next))) {
    lexer_.fail_missing_semicolon();
  }
}

// Outside a call, a parenthesis opens a constant expression, which holds no names.
bool InstructionParser::opens_list(const Instruction& instruction) const {
  const Token next = lexer_.peek();
  return instruction.opcode == "call" || next.is(')') || is_name(next);
}

Operand parse_initializer(Lexer& lexer) {
  Operand value;
  parse_initial_value(lexer, value, 0);
  return value;
}

}  // namespace ptxparse
