// PTX text as a stream of tokens. Internal to the parser.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ptxparse/ast.h"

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

/// Throws ParseError.
[[noreturn]] void fail(Position position, std::string message, std::string hint = {});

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

}  // namespace ptxparse
