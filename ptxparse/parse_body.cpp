// The grammar of statements, and the check that branches find their labels.
#include "ptxparse/parse_body.h"

#include <string>
#include <utility>

#include "ptxparse/facts.h"
#include "ptxparse/limits.h"
#include "ptxparse/parse_constant.h"
#include "ptxparse/parse_directive.h"
#include "ptxparse/size_hints.h"

namespace ptxparse {
namespace {

bool at_target_list(const Lexer& lexer) {
  return lexer.token().is_dotted("branchtargets") || lexer.token().is_dotted("calltargets");
}

}  // namespace

std::vector<Statement> BodyParser::parse_body() {
  open_scope();
  reserve_statements();
  while (scopes_.size() > 1 || !lexer_.at('}')) parse_statement();
  close_scope();
  return take_statements();
}

std::vector<Statement> BodyParser::parse_fragment() {
  scopes_.emplace_back();
  while (scopes_.size() > 1 || !lexer_.at(TokenKind::kEnd)) parse_statement();
  scopes_.clear();
  return take_statements();
}

// A brace in a comment can make a guess run past its function. No text is looked at twice.
void BodyParser::reserve_statements() {
  const std::string_view text = lexer_.rest();
  if (text.size() > unguessed_) return;
  const BodyHint hint = guess_body(text);
  unguessed_ = text.size() - hint.length;
  // Without the margin, a guess that is a little low would cost a move of the whole body.
  statements_.reserve(hint.statements + hint.statements / 128);
}

std::vector<Statement> BodyParser::take_statements() {
  if (statements_.capacity() > statements_.size() + statements_.size() / 4) {
    statements_.shrink_to_fit();
  }
  return std::exchange(statements_, {});
}

void BodyParser::open_scope() {
  const Position position = lexer_.token().position;
  if (scopes_.size() >= kMaxScopeDepth) {
    fail(position, "these braces are nested more than " + std::to_string(kMaxScopeDepth) + " deep");
  }
  lexer_.expect('{');
  scopes_.emplace_back().opened = position;
}

void BodyParser::close_scope() {
  Scope& scope = scopes_.back();
  for (LabelUse& use : scope.uses) {
    if (scope.labels.contains(use.name)) continue;
    if (scopes_.size() == 1) {
      fail(use.position, "the label '" + use.name + "' is not defined",
           "a label is visible only inside the braces that hold it");
    }
    scopes_[scopes_.size() - 2].uses.push_back(std::move(use));
  }
  scopes_.pop_back();
  lexer_.take();
}

void BodyParser::fail_unclosed() const {
  const std::string opened = "the '{' on line " + std::to_string(scopes_.back().opened.line);
  if (lexer_.at(TokenKind::kEnd)) {
    fail(lexer_.previous().end(), "expected '}', found the end of the input",
         opened + " is never closed; the text may be truncated");
  }
  fail(lexer_.token().position, "expected '}' before the next function",
       opened + " is never closed");
}

void BodyParser::parse_statement() {
  const Position position = lexer_.token().position;
  if (const Instruction* instruction = plain_.parse(statements_)) {
    note_branch(*instruction, plain_.last_operand_position());
  } else if (lexer_.at(TokenKind::kIdentifier)) {
    const Token word = lexer_.take();
    if (lexer_.accept(':')) {
      parse_labelled(word);
    } else {
      parse_instruction(std::nullopt, position);
    }
  } else if (lexer_.at(TokenKind::kDotted)) {
    parse_directive();
  } else if (lexer_.accept('@')) {
    Guard guard;
    guard.negated = lexer_.accept('!');
    guard.predicate = lexer_.expect(TokenKind::kIdentifier, "a predicate");
    lexer_.expect(TokenKind::kIdentifier, "an opcode");
    parse_instruction(std::move(guard), position);
  } else if (lexer_.at('{')) {
    open_scope();
    statements_.emplace_back(ScopeBegin{});
  } else if (lexer_.at('}') && scopes_.size() > 1) {
    close_scope();
    statements_.emplace_back(ScopeEnd{});
  } else if (lexer_.at(TokenKind::kEnd)) {
    fail_unclosed();
  } else if (!lexer_.accept(';')) {
    lexer_.fail_expected("an instruction, a label or a directive");
  }
}

void BodyParser::parse_instruction(std::optional<Guard> guard, Position position) {
  const Token& opcode = lexer_.previous();
  if (opcode.text[0] == '%' || opcode.text[0] == '$') {
    fail(opcode.position, "expected an opcode, found '" + std::string(opcode.text) + "'",
         "a label ends with ':'");
  }
  // Given a member, the node is not first filled with zeros, which is slow.
  auto& instruction = std::get<Instruction>(
      statements_.emplace_back(std::in_place_type<Instruction>, std::move(guard)));
  instruction.opcode.append(opcode.text);
  instruction.position = position;
  instructions_.parse_after_opcode(instruction);
  note_branch(instruction, instructions_.last_operand_position());
}

void BodyParser::note_branch(const Instruction& instruction, Position last_operand) {
  if (!is_branch(instruction)) return;
  const std::string_view target = branch_target(instruction);
  if (target.empty()) fail(instruction.position, "this branch names no label");
  scopes_.back().uses.push_back({std::string(target), last_operand});
}

void BodyParser::parse_labelled(const Token& label) {
  if (!scopes_.back().labels.insert(label.text).second) {
    fail(label.position, "the label '" + std::string(label.text) + "' is defined twice");
  }
  if (lexer_.token().is_dotted("callprototype")) {
    parse_prototype(label);
  } else if (at_target_list(lexer_)) {
    parse_target_list(label);
  } else {
    statements_.emplace_back(Label{std::string(label.text), label.position});
  }
}

void BodyParser::parse_target_list(const Token& label) {
  TargetList list;
  list.label = label.text;
  list.position = label.position;
  if (lexer_.take().is_dotted("calltargets")) list.kind = TargetList::Kind::kCall;
  do {
    const Position position = lexer_.token().position;
    const std::string name(lexer_.expect(TokenKind::kIdentifier, "a target's name"));
    const auto add = [&](const std::string& target) {
      list.targets.push_back(target);
      if (list.kind == TargetList::Kind::kBranch) scopes_.back().uses.push_back({target, position});
    };
    if (!lexer_.accept('<')) {
      add(name);
      continue;
    }
    const size_t count = parse_range_count(name, position);
    for (size_t i = 0; i < count; ++i) add(name + std::to_string(i));
  } while (lexer_.accept(','));
  if (list.targets.empty()) fail(label.position, "this list has no targets");
  lexer_.expect_semicolon();
  statements_.emplace_back(std::move(list));
}

size_t BodyParser::parse_range_count(std::string_view prefix, Position position) {
  if (prefix.size() > kMaxRangePrefixBytes) {
    fail(position,
         "this range's name is longer than " + std::to_string(kMaxRangePrefixBytes) + " bytes");
  }
  const uint64_t count = parse_literal(lexer_, "a count");
  if (count > kMaxRangeTargets - range_targets_) {
    fail(position, "the module's ranges stand for more than " + std::to_string(kMaxRangeTargets) +
                       " targets");
  }
  range_targets_ += count;
  lexer_.expect('>');
  return count;
}

void BodyParser::parse_prototype(const Token& label) {
  lexer_.take();
  CallPrototype prototype;
  prototype.label = label.text;
  prototype.position = label.position;
  prototype.returns = parse_parameters(lexer_);
  lexer_.expect(TokenKind::kIdentifier, "'_'");
  prototype.params = parse_parameters(lexer_);
  while (lexer_.at(TokenKind::kDotted)) {
    prototype.directives.push_back(parse_function_directive(lexer_));
  }
  lexer_.expect_semicolon();
  statements_.emplace_back(std::move(prototype));
}

void BodyParser::parse_directive() {
  if (lexer_.token().is_dotted("loc")) {
    statements_.emplace_back(parse_loc(lexer_));
  } else if (lexer_.token().is_dotted("pragma")) {
    statements_.emplace_back(parse_pragma(lexer_));
  } else if (lexer_.token().is_dotted("callprototype") || at_target_list(lexer_)) {
    fail(lexer_.token().position, "this directive needs a label", "put 'name:' before it");
  } else if (auto variables = parse_declaration(lexer_)) {
    for (Variable& variable : *variables) statements_.emplace_back(std::move(variable));
  } else {
    Lexer ahead = lexer_;
    parse_linkage(ahead);
    if (ahead.token().is_dotted("entry")) fail_unclosed();
    statements_.emplace_back(parse_unknown_directive(lexer_, /*takes_block=*/false));
  }
}

}  // namespace ptxparse
