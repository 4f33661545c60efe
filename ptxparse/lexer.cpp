// Splitting PTX text into tokens.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptxparse/grammar.h"

namespace ptxparse {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// A lambda, so that the standard algorithms inline it.
constexpr auto is_word = [](char c) {
  return static_cast<unsigned>((c | 0x20) - 'a') < 26 || is_digit(c) || c == '_' || c == '$';
};

std::string describe(const Token& token) {
  constexpr size_t kLongest = 40;
  if (token.kind == TokenKind::kEnd) return "the end of the input";
  if (token.kind == TokenKind::kString) return "a string";
  return fmt::format("'{}{}'", token.text.substr(0, kLongest),
                     token.text.size() > kLongest ? "..." : "");
}

}  // namespace

Lexer::Lexer(std::string_view text)
    : next_(text.data()), end_(text.data() + text.size()), line_start_(next_) {
  while (end_ != next_ && end_[-1] == '\0') --end_;
  take();
}

Token Lexer::peek() const {
  Lexer ahead = *this;
  ahead.take();
  return ahead.token();
}

const Token& Lexer::take() {
  previous_ = token_;
  skip_blanks();
  const char* start = next_;
  token_.position = here();
  token_.kind = scan();
  token_.text = {start, next_};
  token_.single = token_.kind == TokenKind::kPunctuation && next_ == start + 1 ? *start : '\0';
  return previous_;
}

void Lexer::expect(char punctuation) {
  if (!accept(punctuation)) fail_expected(fmt::format("'{}'", punctuation));
}

std::string_view Lexer::expect(TokenKind kind, std::string_view what) {
  if (!at(kind)) fail_expected(what);
  return take().text;
}

void Lexer::expect_semicolon() {
  if (accept(';')) return;
  if (at_new_line() || at('}')) fail_missing_semicolon();
  fail_expected("',' or ';'");
}

void Lexer::fail_expected(std::string_view what) const {
  std::string message = fmt::format("expected {}, found {}", what, describe(token()));
  if (at(TokenKind::kEnd) && !previous().text.empty()) {
    fail(previous().end(), std::move(message), "the text may be truncated");
  }
  fail(token().position, std::move(message));
}

void Lexer::fail_missing_semicolon() const {
  fail(previous().end(), "expected ';' after " + describe(previous()),
       at(TokenKind::kEnd) ? "the text may be truncated" : "");
}

inline void Lexer::skip_blanks() {
  while (next_ != end_) {
    const char c = *next_;
    if (c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v') {
      ++next_;
    } else if (c == '\n') {
      ++line_;
      line_start_ = ++next_;
    } else if (c == '/' && look(1) == '/') {
      skip_line();
    } else if (c == '/' && look(1) == '*') {
      skip_block_comment();
    } else if (c == '#') {
      skip_line_marker();
    } else {
      return;
    }
  }
}

void Lexer::skip_line() { next_ = std::find(next_, end_, '\n'); }

void Lexer::skip_block_comment() {
  const Position start = here();
  for (next_ += 2; look(0) != '*' || look(1) != '/'; ++next_) {
    if (next_ == end_) fail(start, "this comment is never closed", "end it with '*/'");
    if (*next_ == '\n') {
      ++line_;
      line_start_ = next_ + 1;
    }
  }
  next_ += 2;
}

// The C preprocessor leaves `# 12 "file"` or `#line 12 "file"`, which ptxas accepts.
void Lexer::skip_line_marker() {
  size_t ahead = 1;
  while (look(ahead) == ' ' || look(ahead) == '\t') ++ahead;
  if (!is_digit(look(ahead)) && !std::string_view(next_ + ahead, end_).starts_with("line")) {
    fail(here(), "unexpected character '#'", "run the C preprocessor first if the text has macros");
  }
  skip_line();
}

inline void Lexer::skip_word() { next_ = std::find_if_not(next_, end_, is_word); }

inline TokenKind Lexer::scan() {
  if (next_ == end_) return TokenKind::kEnd;
  const char c = *next_;
  if (is_digit(c)) return scan_number();
  if (is_word(c) || (c == '%' && is_word(look(1)))) {
    ++next_;
    skip_word();
    return TokenKind::kIdentifier;
  }
  if (c == '.' && is_word(look(1))) return scan_dotted();
  if (c == '"') return scan_string();
  return scan_punctuation();
}

inline TokenKind Lexer::scan_dotted() {
  // `.5` and `.5e3` are numbers; `.2d` and `.16x64b` are modifiers.
  if (is_digit(look(1))) {
    size_t ahead = 2;
    while (is_digit(look(ahead))) ++ahead;
    if (!is_word(look(ahead)) || look(ahead) == 'e' || look(ahead) == 'E') return scan_number();
  }
  ++next_;
  skip_word();
  while (look(0) == ':' && look(1) == ':' && is_word(look(2))) {
    next_ += 2;
    skip_word();
  }
  return TokenKind::kDotted;
}

// Takes every character that could belong to the number. parse_constant.cpp validates it.
TokenKind Lexer::scan_number() {
  while (is_digit(look(0))) ++next_;
  if (look(0) == '.') {
    ++next_;
    while (is_digit(look(0))) ++next_;
  }
  if ((look(0) == 'e' || look(0) == 'E') && (look(1) == '+' || look(1) == '-')) next_ += 2;
  skip_word();
  return TokenKind::kNumber;
}

// As in ptxas, a backslash escapes nothing.
TokenKind Lexer::scan_string() {
  const Position start = here();
  for (++next_; look(0) != '"'; ++next_) {
    if (look(0) == '\0' || look(0) == '\n') fail(start, "this string is never closed");
  }
  ++next_;
  return TokenKind::kString;
}

inline TokenKind Lexer::scan_punctuation() {
  const char c = *next_;
  bool doubled = false;
  switch (c) {
    case ',':
    case ';': break;
    case '<':
    case '>': doubled = look(1) == c || look(1) == '='; break;
    case '&':
    case '|': doubled = look(1) == c; break;
    case '=':
    case '!': doubled = look(1) == '='; break;
    default:
      if (std::string_view("[]{}()+-*/%^~?:@").find(c) != std::string_view::npos) break;
      if (c > ' ' && c <= '~') fail(here(), fmt::format("unexpected character '{}'", c));
      fail(here(), fmt::format("unexpected byte 0x{:02x}", static_cast<unsigned char>(c)),
           "PTX is ASCII text");
  }
  next_ += doubled ? 2 : 1;
  return TokenKind::kPunctuation;
}

}  // namespace ptxparse
