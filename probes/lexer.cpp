// Tokens and literals.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>

#include "probes/parser.h"
#include "probes/source_text.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMaxExpressionBytes = size_t{64} << 10;

// clang-format off
constexpr std::string_view kSymbols[] = {
    "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "..", "+", "-", "*", "/", "%", "&", "|", "^",
    "~", "!", "<", ">", "(", ")", ",", "?", ":"};
// clang-format on

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
bool is_letter(char c) { return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_'; }
bool is_word(char c) { return is_letter(c) || is_digit(c); }

std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower);
  return result;
}

Expr float_literal(double value) {
  return {.scalar = Scalar::F64, .bits = std::bit_cast<uint64_t>(value)};
}

// `digits` has no underscores and is in lower case.
std::optional<Expr> read_integer(std::string_view digits, size_t position) {
  int base = 10;
  if (digits.starts_with("0x")) base = 16;
  if (digits.starts_with("0b")) base = 2;
  if (base != 10) digits.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error == std::errc::invalid_argument) return std::nullopt;

  const std::string_view suffix = digits.substr(end - digits.data());
  const bool is_unsigned = suffix == "u" || suffix == "ul" || suffix == "ull";
  const unsigned scale = suffix == "kib" ? 10 : suffix == "mib" ? 20 : suffix == "gib" ? 30 : 0;
  if (!suffix.empty() && suffix != "l" && suffix != "ll" && !is_unsigned && scale == 0) {
    return std::nullopt;
  }
  if (error != std::errc() || value << scale >> scale != value) {
    throw ExprError(position, "this number doesn't fit in 64 bits");
  }
  if (base == 10 && digits[0] == '0' && value >= 8) {
    throw ExprError(position, "a number with a leading zero could be octal or decimal",
                    "drop the zero, or write it in hexadecimal with 0x");
  }
  value <<= scale;
  return Expr{.scalar = is_unsigned || value >> 63 != 0 ? Scalar::U64 : Scalar::I64, .bits = value};
}

Expr read_number(std::string_view written, size_t position) {
  std::string digits = lowered(written);
  std::erase(digits, '_');
  if (std::optional<Expr> integer = read_integer(digits, position)) return *std::move(integer);

  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  const std::string_view suffix = end;
  if (error == std::errc::result_out_of_range) {
    throw ExprError(position, "this number is out of a double's range");
  }
  if (error == std::errc() && suffix.empty()) return float_literal(value);
  if (error == std::errc() && suffix == "f") return float_literal(static_cast<float>(value));
  throw ExprError(position, fmt::format("'{}' is not a number", written),
                  "numbers look like 42, 0x2a, 0b101, 1_000, 64KiB, 1.5 or 1e-3");
}

// The length of the number or name that `text` starts with. It stops before "..".
size_t word_length(std::string_view text, bool is_number) {
  const bool has_exponent = is_number && lowered(text.substr(0, 2)) != "0x";
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool is_dot = c == '.' && text.substr(length, 2) != "..";
    const bool is_sign = has_exponent && (c == '+' || c == '-') && lower(text[length - 1]) == 'e';
    if (!is_word(c) && !is_dot && !is_sign) break;
  }
  return length;
}

// A backslash escapes a quote or a backslash. Other backslashes are kept, for globs.
Token read_string(std::string_view text, size_t position) {
  Expr literal{.kind = ExprKind::Text};
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == text[0]) {
      return {Token::Kind::Literal, text.substr(0, at + 1), position, std::move(literal)};
    }
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (text[at] == '\\' && (next == text[0] || next == '\\')) ++at;
    literal.text += text[at];
  }
  throw ExprError(position, "this string is never closed");
}

Token read_name(std::string_view name, size_t position) {
  const std::string word = lowered(name);
  if (word == "true" || word == "false") {
    return {Token::Kind::Literal, name, position, {.bits = word == "true" ? 1U : 0U}};
  }
  if (word == "inf") {
    return {Token::Kind::Literal, name, position,
            float_literal(std::numeric_limits<double>::infinity())};
  }
  return {name == "in" ? Token::Kind::Symbol : Token::Kind::Name, name, position};
}

[[noreturn]] void fail_on_character(std::string_view rest, size_t position) {
  size_t length = 1;
  while (length < rest.size() && !starts_character(rest[length])) ++length;
  const std::string_view character = rest.substr(0, length);
  std::string hint;
  if (character == "=") hint = "compare with '=='";
  if (character == "[") hint = "a set is written x in (1, 2, 3), and a range x in 1..3";
  if (character == "#") hint = "a YAML comment needs a space before its '#', outside any quotes";
  if (length > 1) hint = "quotes, dashes and operators must be plain ASCII";
  throw ExprError(position, fmt::format("unexpected '{}'", character), hint);
}

Token read_token(std::string_view rest, size_t position) {
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    const std::string_view written = rest.substr(0, word_length(rest, true));
    return {Token::Kind::Literal, written, position, read_number(written, position)};
  }
  if (is_letter(rest[0])) return read_name(rest.substr(0, word_length(rest, false)), position);
  if (rest[0] == '"' || rest[0] == '\'') return read_string(rest, position);
  if (rest.starts_with("...")) throw ExprError(position, "unexpected '...'", "a range is A..B");
  for (const std::string_view symbol : kSymbols) {
    if (rest.starts_with(symbol)) return {Token::Kind::Symbol, symbol, position};
  }
  fail_on_character(rest, position);
}

}  // namespace

std::vector<Token> tokenise(std::string_view text) {
  if (text.size() > kMaxExpressionBytes) {
    throw ExprError(0,
                    fmt::format("the expression is longer than {} KiB", kMaxExpressionBytes >> 10));
  }
  std::vector<Token> tokens;
  for (size_t at = 0; at < text.size();) {
    if (is_space(text[at])) {
      ++at;
      continue;
    }
    Token& token = tokens.emplace_back(read_token(text.substr(at), at));
    token.literal.position = at;
    at += token.text.size();
  }
  tokens.push_back({.position = text.size()});
  return tokens;
}

std::optional<Expr> parse_number(std::string_view text) {
  std::vector<Token> tokens;
  try {
    tokens = tokenise(text);
  } catch (const ExprError&) {
    return std::nullopt;
  }
  const bool negative = tokens[0].text == "-";
  const size_t first = negative || tokens[0].text == "+" ? 1 : 0;
  if (tokens.size() != first + 2 || tokens[first].kind != Token::Kind::Literal) return std::nullopt;
  Expr number = std::move(tokens[first].literal);
  if (number.kind != ExprKind::Number) return std::nullopt;
  if (!negative) return number;

  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  if (number.scalar == Scalar::F64)
    return Expr{.scalar = Scalar::F64, .bits = number.bits ^ kSignBit};
  if (number.scalar == Scalar::Bool || number.bits > kSignBit) return std::nullopt;
  return Expr{.scalar = Scalar::I64, .bits = -number.bits};
}

bool is_identifier(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && std::ranges::all_of(text, is_word);
}

}  // namespace ptxprobe::probes
