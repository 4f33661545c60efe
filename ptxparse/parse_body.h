// Function bodies. Internal to the parser.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/lexer.h"
#include "ptxparse/parse_instruction.h"
#include "ptxparse/plain_instruction.h"

namespace ptxparse {

/// One instance serves all of a module's functions.
class BodyParser {
 public:
  explicit BodyParser(Lexer& lexer) : lexer_(lexer), plain_(lexer), instructions_(lexer) {}

  /// From a function's `{` to its `}`. Every label that a branch names must be in scope.
  std::vector<Statement> parse_body();
  /// Statements up to the end of the input. Branches may name labels outside them.
  std::vector<Statement> parse_fragment();

 private:
  struct LabelUse {
    std::string name;
    Position position;
  };
  struct Scope {
    Position opened;
    std::unordered_set<std::string_view> labels;
    std::vector<LabelUse> uses;  ///< Its own, and those that inner scopes couldn't resolve.
  };

  void reserve_statements();
  void open_scope();
  void close_scope();
  [[noreturn]] void fail_unclosed() const;
  void parse_statement();
  void parse_instruction(std::optional<Guard> guard, Position position);
  void note_branch(const Instruction& instruction, Position last_operand);
  void parse_labelled(const Token& label);
  void parse_target_list(const Token& label);
  size_t parse_range_count(std::string_view prefix, Position position);
  void parse_prototype(const Token& label);
  void parse_directive();
  std::vector<Statement> take_statements();

  Lexer& lexer_;
  PlainInstructionParser plain_;
  InstructionParser instructions_;
  std::vector<Statement> statements_;
  std::vector<Scope> scopes_;
  size_t unguessed_ = SIZE_MAX;  ///< How much text lay beyond what the last guess looked at.
  size_t range_targets_ = 0;
};

}  // namespace ptxparse
