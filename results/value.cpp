#include "results/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace ptxprobe {
namespace {

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  // Most values were an f32, whose own shortest form is the one that its source has: 0.1, not
  // 0.10000000149011612. Whole numbers keep all their digits.
  const bool is_f32 = std::abs(value) <= std::numeric_limits<float>::max() &&
                      static_cast<float>(value) == value &&
                      (value != std::trunc(value) || std::abs(value) >= 1e16);
  std::string text =
      is_f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace

std::optional<double> as_real(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(held);
        return std::nullopt;
      },
      value);
}

Value whole_number(std::optional<double> number) {
  if (!number || std::isnan(*number)) return {};
  return static_cast<uint64_t>(std::clamp(std::round(*number), 0.0, 1e19));
}

std::optional<uint64_t> as_natural(const Value& value) {
  if (const auto* n = std::get_if<uint64_t>(&value); n != nullptr && *n <= INT64_MAX) return *n;
  if (const auto* n = std::get_if<int64_t>(&value); n != nullptr && *n >= 0) return *n;
  return std::nullopt;
}

std::string value_text(const Value& value, bool hex) {
  if (const auto* real = std::get_if<double>(&value)) return float_text(*real);
  if (const auto* n = std::get_if<uint64_t>(&value); n != nullptr && hex) {
    return fmt::format("{:#x}", *n);
  }
  if (const auto n = as_natural(value); n && hex) return fmt::format("{:#x}", *n);
  return is_null(value) ? "-" : exact_text(value);
}

std::string value_text(const collector::CapturedValue& value, bool hex) {
  const bool is_named = !value.names.empty();
  std::string text;
  for (size_t i = 0; i < value.elements.size(); ++i) {
    if (i != 0) text += is_named ? " " : ", ";
    if (is_named) text += value.names.at(i) + '=';
    text += value_text(value.elements[i], hex);
  }
  return value.is_list && !is_named ? '[' + text + ']' : text;
}

std::string exact_text(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* n = std::get_if<int64_t>(&value)) return std::to_string(*n);
  if (const auto* n = std::get_if<uint64_t>(&value)) return std::to_string(*n);
  char digits[kMaxNumberBytes];
  return {digits, is_null(value) ? digits : write_float(digits, std::get<double>(value))};
}

char* write_float(char* out, double value) {
  char* end = std::to_chars(out, out + kMaxNumberBytes, std::isnan(value) ? NAN : value).ptr;
  if (std::none_of(out, end, [](char c) { return c == '.' || c == 'e' || c == 'n'; })) {
    *end++ = '.';
    *end++ = '0';
  }
  return end;
}

Json json_of(const Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && !std::isfinite(*real)) return exact_text(value);
  return std::visit(
      []<class T>(const T& held) -> Json {
        if constexpr (!std::is_same_v<T, std::monostate>) return held;
        return {};
      },
      value);
}

}  // namespace ptxprobe
