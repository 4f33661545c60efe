// Formats are Python's and fmt's, with `name` and `path` added for file names.
#include "probes/message.h"

#include <fmt/format.h>

#include <cmath>
#include <locale>
#include <optional>

#include "probes/glob.h"
#include "probes/host_value.h"
#include "probes/lexer.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

constexpr size_t kMostDigits = 3;  // Of a width or a precision.

// The ':' before the format, or npos. One in a string, or that answers a '?', is the value's own.
size_t format_colon(std::string_view field) {
  char quote = 0;
  size_t conditionals = 0;
  for (size_t at = 0; at < field.size(); ++at) {
    const char c = field[at];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '?') {
      ++conditionals;
    } else if (c == ':' && conditionals-- == 0) {
      return at;
    }
  }
  return std::string::npos;
}

bool ends_in(std::string_view format, std::string_view letters) {
  return !format.empty() && letters.find(format.back()) != std::string::npos;
}

class ThousandsSeparator : public std::numpunct<char> {
  std::string do_grouping() const override { return "\3"; }
};

// fmt lacks Python's ',' option, but its 'L' does the same in a locale that groups digits.
template <typename Value>
std::string in_format(std::string format, const Value& value) {
  static const std::locale kGrouping(std::locale::classic(), new ThousandsSeparator);
  const bool has_fill = format.find_first_of("<>^") == 1;
  const size_t comma = format.find(',', has_fill ? 1 : 0);
  if (comma != std::string::npos && !ends_in(format, "boxX")) {
    format.erase(comma, 1);
    format.insert(format.size() - (ends_in(format, "deEfFgG") ? 1 : 0), "L");
  }
  return fmt::format(kGrouping, fmt::runtime("{:" + format + "}"), value);
}

std::string format_text(const std::string& text, const std::string& format) {
  if (format == "name") return base_name(text);
  return format == "path" ? text : in_format(format, text);
}

std::string format_float(double value, const std::string& format) {
  if (format.ends_with('%')) {
    const bool has_precision = format.find('.') != std::string::npos;
    return in_format(format.substr(0, format.size() - 1) + (has_precision ? "f" : ".0f"),
                     value * 100) +
           '%';
  }
  if (ends_in(format, "eEfFgG") || format.find('.') != std::string::npos)
    return in_format(format, value);
  // Six digits, but no exponent for a figure that merely is large.
  const bool is_large = std::fabs(value) >= 1e5 && std::fabs(value) < 1e15;
  return in_format(format + (is_large ? ".0f" : "g"), value);
}

// The format picks the type, since that of a column can differ from row to row.
std::string format_number(Term number, const std::string& format) {
  if (format.empty() && number.type == Scalar::Bool) return number.bits != 0 ? "true" : "false";
  const bool wants_integer = ends_in(format, "bdoxX");
  const bool wants_float = ends_in(format, "eEfFgG%") || format.find('.') != std::string::npos;
  if (!wants_integer && (wants_float || number.type == Scalar::F64)) {
    return format_float(std::get<double>(value_of(build::convert(number, Scalar::F64))), format);
  }
  if (number.type == Scalar::U64) return in_format(format, number.bits);
  number = build::convert(number, Scalar::I64);
  return in_format(format, static_cast<int64_t>(number.bits));
}

bool has_huge_number(std::string_view format) {
  size_t digits = 0;
  for (const char c : format) {
    digits = c >= '0' && c <= '9' ? digits + 1 : 0;
    if (digits > kMostDigits) return true;
  }
  return false;
}

bool suits(const std::string& format, ExprType type) {
  if (has_huge_number(format)) return false;
  try {
    if (type == ExprType::Text) {
      format_value(std::string(), format);
    } else {
      for (const ScalarValue& value :
           {ScalarValue(0.0), ScalarValue(int64_t{0}), ScalarValue(uint64_t{0})}) {
        format_value(value, format);
      }
    }
  } catch (const fmt::format_error&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<MessagePiece> split_message(std::string_view message) {
  std::vector<MessagePiece> pieces(1);
  for (size_t at = 0; at < message.size(); ++at) {
    const char c = message[at];
    const bool is_brace = c == '{' || c == '}';
    if (!is_brace || (at + 1 < message.size() && message[at + 1] == c)) {
      pieces.back().text += c;
      if (is_brace) ++at;
      continue;
    }
    if (c == '}') throw ExprError(at, "this '}' closes nothing", "write }} to show a brace");
    const size_t close = message.find_first_of("{}", at + 1);
    if (close == std::string::npos || message[close] == '{') {
      throw ExprError(at, "this '{' is never closed", "write {{ to show a brace");
    }
    const std::string_view field = message.substr(at + 1, close - at - 1);
    const size_t colon = format_colon(field);
    MessagePiece& piece = pieces.back();
    piece.value = field.substr(0, colon);
    piece.position = at + 1;
    if (colon != std::string::npos) piece.format = field.substr(colon + 1);
    if (piece.value.empty()) throw ExprError(at, "these braces name no value", "write {name}");
    pieces.emplace_back();
    at = close;
  }
  return pieces;
}

void check_format(const std::string& format, ExprType type, size_t position) {
  if (suits(format, type)) return;
  const bool is_text = type == ExprType::Text;
  throw ExprError(position,
                  fmt::format("'{}' is not a format for {}", format, is_text ? "text" : "a number"),
                  is_text ? "try name, path, or a width such as <20"
                          : "try .1f, .0%, #x, a comma for 1,000, or a width such as 8");
}

std::string format_value(const ScalarValue& value, const std::string& format) {
  if (const auto* text = std::get_if<std::string>(&value)) return format_text(*text, format);
  const std::optional<Term> number = as_term(value);
  return number ? format_number(*number, format) : "?";
}

}  // namespace ptxprobe::probes
