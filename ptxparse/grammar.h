// The lexer and the parts of the PTX grammar, internal to the parser. Each parse function starts at
// the first token of its construct and ends past the last.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/diagnostic.h"

namespace ptxparse {

enum class TokenKind : uint8_t {
  kEnd,
  kIdentifier,
  kDotted,  ///< A directive, modifier, type or component: `.shared::cta`.
  kNumber,
  kString,
  kPunctuation,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  char single = '\0';     ///< The character of a one-character kPunctuation.
  std::string_view text;  ///< As written, with its dot or quotes.
  Position position;

  bool is(char punctuation) const { return single == punctuation; }
  bool is_dotted(std::string_view name) const {
    return kind == TokenKind::kDotted && word() == name;
  }
  /// A kDotted's text without the dot.
  std::string_view word() const { return {text.data() + 1, text.size() - 1}; }
  /// The place just past the token.
  Position end() const {
    return {position.line, position.column + static_cast<uint32_t>(text.size())};
  }
};

/// Cheap to copy, which is how the parser looks ahead or backs up. Members throw ParseError.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  /// Both references see the next token after take().
  const Token& token() const { return token_; }
  const Token& previous() const { return previous_; }
  bool at(TokenKind kind) const { return token().kind == kind; }
  bool at(char punctuation) const { return token().is(punctuation); }
  bool at_dotted(std::string_view name) const { return token().is_dotted(name); }
  /// Whether a line break lies between the previous token and this one.
  bool at_new_line() const { return token().position.line != previous().position.line; }
  /// Whether nothing lies between them.
  bool is_adjacent() const { return previous().text.end() == token().text.begin(); }
  /// The token after this one.
  Token peek() const;

  /// Consumes the token and returns it. The reference is valid until the next call.
  const Token& take();
  /// These consume the token if it matches, and return whether it did.
  bool accept(char punctuation) { return take_if(at(punctuation)); }
  bool accept_dotted(std::string_view name) { return take_if(at_dotted(name)); }
  void expect(char punctuation);
  /// The token's text; `what` describes it in the error if it is of another kind.
  std::string_view expect(TokenKind kind, std::string_view what);
  /// Like expect(';'), but reports the end of this statement, not the start of the next.
  void expect_semicolon();

  /// "expected WHAT, found TOKEN".
  [[noreturn]] void fail_expected(std::string_view what) const;
  [[noreturn]] void fail_missing_semicolon() const;

 private:
  char look(size_t ahead) const {
    return static_cast<size_t>(end_ - next_) > ahead ? next_[ahead] : '\0';
  }
  Position here() const { return {line_, static_cast<uint32_t>(next_ - line_start_) + 1}; }

  bool take_if(bool matches) {
    if (matches) take();
    return matches;
  }
  void skip_blanks();
  void skip_line();
  void skip_block_comment();
  void skip_line_marker();
  void skip_word();
  TokenKind scan();
  TokenKind scan_dotted();
  TokenKind scan_number();
  TokenKind scan_string();
  TokenKind scan_punctuation();

  const char* next_;
  const char* end_;
  const char* line_start_;
  uint32_t line_ = 1;
  Token token_;
  Token previous_;
};

/// A constant expression that must be an integer.
int64_t parse_integer_constant(Lexer& lexer);
/// The `+4`, `+-4` or `-4` after a name; 0 if there is none.
int64_t parse_offset(Lexer& lexer);
/// One integer literal, at most `limit`. `what` describes it in errors.
uint64_t parse_literal(Lexer& lexer, std::string_view what, uint64_t limit = UINT64_MAX);
/// The same, for a field of 32 bits.
inline uint32_t parse_literal32(Lexer& lexer, std::string_view what) {
  return static_cast<uint32_t>(parse_literal(lexer, what, UINT32_MAX));
}

/// One instance serves a module, so that instructions with equal modifiers share one list.
class InstructionParser {
 public:
  /// Parses what follows the opcode, through the `;`. Returns where the last operand begins.
  Position parse_after_opcode(Lexer& lexer, Instruction& instruction);

 private:
  CompactVector<std::string> parse_modifiers(Lexer& lexer);

  std::unordered_map<std::string_view, CompactVector<std::string>> modifiers_;  ///< By their text.
  std::vector<Operand> operands_;  ///< Scratch, so that each instruction allocates once.
};

/// What follows a declaration's `=`, or an element of that at `depth`.
Operand parse_initializer(Lexer& lexer, int depth = 0);

/// Takes `.extern`, `.visible`, `.weak` or `.common`, if that is next.
Linkage parse_linkage(Lexer& lexer);
/// `.attribute(...)`.
void parse_attributes(Lexer& lexer, std::vector<Attribute>& attributes);
/// `.visible .global .u32 a, b[4];`. Absent, with the lexer unmoved, if what is next is no
/// declaration or has a qualifier that the tree can't hold.
std::optional<std::vector<Variable>> parse_declaration(Lexer& lexer);
/// `(.param .u32 a, .reg .b64 b)`; empty if no parenthesis is next.
std::vector<Variable> parse_parameters(Lexer& lexer);
/// `.maxntid 256, 1, 1`.
FunctionDirective parse_function_directive(Lexer& lexer);

Pragma parse_pragma(Lexer& lexer);
Loc parse_loc(Lexer& lexer);
FileDirective parse_file(Lexer& lexer);
Section parse_section(Lexer& lexer);
Alias parse_alias(Lexer& lexer);

/// An unknown directive runs to its `;`, or to the end of a line that leaves nothing open.
/// With `takes_block`, a `{` on the next line continues it.
UnknownDirective parse_unknown_directive(Lexer& lexer, bool takes_block);

}  // namespace ptxparse
